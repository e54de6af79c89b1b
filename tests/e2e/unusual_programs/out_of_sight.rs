//! Programs that ldtrace cannot see into, or must let go of, run as they do untraced.

use super::assert_admits;
use crate::running::{built, built_by};
use crate::support::{Outcome, Scratch, finish};

#[track_caller]
fn assert_unchanged_but_not_seen(scratch: &Scratch, job: &[&str], reason: &str) -> Outcome {
    let (plain, traced) = (finish(&mut scratch.command(job)), scratch.trace(job));
    assert_eq!((traced.ending(), &traced.stdout), (plain.ending(), &plain.stdout), "{traced:#?}");
    assert!(traced.stderr.contains(reason), "{traced:#?}");
    assert_admits(scratch, reason);
    traced
}

#[test]
fn a_static_program_runs() {
    for compiler in ["gcc -static", "gcc -static-pie"] {
        assert_unchanged_but_not_seen(&built_by(compiler, &["greet"]), &["./greet"], "static");
    }
}

#[test]
fn a_32_bit_program_runs() {
    assert_unchanged_but_not_seen(&built_by("gcc -m32", &["greet"]), &["./greet"], "32-bit");
}

#[test]
fn gdb_debugs_a_program() {
    let gdb = ["gdb", "-nx", "-batch", "-ex", "break main", "-ex", "run", "-ex", "backtrace", "./greet"];
    let outcome = assert_unchanged_but_not_seen(&built(&["greet"]), &gdb, "its own tracer");
    assert!(outcome.stdout.contains("#0  main ()"), "{outcome:#?}");
}

#[test]
fn strace_traces_a_program() {
    let strace = ["strace", "-f", "-e", "trace=write", "./greet"];
    let outcome = assert_unchanged_but_not_seen(&built(&["greet"]), &strace, "its own tracer");
    assert!(outcome.stderr.contains(r#"write(1, "hello\n""#), "{outcome:#?}");
}

#[test]
fn a_sanitizer_finds_its_leak() {
    for compiler in ["gcc -fsanitize=address", "gcc -fsanitize=address -static-libasan"] {
        let scratch = built_by(compiler, &["leak_memory"]);
        let outcome = assert_unchanged_but_not_seen(&scratch, &["./leak_memory"], "LeakSanitizer");
        assert!(outcome.stderr.contains("detected memory leaks"), "{outcome:#?}");
    }
}
