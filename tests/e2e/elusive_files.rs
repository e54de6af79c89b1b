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

/// The copy has the inode, the size and the time of modification of the library that it replaces.
const OVERWRITE: &str = "sleep 0.5; cp -p next.so libelusive.so";

/// Each script makes `next.so`. All files are older than the job.
fn overwritable(scripts: &[&str]) -> Vec<Scratch> {
    let prepare = |script| {
        prepared(&format!(
            "gcc {}/tests/programs/overwriting_host.c -o host; {script}; touch -r libelusive.so next.so",
            crate::support::ROOT
        ))
    };
    let scratches = scripts.iter().map(prepare).collect();
    std::thread::sleep(std::time::Duration::from_secs(2));
    scratches
}

#[test]
fn a_library_that_is_overwritten_in_place_is_told_from_its_successor() {
    let [decoy_first, decoy_next] =
        ["mv libelusive.so next.so; mv decoy.so libelusive.so", "mv decoy.so next.so"];
    let without_dwarf = format!("{decoy_next}; strip -g libelusive.so next.so");
    let scratches = overwritable(&[decoy_first, decoy_next, &without_dwarf]);
    let report = |scratch: &Scratch, then| {
        let outcome = finish(&mut scratch.traced(&["-v"], &["./host", OVERWRITE, then]));
        assert_eq!(outcome.ending(), "SIGSEGV", "{outcome:#?}");
        outcome.stderr + &scratch.ldtrace(&["events", "--stacks", TRACE]).stdout
    };
    let reloaded = report(&scratches[0], "reload");
    assert!(reloaded.contains("read in truly_work (") && !reloaded.contains("decoy_work"), "{reloaded}");
    let stale = report(&scratches[1], "stale");
    assert!(stale.contains("truly_start") && !stale.contains("decoy_"), "{stale}");
    let unnamed = report(&scratches[2], "stale");
    assert!(unnamed.contains("use-after-dlclose") && !unnamed.contains("decoy_"), "{unnamed}");
}

#[test]
fn only_new_content_makes_a_loaded_library_a_rewritten_one() {
    let commands = [(OVERWRITE, true), ("chmod go-r libelusive.so; ln libelusive.so other.so", false)];
    for (scratch, (command, is_rewritten)) in overwritable(&["mv decoy.so next.so"; 2]).iter().zip(commands) {
        let report = scratch.trace(&["./host", &format!("sleep 0.5; {command}"), "kept"]).stderr;
        assert_eq!(report.contains("was rewritten while it was loaded"), is_rewritten, "{report}");
        assert!(report.contains("truly_work") && !report.contains("decoy_"), "{report}");
    }
}
