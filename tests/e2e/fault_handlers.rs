//! One fault is one finding, or none if the program gets over it.

use ldtrace_model::report::{Kind, Severity};

use crate::running::built;
use crate::support::Scratch;

#[track_caller]
fn assert_only_the_first_fault(scratch: &Scratch) {
    let summaries: Vec<_> = scratch.report().findings.into_iter().map(|finding| finding.summary).collect();
    assert!(
        matches!(&summaries[..], [only] if only.contains("SIGSEGV") && only.contains("first_fault")),
        "{summaries:#?}"
    );
}

#[test]
fn a_fault_that_is_survived_is_no_crash() {
    let scratch = built(&["survive_faults"]);
    assert_eq!(scratch.trace(&["./survive_faults"]).ending(), "exit 3");
    assert_eq!(scratch.events(&["-e", "signal"]).len(), 2);
    assert!(scratch.report_text().starts_with("ldtrace: nothing wrong found"));
}

#[test]
fn whatever_a_handler_does_next_folds_into_the_first_fault() {
    let scratch = built(&["crash_in_handler"]);
    for (way, ending) in
        [("raise", "SIGSEGV"), ("return", "SIGSEGV"), ("abort", "SIGABRT"), ("exit", "exit 9")]
    {
        assert_eq!(scratch.trace(&["./crash_in_handler", way]).ending(), ending);
        assert_only_the_first_fault(&scratch);
    }
}

#[test]
fn a_wrapper_that_dies_as_its_child_did_is_no_second_finding() {
    let scratch = built(&["crash_in_handler", "die_as_child_did"]);
    for (way, ending) in [("raise", "SIGSEGV"), ("abort", "SIGABRT")] {
        let job = ["./die_as_child_did", "./die_as_child_did", "./crash_in_handler", way];
        assert_eq!(scratch.trace(&job).ending(), ending);
        assert_only_the_first_fault(&scratch);
    }
}

#[test]
fn a_call_into_an_unloaded_library_is_found_whatever_the_handler_does() {
    let scratch = built(&["catch_stale_call"]);
    let [error, warning] =
        [Severity::Error, Severity::Warning].map(|severity| (Kind::UseAfterDlclose, severity));
    for (way, wanted) in [
        ("fail", &[error][..]),
        ("abort", &[error]),
        ("crash", &[(Kind::Crash, Severity::Error), error]),
        ("succeed", &[warning]),
    ] {
        scratch.trace(&["./catch_stale_call", way]);
        let found: Vec<_> = scratch.report().findings.iter().map(|it| (it.kind, it.severity)).collect();
        assert_eq!(found, wanted, "{way}: {}", scratch.report_text());
    }
}
