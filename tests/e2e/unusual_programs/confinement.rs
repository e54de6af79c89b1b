//! Jobs that give up descriptors, memory, system calls or their view of the machine.

use super::{
    as_ordinary_user, assert_admits, assert_saw_everything, assert_unchanged, assert_unchanged_under,
    loads_of,
};
use crate::running::{built, built_by};
use crate::support::{LDTRACE, Scratch, finish};

const IN_PID_NAMESPACE: [&str; 5] = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"];

fn confining() -> Scratch {
    let scratch = built(&["confine_then_load"]);
    scratch.write("plugin.c", "int entry(void) { return 21; }").sh("gcc -shared plugin.c -o libplugin.so");
    scratch
}

#[test]
fn loads_are_seen_without_descriptors_in_a_chroot_and_in_new_namespaces() {
    let scratch = confining();
    for how in ["no-descriptors", "chroot", "namespaces"] {
        assert_eq!(assert_unchanged(&scratch, &["./confine_then_load", how]).ending(), "exit 42");
        assert_eq!(loads_of(&scratch, "libplugin.so"), 2, "{how}");
        assert_saw_everything(&scratch);
    }
}

#[test]
fn a_process_that_is_not_dumpable_is_still_recorded() {
    let scratch = confining();
    let job = ["./confine_then_load", "undumpable"];
    assert_eq!(assert_unchanged_under(&scratch, as_ordinary_user(&scratch), &job).ending(), "exit 42");
    assert_eq!(loads_of(&scratch, "libplugin.so"), 2);
    assert_admits(&scratch, "not dumpable");
}

#[test]
fn a_program_runs_at_any_limit_on_descriptors() {
    let scratch = built(&["greet"]);
    for (limit, ending) in [("--nofile=3", "exit 127"), ("--nofile=4", "exit 4")] {
        assert_eq!(assert_unchanged(&scratch, &["prlimit", limit, "./greet"]).ending(), ending);
    }
    assert_saw_everything(&scratch);
}

#[test]
fn a_job_may_have_more_processes_than_ldtrace_has_descriptors() {
    let scratch = built(&["fork_storm"]);
    let outcome = assert_unchanged_under(&scratch, &["prlimit", "--nofile=24"], &["./fork_storm"]);
    assert_eq!((&*outcome.ending(), scratch.report().processes.len()), ("exit 0", 401));
    assert_admits(&scratch, "ulimit -n");
}

#[test]
fn a_small_address_space_is_left_to_the_job() {
    let scratch = Scratch::new();
    let count = "int main(void) { int count = 0; while (malloc(1 << 20)) count++; printf(\"%d\", count); }";
    scratch.write("fill.c", count).sh("gcc -include stdio.h -include stdlib.h fill.c -o fill");
    for (limit, option) in [("--as=12000000", "-v"), ("--as=200000000", "-v"), ("--data=12000000", "-d")] {
        assert_ne!(assert_unchanged(&scratch, &["prlimit", limit, "./fill"]).stdout, "");
        assert_admits(&scratch, &format!("ulimit {option}"));
    }
}

#[test]
fn ldtrace_itself_runs_under_the_limits_that_were_meant_for_the_job() {
    let scratch = Scratch::new();
    let outcome = finish(&mut scratch.command(&["prlimit", "--as=60000000", LDTRACE, "run", "echo", "on"]));
    assert_eq!((&*outcome.ending(), &*outcome.stdout), ("exit 125", ""));
    assert!(outcome.stderr.contains("ulimit -v"), "{outcome:#?}");
    for limit in ["--as=60000000:", "--as=140000000", "--as=400000000", "--data=30000000", "--fsize=100000:"]
    {
        let outcome =
            assert_unchanged_under(&scratch, &["prlimit", limit], &["sh", "-c", "/bin/echo on; exit 3"]);
        assert_eq!(outcome.ending(), "exit 3");
    }
}

#[test]
fn a_filter_that_allows_the_recorder_costs_no_events() {
    let scratch = built(&["install_filter"]);
    let job = ["./install_filter", "lenient", "./install_filter", "lenient"];
    assert_eq!(assert_unchanged(&scratch, &job).ending(), "exit 0");
    assert_eq!(loads_of(&scratch, "libm.so"), 1);
    assert_saw_everything(&scratch);
}

#[test]
fn the_recorder_stops_before_a_filter_would_kill_the_job() {
    let scratch = built(&["install_filter"]);
    for filter in ["strict", "harsh", "harsh-by-syscall"] {
        for then in [&[][..], &["sh", "-c", "/bin/echo on; true"]] {
            let job = [&["./install_filter", filter], then].concat();
            assert_eq!(assert_unchanged(&scratch, &job).ending(), "exit 0");
            assert_admits(&scratch, "seccomp");
        }
    }
}

#[test]
fn a_filter_that_was_installed_unseen_keeps_the_recorder_out() {
    let scratch = built_by("gcc -static", &["install_filter"]);
    assert_eq!(assert_unchanged(&scratch, &["./install_filter", "harsh", "echo", "on"]).stdout, "on\n");
    assert_admits(&scratch, "seccomp");
}

#[test]
fn the_first_process_of_a_pid_namespace_dies_of_its_fault() {
    let scratch = built(&["main_thread_exits_first"]);
    scratch.write("fault.c", "int main(void) { return *(volatile int *)0; }").sh("gcc fault.c -o fault");
    for (program, culprit) in
        [(&["./fault"][..], "main"), (&["./main_thread_exits_first", "crash"], "outlive")]
    {
        assert_eq!(assert_unchanged(&scratch, &[&IN_PID_NAMESPACE, program].concat()).ending(), "SIGSEGV");
        assert!(scratch.report().findings[0].summary.contains(culprit), "{}", scratch.report_text());
    }
}

#[test]
fn a_tracer_in_a_pid_namespace_gets_its_process() {
    let scratch = built(&["greet"]);
    let job = [&IN_PID_NAMESPACE[..], &["strace", "-e", "trace=write", "./greet"]].concat();
    assert!(assert_unchanged(&scratch, &job).stderr.contains("write(1, "));
    assert_admits(&scratch, "its own tracer");
}

#[test]
fn another_clock_or_a_full_signal_queue_hides_no_cause() {
    let (scratch, case, _turn) = crate::samples::prepare("font-cache");
    for outer in ["unshare -rTf --monotonic 100000", "unshare -rTf --monotonic -5", "prlimit --sigpending=0"]
    {
        scratch.trace(&["sh", "-c", &format!("exec {outer} {}", case.run)]);
        let report = scratch.report();
        assert!(case.kind.contains(report.findings[0].kind.name()), "{outer}: {}", scratch.report_text());
    }
}

#[test]
fn the_proc_of_an_outer_pid_namespace_is_refused() {
    let scratch = built(&["greet"]);
    // The outer one is the test's own too, so that a failure here harms no stranger.
    let inner = [&IN_PID_NAMESPACE[..], &["unshare", "-pf", crate::support::LDTRACE]].concat();
    let run = |words: &[&str]| crate::support::finish(&mut scratch.command(&[&inner, words].concat()));
    for (words, ending) in [
        (&["run", "./greet"][..], "exit 125"),
        (&["run", "--per-rank", "./greet"], "exit 4"),
        (&["attach", "2"], "exit 2"),
    ] {
        let outcome = run(words);
        assert!(outcome.ending() == ending && outcome.stderr.contains("--mount-proc"), "{outcome:#?}");
    }
}
