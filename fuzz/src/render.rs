//! What must hold of all output, whatever the input was.

use std::io;

use ldtrace_model::report::{MAX_SUMMARY_CHARS, Report};

/// It has no control characters but line ends and ldtrace's own colours.
#[track_caller]
pub fn text(write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) {
    let mut bytes = Vec::new();
    write(&mut bytes).unwrap();
    for (index, piece) in str::from_utf8(&bytes).unwrap().split("\x1b[").enumerate() {
        let after_numbers = piece.trim_start_matches(|it: char| it.is_ascii_digit() || it == ';');
        assert!(index == 0 || after_numbers.starts_with('m'), "an escape sequence: {piece:?}");
        assert!(!piece.contains(|it: char| it.is_control() && it != '\n'), "a control character: {piece:?}");
    }
}

#[track_caller]
pub fn json(write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) {
    let mut bytes = Vec::new();
    write(&mut bytes).unwrap();
    let mut values = serde_json::Deserializer::from_slice(&bytes).into_iter::<serde_json::Value>();
    assert!(values.all(|value| value.is_ok()));
}

#[track_caller]
pub fn assert_short_summaries(report: &Report) {
    assert!(report.findings.iter().all(|finding| finding.summary.chars().count() <= MAX_SUMMARY_CHARS));
}

pub fn report(report: &Report) {
    for verbose in [false, true] {
        text(|output| ldtrace_ui::report::write(output, report, verbose, ""));
    }
    text(|output| ldtrace_ui::markdown::write(output, report, &[], Default::default(), false));
}
