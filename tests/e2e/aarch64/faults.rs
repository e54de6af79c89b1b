//! Faults that only aarch64 has.

use super::guest::{Guest, NEW_CPU, OLD_CPU, compiler_for_glibc};
use crate::samples::Host;
use crate::support::Scratch;

/// How the program ends, and the report.
fn diagnose(guest: &mut Guest, argument: &str) -> (String, String) {
    let scratch = Scratch::with(&["tests/programs/guarded_branches.c"]);
    guest.build(&scratch, &format!("{} -g guarded_branches.c -o app", compiler_for_glibc("2.39")));
    let outcome = guest.finish(&scratch, &mut scratch.traced(&[], &["./app", argument]));
    (outcome.ending(), scratch.report_text())
}

/// This also shows that the other tests' machine enforces both.
#[test]
fn bti_and_pointer_authentication_still_guard_a_patched_libc() {
    let mut guest = Guest::boot(NEW_CPU, "kernel-4k");
    let (ending, report) = diagnose(&mut guest, "bti");
    assert!(
        ending == "SIGILL" && report.contains("dlerror (libc.so.6), called by miss_landing_pad"),
        "{report}"
    );
    let (ending, report) = diagnose(&mut guest, "pac");
    assert!(ending == "SIGSEGV" && report.contains("jump to"), "{report}");
}

#[test]
fn an_old_processor_runs_the_recorder_and_its_missing_extensions_are_named() {
    let mut guest = Guest::boot(OLD_CPU, "kernel-4k");
    for (argument, expected) in [
        ("lse", "add_atomically (app) has an instruction of LSE"),
        ("sve", "count_lanes (app) has an instruction of SVE"),
    ] {
        let (ending, report) = diagnose(&mut guest, argument);
        assert!(ending == "SIGILL" && report.contains(expected), "{report}");
    }
}
