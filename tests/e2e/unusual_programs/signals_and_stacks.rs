//! The recorder borrows the job's stacks and one of its signals.

use super::{assert_saw_everything, assert_unchanged};
use crate::running::{Running, built};
use crate::support::{LDTRACE, finish};

/// As docs/limits.md says.
const RECORDER_STACK_BYTES: usize = 2560;

#[test]
fn sigtrap_sigurg_and_sigwinch_stay_as_the_job_left_them() {
    let scratch = built(&["keep_signal_state"]);
    for state in ["handled", "ignored", "blocked", "pending", "handled, pending", "pending for the thread"] {
        let outcome = assert_unchanged(&scratch, &["./keep_signal_state", state]);
        assert_eq!(outcome.stdout.matches("calls:").count(), 2, "{outcome:#?}");
        assert_eq!(scratch.report().not_seen, [""; 0]);
    }
}

#[test]
fn an_ignored_signal_cuts_no_transfer_short() {
    let scratch = built(&["long_transfers"]);
    for (channel, bytes) in [("pipe", 1 << 20), ("stream", 300), ("messages", 100)] {
        let printed = assert_unchanged(&scratch, &["./long_transfers", channel]).stdout;
        assert!(printed.ends_with(&format!("moved {bytes}, right\n")), "{printed}");
    }
}

#[test]
fn the_doorbell_takes_no_signal_from_another_thread() {
    let scratch = built(&["wait_for_urgent_signals"]);
    assert_eq!(scratch.trace(&["./wait_for_urgent_signals"]).stdout, "1000\n");
}

#[test]
fn a_signal_to_the_parent_reaches_whoever_started_ldtrace() {
    let scratch = built(&["signal_parent"]);
    let script = "trap 'echo ready' USR1; exec 3<&0; \"$0\" run ./signal_parent <&3 & wait; wait $!";
    let mut job = Running::start(&mut scratch.command(&["sh", "-c", script, LDTRACE]));
    job.expect("ready");
    assert_eq!(job.finish(), "exit 0");
}

#[test]
fn the_recorder_needs_little_of_any_stack() {
    let scratch = built(&["small_stacks"]);
    scratch.sh("gcc -shared -fPIC -Dmain=entry small_stacks.c -o libstacks.so");
    // Python's frames are read on the same stack.
    let python = ["/usr/bin/python3", "-c", "import ctypes; exit(ctypes.PyDLL('./libstacks.so').entry())"];
    for job in [&["./small_stacks"][..], &python] {
        let [plain, traced] = [finish(&mut scratch.command(job)), scratch.trace(job)].map(|outcome| {
            assert_eq!(outcome.ending(), "exit 0", "{outcome:#?}");
            outcome.stdout.lines().map(|line| line.parse().unwrap()).collect::<Vec<usize>>()
        });
        println!("{plain:?} {traced:?}");
        assert_eq!(traced.len(), 3);
        assert!(plain.iter().zip(&traced).all(|(plain, traced)| *traced <= plain + RECORDER_STACK_BYTES));
        assert_saw_everything(&scratch);
    }
}
