//! Signals reach the job as they would untraced, and ldtrace ends as the job did.

use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::{SIGCHLD, SIGCONT, SIGURG, SIGUSR1, SIGWINCH, kill, killpg};

use crate::running::{Running, built, is_idle, wait_until};
use crate::support::{LDTRACE, Scratch, finish};

/// Those between 31 and `SIGRTMIN` are libc's own.
fn catchable() -> impl Iterator<Item = i32> {
    let ordinary = (1..32).filter(|signal| ![libc::SIGKILL, libc::SIGSTOP].contains(signal));
    ordinary.chain(libc::SIGRTMIN()..=libc::SIGRTMAX())
}

fn send(scratch: &Scratch, target: i32, signal: i32, value: i32) {
    scratch.sh(&format!("./send_signal {target} {signal} {value}"));
}

/// The highest signal is passed on last, so any duplicate would be printed before it.
fn expect_no_more(scratch: &Scratch, job: &Running) {
    send(scratch, job.pid().as_raw(), libc::SIGRTMAX(), 99);
    job.expect(&format!("{} 99", libc::SIGRTMAX()));
}

fn each_signal_arrives_once(sign_of_target: i32, value: i32) {
    let scratch = built(&["print_signals", "send_signal"]);
    let mut job = Running::start(&mut scratch.traced(&[], &["./print_signals"]));
    job.printed_pid();
    for signal in catchable() {
        // A SIGCHLD would merge with one that the kernel has sent about the job.
        wait_until(|| is_idle(job.pid()));
        send(&scratch, sign_of_target * job.pid().as_raw(), signal, value);
        job.expect(&format!("{signal} {value}"));
        expect_no_more(&scratch, &job);
    }
    assert_eq!((job.finish().as_str(), job.next_line()), ("exit 0", None));
}

#[test]
fn a_signal_to_ldtrace_reaches_the_job_once() {
    each_signal_arrives_once(1, 0);
}

#[test]
fn a_signal_to_the_process_group_reaches_the_job_once() {
    each_signal_arrives_once(-1, 0);
}

#[test]
fn a_queued_signal_keeps_its_value() {
    each_signal_arrives_once(1, 42);
}

#[test]
fn a_burst_of_real_time_signals_keeps_its_number_and_order() {
    let scratch = built(&["print_signals", "send_signal"]);
    let job = Running::start(&mut scratch.traced(&[], &["./print_signals"]));
    job.printed_pid();
    scratch.sh(&format!("for value in $(seq 50); do ./send_signal {} 40 $value; done", job.pid()));
    (1..=50).for_each(|value| job.expect(&format!("40 {value}")));
    expect_no_more(&scratch, &job);
}

#[test]
fn signals_to_the_group_in_quick_succession_are_not_multiplied() {
    let scratch = built(&["print_signals", "send_signal"]);
    let job = Running::start(&mut scratch.traced(&[], &["./print_signals"]));
    job.printed_pid();
    for _ in 0..500 {
        killpg(job.pid(), SIGUSR1).unwrap();
        job.expect(&format!("{} 0", libc::SIGUSR1));
    }
    expect_no_more(&scratch, &job);
}

#[test]
fn an_ignored_signal_interrupts_nothing() {
    let scratch = built(&["wait_in_epoll"]);
    for signal in [SIGUSR1, SIGCHLD, SIGWINCH, SIGURG, SIGCONT] {
        let mut job = Running::start(&mut scratch.traced(&[], &["./wait_in_epoll"]));
        let pid = job.printed_pid();
        wait_until(|| is_idle(pid));
        kill(pid, signal).unwrap();
        wait_until(|| is_idle(pid));
        job.type_in("\n");
        assert_eq!(job.next_line().unwrap(), "input", "{signal}");
    }
}

#[test]
fn ldtrace_ends_with_the_status_of_the_job() {
    let scratch = Scratch::new();
    for status in [0, 1, 125, 127, 139, 255] {
        assert_eq!(scratch.trace(&["sh", "-c", &format!("exit {status}")]).status.code(), Some(status));
    }
}

#[test]
fn ldtrace_dies_of_the_signal_of_the_job_and_dumps_no_core() {
    let scratch = Scratch::new();
    for signal in [libc::SIGTERM, libc::SIGKILL, libc::SIGPIPE, libc::SIGSEGV, libc::SIGBUS, 40] {
        let script = format!("ulimit -c hard; exec \"$0\" run -- sh -c 'ulimit -c 0; kill -{signal} $$'");
        let status = finish(&mut scratch.command(&["bash", "-c", &script, LDTRACE])).status;
        assert_eq!((status.signal(), status.core_dumped()), (Some(signal), false));
    }
}
