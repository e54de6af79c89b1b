//! Against Debian's debuginfod. It listens on every address, so it gets a network of its own with only loopback.

use std::net::TcpListener;

use super::{NULL_STORE, built_by, crashed, summary};
use crate::support::{LDTRACE, Scratch, TRACE, finish};

const FAULTING_LINE: &str = "threaded_fault.c:31";

/// Runs the script while a server offers what is in `served`.
fn with_server(scratch: &Scratch, script: &str) {
    scratch.write(
        "serve.sh",
        format!(
            "ip link set lo up
            debuginfod -F -d :memory: -p 8002 -c 1 served >server.log 2>&1 &
            trap 'kill $!' EXIT
            export DEBUGINFOD_URLS=http://127.0.0.1:8002 DEBUGINFOD_CACHE_PATH=$PWD/cache
            until DEBUGINFOD_CACHE_PATH=$(mktemp -d -p .) debuginfod-find debuginfo served/app; do sleep 0.1; done
            {script}"
        ),
    );
    scratch.sh("unshare --map-root-user --net sh -e serve.sh");
}

fn text_of(scratch: &Scratch, name: &str) -> String {
    std::fs::read_to_string(scratch.file(name)).unwrap()
}

#[test]
fn core_and_report_fetch_what_a_stripped_program_lacks() {
    let scratch = built_by("gcc");
    scratch.sh("mkdir served; cp app served; strip app");
    scratch.trace(&["./app", "store"]);
    scratch.dump("./app store");
    with_server(
        &scratch,
        &format!(
            "DEBUGINFOD_URLS= {LDTRACE} core core >unset
            {LDTRACE} core core >first 2>progress
            DEBUGINFOD_CACHE_PATH=$PWD/other {LDTRACE} report {TRACE} >report
            rm app; {LDTRACE} core core >without-program"
        ),
    );
    assert!(!text_of(&scratch, "unset").contains("store_cell"));
    assert!(text_of(&scratch, "progress").contains("downloading debuginfo for app"));
    for name in ["first", "report", "without-program"] {
        assert!(text_of(&scratch, name).contains(FAULTING_LINE), "{name}: {}", text_of(&scratch, name));
    }

    // The server is gone, and the cache is enough.
    let (_listener, url) = silent_server();
    let mut again = scratch.command(&[LDTRACE, "core", "core"]);
    let again = finish(again.env("DEBUGINFOD_URLS", url).env("DEBUGINFOD_CACHE_PATH", scratch.file("cache")));
    assert!(again.stdout.contains(FAULTING_LINE) && again.stderr.is_empty(), "{again:#?}");
}

/// It takes connections, and never answers.
fn silent_server() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

#[test]
fn a_server_that_never_answers_is_given_up_once() {
    let scratch = crashed();
    scratch.sh("strip --strip-debug app");
    let (_listener, url) = silent_server();
    let mut command = scratch.command(&[LDTRACE, "core", "--json", "core"]);
    command.env("DEBUGINFOD_URLS", url).env("DEBUGINFOD_CACHE_PATH", scratch.file("cache"));
    let outcome = finish(command.env("DEBUGINFOD_TIMEOUT", "1"));
    assert_eq!(summary(&serde_json::from_str(&outcome.stdout).unwrap()), NULL_STORE);
    assert!(
        outcome.stderr.contains("going on without") && outcome.stderr.lines().count() == 1,
        "{outcome:#?}"
    );
}

/// A stripped program's core, and a folder that serves its debug file. Also gives that file's place in the cache.
fn served_from_a_folder() -> (Scratch, String) {
    let scratch = crashed();
    let id = scratch.sh("readelf -n app | sed -n 's/.*Build ID: //p'");
    let id = id.trim();
    scratch.sh(&format!("mkdir -p buildid/{id}; cp app buildid/{id}/debuginfo; strip --strip-debug app"));
    (scratch, format!("cache/{id}/debuginfo"))
}

/// Returns whether the report has lines, and what was said besides.
fn read_core(scratch: &Scratch, cache: &str) -> (bool, String) {
    let script =
        format!("umask 0; DEBUGINFOD_URLS=file://$PWD DEBUGINFOD_CACHE_PATH={cache} {LDTRACE} core core");
    let outcome = finish(&mut scratch.command(&["sh", "-c", &script]));
    assert!(outcome.status.success() && outcome.stdout.contains(NULL_STORE), "{outcome:#?}");
    (outcome.stdout.contains(FAULTING_LINE), outcome.stderr)
}

#[test]
fn the_cache_is_private_and_what_is_spoilt_there_is_fetched_again() {
    let (scratch, file) = served_from_a_folder();
    assert!(read_core(&scratch, "cache").0);
    assert_eq!(scratch.sh("find cache -perm /077"), "");
    assert_eq!(read_core(&scratch, "cache"), (true, String::new()));
    for spoil in ["truncate -s 5000", "echo text >", "cp /bin/true", "chmod 666", "ln -sf $PWD/app"] {
        scratch.sh(&format!("{spoil} {file}"));
        let (has_lines, said) = read_core(&scratch, "cache");
        assert!(has_lines && said.contains("downloading debuginfo for app"), "{spoil}: {said}");
    }
}

#[test]
fn a_cache_that_is_unwritable_or_open_to_others_costs_only_the_lines() {
    let (scratch, file) = served_from_a_folder();
    read_core(&scratch, "cache");
    scratch.sh(&format!("chmod 777 $(dirname {file})"));
    for cache in ["cache", "core/cache", "/proc/cache"] {
        let (has_lines, said) = read_core(&scratch, cache);
        assert!(!has_lines && said.contains("cannot write"), "{cache}: {said}");
    }
}

#[test]
fn a_full_cache_loses_its_oldest_downloads_and_nothing_else() {
    let (scratch, file) = served_from_a_folder();
    // ldtrace fetched three of these, and gdb has since replaced one.
    scratch.sh("mkdir cache; cd cache; mkdir oldest newer replaced gdb ldtrace-downloads
        for id in oldest newer replaced gdb; do truncate -s 5G $id/debuginfo; done
        touch -d '2 days ago' oldest/*
        for id in oldest newer replaced; do stat -c '%i %Y' $id/debuginfo >ldtrace-downloads/$id.debuginfo; done
        touch -d '3 days ago' replaced/* gdb/*");
    assert!(read_core(&scratch, "cache").0);
    scratch.sh(&format!("ls {file}; cd cache; test ! -e oldest; ls newer/* replaced/* gdb/*"));
    assert_eq!(scratch.sh("ls cache/ldtrace-downloads").lines().count(), 2);
}
