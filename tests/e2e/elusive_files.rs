//! A library gets its own names even if its path leads to another file, or to none.

use std::process::Command;

use crate::running::{Running, built, is_idle, wait_until};
use crate::support::{LDTRACE, Scratch, TRACE, finish, without_privileges};

const FILL_ROOT: &str = "mkdir -p root/old; for file in $(ldd elusive_host | grep -o '/[^ ]*'); do
        mkdir -p root/real root${file%/*}; cp $file root/real; ln -s /real/${file##*/} root$file
    done
    mkdir -p root$PWD; cp elusive_host libelusive.so root$PWD; cp decoy.so libelusive.so";

/// Each prepares the folder, and then starts the program with the words that follow it.
const CONTAINERS: [(&str, &str); 3] = [
    (
        "mv libelusive.so real.so; cp decoy.so libelusive.so",
        "mount --bind real.so libelusive.so; exec \"$@\"",
    ),
    (FILL_ROOT, "exec unshare --root=root --wd=$PWD \"$@\""),
    (
        FILL_ROOT,
        "mkdir new; mount -t tmpfs none new; cp -R root/. new
         /sbin/pivot_root new new/old; cd $PWD; exec \"$@\"",
    ),
];

/// The decoy has the size and the layout of the real library, and neither has a build id.
fn prepared(script: &str) -> Scratch {
    let scratch = built(&["elusive_host"]);
    let compile = format!(
        "gcc -g -shared -fPIC -Wl,--build-id=none {}/tests/programs/elusive_library.c",
        crate::support::ROOT
    );
    scratch.sh(&format!(
        "{compile} -DNAME=truly -o libelusive.so; {compile} -DNAME=decoy -o decoy.so; {script}"
    ));
    scratch
}

fn contained<'a>(entry: &'a str, then: &'a str) -> [&'a str; 9] {
    ["unshare", "-rm", "sh", "-ec", entry, "sh", "./elusive_host", "open", then]
}

/// The files that the job had are gone by now.
fn later_readings(scratch: &Scratch) -> [String; 3] {
    let read = |words: &[&str]| scratch.ldtrace(&[words, &[TRACE]].concat()).stdout;
    let readings =
        [read(&["report", "-v"]), read(&["report", "-v", "--again"]), read(&["events", "--stacks"])];
    assert!(readings.iter().all(|text| !text.contains("decoy_")), "{readings:#?}");
    readings
}

fn check_run(scratch: &Scratch, job: &[&str]) {
    let outcome = finish(&mut scratch.traced(&[], job));
    assert!(
        outcome.stderr.contains("read in truly_work (") && !outcome.stderr.contains("not seen"),
        "{outcome:#?}"
    );
    scratch.sh(&format!(
        "rm -rf root real.so; '{LDTRACE}' export -o timeline.json {TRACE}; grep -q truly_start timeline.json"
    ));
    for text in later_readings(scratch) {
        assert!(text.contains("truly_work") && text.contains("elusive_library.c:11"), "{text}");
    }
}

/// Returns what `events` says later.
fn attach(scratch: &Scratch, job: &[&str], as_user: impl Fn(Command) -> Command) -> String {
    let job = Running::start(&mut as_user(scratch.command(job)));
    job.expect("waiting");
    wait_until(|| is_idle(job.pid()));
    let outcome =
        finish(&mut as_user(scratch.command(&[LDTRACE, "attach", "-o", TRACE, &job.pid().to_string()])));
    assert!(outcome.status.success() && !outcome.stdout.contains("decoy_"), "{outcome:#?}");
    drop(job);
    let [.., events] = later_readings(scratch);
    events
}

#[test]
fn a_run_in_a_container() {
    // A file that is newer than the job is opened at once in any case.
    let scratches = CONTAINERS.map(|(preparation, _)| prepared(preparation));
    std::thread::sleep(std::time::Duration::from_secs(2));
    for (scratch, (_, entry)) in scratches.iter().zip(CONTAINERS) {
        check_run(scratch, &contained(entry, "crash"));
    }
}

#[test]
fn a_run_whose_library_is_deleted_or_replaced_or_in_memory() {
    for how in ["delete", "replace", "memfd", "closed-memfd"] {
        check_run(
            &prepared(""),
            &["sh", "-c", &format!("touch libelusive.so; exec ./elusive_host {how} crash")],
        );
    }
}

#[test]
fn attaching_to_a_container() {
    for (preparation, entry) in CONTAINERS {
        let events = attach(&prepared(preparation), &contained(entry, "wait"), |command| command);
        assert!(events.contains("truly_work") && events.contains("main"), "{events}");
    }
}

#[test]
fn attaching_without_privileges_finds_an_open_memfd() {
    let scratch = prepared("");
    let events =
        attach(&scratch, &["./elusive_host", "memfd", "wait"], |it| without_privileges(&scratch, &it));
    assert!(events.contains("truly_work"), "{events}");
}

#[test]
fn attaching_without_privileges_reads_a_lost_file_from_memory() {
    for how in ["delete", "replace", "closed-memfd"] {
        let scratch = prepared("");
        let events =
            attach(&scratch, &["./elusive_host", how, "wait"], |it| without_privileges(&scratch, &it));
        assert!(events.contains("< enter") && events.contains("main"), "{events}");
        assert!(scratch.report().not_seen.iter().any(|line| line.contains("only from memory")));
    }
}
