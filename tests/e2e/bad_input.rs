//! Each mistake gets one clear message and the documented exit status, and loses nothing.

use std::fs;

use crate::running::{Running, built};
use crate::support::{LDTRACE, Outcome, Scratch, TRACE, finish};

#[track_caller]
fn assert_refused(outcome: &Outcome, status: i32, message: &str) {
    assert_eq!((outcome.status.code(), outcome.stdout.as_str()), (Some(status), ""), "{outcome:#?}");
    assert!(outcome.stderr.lines().count() == 1 && outcome.stderr.contains(message), "{outcome:#?}");
}

fn with_a_trace(scratch: Scratch) -> (Scratch, Vec<u8>) {
    assert!(scratch.trace(&["true"]).status.success());
    let trace = fs::read(scratch.file(TRACE)).unwrap();
    (scratch, trace)
}

#[test]
fn a_command_that_cannot_start_leaves_the_last_trace_and_no_new_one() {
    let (scratch, trace) = with_a_trace(Scratch::new());
    scratch.sh("touch data; mkdir bin; echo '#!/no/such/shell' >bin/script; chmod +x bin/script");
    let files = scratch.sh("ls");
    for (command, status, message) in [
        ("no-such-command", 127, "no-such-command: command not found"),
        ("./data", 126, "Permission denied"),
        ("./bin", 126, "cannot run ./bin"),
        ("bin/script", 127, "interpreter"),
        ("script", 127, "interpreter"),
    ] {
        for mut run in [scratch.traced(&[], &[command]), scratch.command(&[LDTRACE, "run", command])] {
            assert_refused(&finish(run.env("PATH", scratch.file("bin"))), status, message);
        }
    }
    assert_eq!((scratch.sh("ls"), fs::read(scratch.file(TRACE)).unwrap()), (files, trace));
}

#[test]
fn a_usage_error_of_run_is_not_mistaken_for_the_status_of_a_job() {
    assert_eq!(Scratch::new().ldtrace(&["run"]).ending(), "exit 125");
}

#[test]
fn an_unusable_output_is_refused_before_the_job_starts() {
    let scratch = Scratch::new();
    scratch.sh("echo precious >notes; ln -s notes link; mkfifo pipe; mkdir folder");
    for (output, message) in [
        ("missing/trace", "No such file"),
        ("/proc/trace", "cannot save the trace as /proc/trace"),
        ("folder", "directory"),
        ("notes", "not a trace"),
        ("link", "not a trace"),
        ("pipe", "not a trace"),
    ] {
        assert_refused(&scratch.ldtrace(&["run", "-o", output, "--", "echo", "ran"]), 125, message);
    }
    assert_eq!(scratch.sh("cat notes"), "precious\n");
}

#[test]
fn a_trace_that_is_being_written_is_not_overwritten() {
    let scratch = built(&["load_on_request"]);
    let first = Running::start(&mut scratch.traced(&[], &["./load_on_request"]));
    first.printed_pid();
    assert_refused(&scratch.trace(&["echo", "ran"]), 125, "another ldtrace");
}

#[test]
fn refused_ptrace_is_explained_with_its_remedy() {
    let (scratch, trace) = with_a_trace(built(&["refuse_ptrace"]));
    let command = ["./refuse_ptrace", LDTRACE, "run", "-o", TRACE, "--", "echo", "ran"];
    assert_refused(&finish(&mut scratch.command(&command)), 125, "--cap-add=SYS_PTRACE");
    assert_eq!(fs::read(scratch.file(TRACE)).unwrap(), trace);
}

#[test]
fn what_is_no_trace_is_refused_by_every_reader() {
    let (scratch, trace) = with_a_trace(Scratch::new());
    scratch.write("empty", "").write("foreign", "some text\n".repeat(9)).write("stump", &trace[..30]);
    scratch.sh(&format!("rm {TRACE}; mkdir folder"));
    for reader in ["report", "events"] {
        for name in ["empty", "foreign", "stump", "missing", "folder"] {
            assert_refused(&scratch.ldtrace(&[reader, name]), 2, name);
        }
        assert_refused(&scratch.ldtrace(&[reader]), 2, "no trace in the current folder");
    }
}

#[test]
fn a_truncated_trace_gives_what_it_has_with_one_message() {
    let (scratch, trace) = with_a_trace(Scratch::new());
    scratch.write(TRACE, &trace[..trace.len() - 1]);
    for reader in ["report", "events"] {
        let outcome = scratch.ldtrace(&[reader, TRACE]);
        assert!(outcome.status.success() && !outcome.stdout.is_empty(), "{outcome:#?}");
        assert!(outcome.stderr.lines().count() == 1 && outcome.stderr.contains("cut short"), "{outcome:#?}");
    }
}

#[test]
fn a_trace_that_cannot_grow_costs_neither_the_job_nor_the_diagnosis() {
    let scratch = built(&["load_on_request", "crash_in_handler"]);
    let script = "./load_on_request; ./crash_in_handler exit";
    let command = ["sh", "-c", "exec \"$@\" 2>&1", "sh", LDTRACE, "run", "--", "sh", "-c", script];
    let mut job = Running::start(&mut scratch.command(&command));
    job.printed_pid();
    scratch.sh(&format!("prlimit --pid {} --fsize=100", job.pid()));
    job.type_in("on\n");
    job.expect("loaded on");
    assert_eq!(job.finish(), "exit 9");
    let report: String = std::iter::from_fn(|| job.next_line()).collect();
    assert!(report.contains("SIGSEGV") && report.contains("is incomplete: File too large"), "{report}");
}

#[test]
fn paths_may_hold_spaces_and_escape_sequences_never_reach_the_terminal() {
    let scratch = built(&["crash_in_handler"]);
    let (program, trace) = ("./a b\x1b[2J\x1b]0;title\x07", "my \x1b[2Jtrace");
    fs::rename(scratch.file("crash_in_handler"), scratch.file(program)).unwrap();
    for (arguments, ending) in [
        (&["run", "-o", trace, "--", program, "raise"][..], "SIGSEGV"),
        (&["report", "-v", trace], "exit 0"),
        (&["events", "--stacks", trace], "exit 0"),
        (&["report", program], "exit 2"),
        (&["run", "--", "a b\x1b[2J"], "exit 127"),
    ] {
        // With colours on, nothing strips what a name holds.
        let outcome = finish(scratch.command(&[&[LDTRACE], arguments].concat()).env("CLICOLOR_FORCE", "1"));
        assert_eq!(outcome.ending(), ending);
        let text = outcome.stdout + &outcome.stderr;
        assert!(text.contains("a b") && !text.contains("\x1b[2J") && !text.contains('\x07'), "{text:?}");
    }
}
