//! Every thread and process of a job is followed, however it starts and ends.

use ldtrace_model::event::Ending;
use ldtrace_model::signal::Signal;
use nix::sys::signal::{SIGKILL, kill};

use crate::running::{Running, built, wait_until};
use crate::support::Scratch;

fn endings(scratch: &Scratch) -> Vec<Option<Ending>> {
    let report = scratch.report();
    assert_eq!(report.findings, []);
    report.processes.iter().map(|process| process.ending).collect()
}

#[test]
fn threads_fork_vfork_and_posix_spawn_are_followed() {
    let scratch = built(&["start_children"]);
    assert_eq!(scratch.trace(&["./start_children"]).stdout, "1\n2\n3\n");
    assert_eq!(endings(&scratch), [0, 1, 2, 3].map(|status| Some(Ending::Status(status))));
    let [in_thread, in_child] = &scratch.events(&["-e", "dlopen"])[..] else { panic!("not two calls") };
    assert_ne!(in_thread["tid"], in_thread["pid"]);
    assert_eq!(in_child["pid"], scratch.report().processes[1].pid);
}

#[test]
fn any_thread_may_exec() {
    let scratch = built(&["exec_from_thread", "start_children"]);
    let outcome = scratch.trace(&["./exec_from_thread", "./exec_from_thread", "./start_children"]);
    assert_eq!((outcome.ending().as_str(), outcome.stdout.as_str()), ("exit 0", "1\n2\n3\n"));
    assert_eq!(scratch.report().processes[0].program, "./start_children");
    assert_eq!(scratch.events(&["-e", "dlopen"]).len(), 2);
}

#[test]
fn a_process_is_followed_after_its_main_thread_has_exited() {
    let scratch = built(&["main_thread_exits_first"]);
    assert_eq!(scratch.trace(&["./main_thread_exits_first"]).ending(), "exit 7");
    assert_eq!(scratch.events(&["-e", "load", "-l", "libm.so"]).len(), 1);
    assert_eq!(scratch.trace(&["./main_thread_exits_first", "crash"]).ending(), "SIGSEGV");
    assert!(scratch.report().findings[0].summary.contains("outlive"), "{}", scratch.report_text());
}

#[test]
fn no_child_of_a_fork_storm_is_missed() {
    let scratch = built(&["fork_storm"]);
    assert_eq!(scratch.trace(&["./fork_storm"]).ending(), "exit 0");
    assert_eq!(endings(&scratch), [Some(Ending::Status(0)); 401]);
    assert_eq!(scratch.report().not_seen, [""; 0]);
}

#[test]
fn a_process_may_be_killed_at_any_moment() {
    let scratch = built(&["kill_busy_children"]);
    assert_eq!(scratch.trace(&["./kill_busy_children"]).ending(), "exit 0");
    assert_eq!(endings(&scratch)[1..], [Some(Ending::Signal(Signal::KILL)); 200]);
    assert_eq!(scratch.report().not_seen, [""; 0]);
}

#[test]
fn a_daemon_outlives_ldtrace_and_can_still_load() {
    let scratch = built(&["load_on_request"]);
    let script = "mkfifo done; exec 3<&0; setsid ./load_on_request <&3 & : <done";
    let mut job = Running::start(&mut scratch.traced(&[], &["sh", "-c", script]));
    job.printed_pid();
    wait_until(|| scratch.file("done").exists());
    scratch.write("done", "");
    assert_eq!(job.ending(), "exit 0");
    job.type_in("later\n");
    job.expect("loaded later");
}

#[test]
fn the_job_runs_on_when_ldtrace_is_killed() {
    let scratch = built(&["load_on_request"]);
    let mut job = Running::start(&mut scratch.traced(&[], &["sh", "-c", "./load_on_request; echo $?"]));
    job.printed_pid();
    job.type_in(&"again\n".repeat(10));
    job.expect("loaded again");
    kill(job.pid(), SIGKILL).unwrap();
    assert_eq!(job.finish(), "SIGKILL");
    (1..10).for_each(|_| job.expect("loaded again"));
    job.expect("0");
}
