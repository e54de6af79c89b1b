//! Stopping, continuing and the terminal.

use nix::sys::signal::{SIGCONT, SIGKILL, SIGSTOP, SIGTSTP, kill, killpg};

use crate::running::{Running, built, built_by, is_stopped, wait_until};
use crate::support::{LDTRACE, Scratch, TRACE};

/// Types the command into an interactive shell on a terminal of its own.
fn on_terminal(scratch: &Scratch, job: &str) -> Running {
    let mut command = scratch.command(&["script", "-qec", "bash --norc --noediting -i", "/dev/null"]);
    let mut shell = Running::start(command.env("HISTFILE", "/dev/null").env("LC_ALL", "C"));
    shell.type_in(&format!("PS1=; '{LDTRACE}' run -o {TRACE} -- {job}\n"));
    shell
}

fn is_number(line: &str) -> bool {
    line.rsplit(' ').next().is_some_and(|word| word.parse::<u32>().is_ok())
}

fn suspend_and_resume(shell: &mut Running) {
    shell.type_in("\x1a");
    shell.skip_to(|line| line.contains("Stopped"));
    shell.type_in("fg\n");
}

fn reads_stops_and_is_interrupted(scratch: &Scratch) {
    let mut shell = on_terminal(scratch, "./load_on_request");
    shell.skip_to(is_number);
    shell.type_in("before\n");
    shell.skip_to(|line| line == "loaded before");
    suspend_and_resume(&mut shell);
    shell.type_in("after\n");
    shell.skip_to(|line| line == "loaded after");
    shell.type_in("\x03");
    shell.skip_to(|line| line.contains("SIGINT"));
    shell.type_in("exit $?\n");
    assert_eq!(shell.ending(), "exit 130");
}

#[test]
fn the_terminal_gives_the_job_input_ctrl_z_and_ctrl_c() {
    reads_stops_and_is_interrupted(&built(&["load_on_request"]));
}

#[test]
fn the_terminal_still_controls_a_job_that_ldtrace_has_let_go() {
    reads_stops_and_is_interrupted(&built_by("gcc -fsanitize=address", &["load_on_request"]));
}

#[test]
fn ctrl_c_reaches_a_handler_once() {
    let scratch = built(&["print_signals"]);
    let mut shell = on_terminal(&scratch, "./print_signals");
    shell.skip_to(is_number);
    shell.type_in("\x03");
    shell.skip_to(|line| line.ends_with("2 0"));
    shell.type_in("\x04exit $?\n");
    assert_eq!(shell.ending(), "exit 0");
    assert_eq!(scratch.events(&["-e", "signal"]).len(), 1);
}

#[test]
fn a_child_that_handles_ctrl_z_does_so_before_ldtrace_stops() {
    let scratch = built(&["tidy_before_stopping"]);
    let mut job = Running::start(&mut scratch.traced(&[], &["sh", "-c", "./tidy_before_stopping; exit 5"]));
    job.expect("ready");
    killpg(job.pid(), SIGTSTP).unwrap();
    wait_until(|| is_stopped(job.pid()));
    killpg(job.pid(), SIGCONT).unwrap();
    job.expect("resumed");
    assert_eq!(job.finish(), "exit 5");
}

#[test]
fn ldtrace_stops_and_continues_with_the_job() {
    let scratch = built(&["load_on_request"]);
    let mut job = Running::start(&mut scratch.traced(&[], &["./load_on_request"]));
    let (program, ldtrace) = (job.printed_pid(), job.pid());
    let group = nix::unistd::Pid::from_raw(-ldtrace.as_raw());
    for (stop, stopped) in [(SIGSTOP, program), (SIGSTOP, group), (SIGTSTP, ldtrace), (SIGTSTP, group)] {
        for continued in [stopped, ldtrace, group] {
            kill(stopped, stop).unwrap();
            wait_until(|| is_stopped(ldtrace) && is_stopped(program));
            kill(continued, SIGCONT).unwrap();
            let line = format!("{stop} to {stopped}, SIGCONT to {continued}");
            println!("{line}");
            job.type_in(&format!("{line}\n"));
            job.expect(&format!("loaded {line}"));
        }
    }
    kill(program, SIGSTOP).unwrap();
    wait_until(|| is_stopped(ldtrace));
    kill(program, SIGKILL).unwrap();
    assert_eq!(job.ending(), "SIGKILL");
}
