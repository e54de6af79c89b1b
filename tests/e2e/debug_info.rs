//! Names and lines come from wherever a build left them, and never from another build.

use ldtrace_model::report::Report;

use crate::backtraces::{fault_stack, functions};
use crate::support::{Scratch, TRACE, finish};

const SPLIT: &str = "objcopy --only-keep-debug app app.debug; strip app";
const FILE_BY_BUILD_ID: &str = r#"id=$(readelf -n app | sed -n 's/.*Build ID: \(..\)/\1\//p')
    mkdir -p debug/.build-id/${id%/*}; mv app.debug debug/.build-id/$id.debug"#;

fn built(flags: &str, then: &[&str]) -> Scratch {
    let scratch = Scratch::with(&["tests/programs/inlined_fault.c"]);
    scratch.sh(&format!("gcc -O2 -g {flags} inlined_fault.c -o app\n{}", then.join("\n")));
    scratch
}

fn crash(scratch: &Scratch, options: &[&str]) -> Report {
    assert_eq!(finish(&mut scratch.traced(options, &["./app"])).ending(), "SIGSEGV");
    scratch.report()
}

fn report_with(scratch: &Scratch, options: &[&str]) -> Report {
    serde_json::from_str(&scratch.ldtrace(&[&["report", "--json", TRACE], options].concat()).stdout).unwrap()
}

#[track_caller]
fn assert_full_detail(report: &Report) {
    let stack = fault_stack(report);
    assert_eq!(functions(&stack)[..3], ["store", "update", "main"]);
    let places: Vec<_> = stack[..3].iter().map(|frame| (frame.line, frame.inlined)).collect();
    assert_eq!(places, [(Some(3), true), (Some(7), false), (Some(12), false)]);
    assert_eq!(stack[0].source().as_deref(), Some("inlined_fault.c:3"));
}

#[track_caller]
fn assert_nameless(report: &Report) {
    let frame = &fault_stack(report)[0];
    assert_eq!((frame.library.as_deref(), &frame.function, frame.line), (Some("app"), &None, None));
}

#[test]
fn inlined_frames_in_dwarf_4_and_5() {
    for flags in ["-gdwarf-4", "-gdwarf-5 -no-pie"] {
        assert_full_detail(&crash(&built(flags, &[]), &[]));
    }
}

#[test]
fn compressed_sections() {
    for method in ["zlib", "zlib-gnu", "zstd"] {
        let compress =
            format!("cp app plain; objcopy --compress-debug-sections={method} app; ! cmp -s app plain");
        assert_full_detail(&crash(&built("", &[&compress]), &[]));
    }
}

#[test]
fn a_debug_file_by_build_id() {
    let scratch = built("-Wl,--build-id", &[SPLIT, FILE_BY_BUILD_ID]);
    assert_nameless(&crash(&scratch, &[]));
    assert_full_detail(&report_with(&scratch, &["--debug-dir", "debug"]));
    assert_full_detail(&crash(&scratch, &["--debug-dir", "debug"]));
}

#[test]
fn a_debug_file_by_debuglink_if_its_checksum_matches() {
    let scratch = built("-Wl,--build-id=none", &[SPLIT, "objcopy --add-gnu-debuglink=app.debug app"]);
    assert_full_detail(&crash(&scratch, &[]));
    scratch.sh("mkdir .debug; mv app.debug .debug");
    assert_full_detail(&crash(&scratch, &[]));
    scratch.sh("echo >> .debug/app.debug");
    assert_nameless(&crash(&scratch, &[]));
}

#[test]
fn names_that_dwz_moved_to_a_shared_file() {
    let scratch = built("", &["cp app twin; dwz -m shared.debug app twin"]);
    assert_full_detail(&crash(&scratch, &[]));
    scratch.sh("rm shared.debug");
    let stack = fault_stack(&crash(&scratch, &[]));
    assert!(!functions(&stack).contains(&"store") && functions(&stack).contains(&"update"), "{stack:#?}");
}

#[test]
fn mini_debug_info() {
    let embed =
        "strip --strip-debug app.debug; xz app.debug; objcopy --add-section .gnu_debugdata=app.debug.xz app";
    let stack = fault_stack(&crash(&built("", &[SPLIT, embed]), &[]));
    assert_eq!(functions(&stack)[..2], ["update", "main"]);
}

#[test]
fn a_rebuild_keeps_the_stored_report_and_lends_no_names() {
    // With the same layout, and a build id that is missing or the same.
    for flags in ["-Wl,--build-id=none", "-Wl,--build-id=0x0123456789abcdef", "-Wl,--build-id"] {
        let scratch = built(flags, &[]);
        let stored = crash(&scratch, &[]);
        assert_full_detail(&report_with(&scratch, &["--again"]));
        scratch.sh(&format!("gcc -O2 -g {flags} -Dupdate=another_function inlined_fault.c -o app"));
        assert_eq!(scratch.report(), stored);
        assert_nameless(&report_with(&scratch, &["--again"]));
    }
}
