//! What musl does differently.

use ldtrace_model::report::{Finding, Kind, Severity};
use serde_json::json;

use super::MUSL_GCC;
use crate::running::built_by;
use crate::support::{Scratch, finish};
use crate::timeline::{only, text};

const OPENER: &str = r#"
#include <dlfcn.h>
#include <stdio.h>
int open_it(const char *name) { return dlopen(name, RTLD_NOW) ? 0 : (fprintf(stderr, "%s\n", dlerror()), 1); }
"#;
const MAIN: &str = "int open_it(const char *); int main(int, char **argv) { return open_it(argv[1]); }";

/// `./app NAME` opens that from within `libopener.so`, whose RUNPATH is `private`.
fn app_with(library: &str, build: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("opener.c", OPENER).write("main.c", MAIN).write("library.c", library).sh(&format!(
        "{MUSL_GCC} -shared -fPIC opener.c -o libopener.so -Wl,-rpath,$PWD/private
         {MUSL_GCC} main.c -o app -L. -lopener -Wl,-rpath,$PWD
         {build}"
    ));
    scratch
}

#[track_caller]
fn assert_load_failure(scratch: &Scratch, job: &[&str], summary: &str, details: &[&str]) {
    let outcome = scratch.trace(job);
    let (report, text) = (scratch.report(), scratch.report_text());
    let Some(Finding { kind: Kind::LoadFailure, severity: Severity::Error, summary: found, .. }) =
        report.findings.first()
    else {
        panic!("{outcome:#?}");
    };
    assert!(found.contains(summary) && details.iter().all(|detail| text.contains(detail)), "{text}");
    assert!(!text.contains("ld.so.cache") && !text.contains("GLIBC_TUNABLES"), "{text}");
}

#[test]
fn dlopen_does_not_search_the_runpath_of_its_caller() {
    let scratch =
        app_with("int f;", &format!("mkdir private; {MUSL_GCC} -shared library.c -o private/libextra.so"));
    assert_load_failure(
        &scratch,
        &["./app", "libextra.so"],
        "libextra.so was not found",
        &["RUNPATH of app", "private/libextra.so exists", "never the caller's"],
    );
    assert!(!scratch.report_text().contains("Searched the RUNPATH of libopener.so"));
}

#[test]
fn a_library_that_is_missing_at_start_up_is_blamed_and_its_symbols_are_not() {
    let scratch = app_with("", "rm libopener.so");
    assert_load_failure(
        &scratch,
        &["./app"],
        "app could not start: app needs libopener.so, which was not found",
        &[],
    );
}

#[test]
fn a_library_that_was_built_for_glibc_is_called_that() {
    let library = "#include <stdio.h>\nvoid show(int n) { printf(\"%d\", n); }";
    let scratch = app_with(library, "gcc -O2 -D_FORTIFY_SOURCE=2 -shared -fPIC library.c -o libwheel.so");
    assert_load_failure(
        &scratch,
        &["./app", "./libwheel.so"],
        "libwheel.so was built for glibc",
        &["__printf_chk"],
    );
}

#[test]
fn there_is_no_spare_static_tls() {
    let library = "__thread int counter; int next(void) { return ++counter; }";
    let scratch = app_with(
        library,
        &format!("{MUSL_GCC} -shared -fPIC -ftls-model=initial-exec library.c -o libtls.so"),
    );
    assert_load_failure(&scratch, &["./app", "./libtls.so"], "libtls.so needs static TLS", &["LD_PRELOAD"]);
}

#[test]
fn a_lazy_call_of_a_missing_function_is_no_mere_crash() {
    let library = "int absent(void); int entry(void) { return absent() + 1; }";
    let scratch = app_with(library, &format!("{MUSL_GCC} -shared -fPIC library.c -o liblazy.so -Wl,-z,lazy"));
    let main = "#include <dlfcn.h>\nint main(void) { return ((int (*)(void))dlsym(dlopen(\"./liblazy.so\", RTLD_LAZY), \"entry\"))(); }";
    scratch.write("main.c", main).sh(&format!("{MUSL_GCC} main.c -o app"));
    assert_load_failure(
        &scratch,
        &["./app"],
        "entry (liblazy.so) called absent, which no loaded",
        &["RTLD_NOW"],
    );
}

#[test]
fn a_pointer_into_a_closed_library_stays_good() {
    let scratch = Scratch::with(&["samples/filter-chain"]);
    scratch.sh(&format!(
        "for name in gain meter; do {MUSL_GCC} -shared -fPIC $name.c -o lib$name.so; done; {MUSL_GCC} chain.c -o chain"
    ));
    assert_eq!(scratch.trace(&["./chain"]).ending(), "exit 0");
    assert!(scratch.report().findings.is_empty() && scratch.events(&["-e", "unload"]).is_empty());
}

#[test]
fn a_closed_handle_is_only_a_warning() {
    let library = "#include <dlfcn.h>\nint main(void) { void *it = dlopen(\"./libopener.so\", RTLD_NOW); dlclose(it); return !dlsym(it, \"open_it\"); }";
    let scratch = app_with(library, &format!("{MUSL_GCC} library.c -o app"));
    assert_eq!(scratch.trace(&["./app"]).ending(), "exit 0");
    let finding = &scratch.report().findings[0];
    assert_eq!((finding.kind, finding.severity), (Kind::UseAfterDlclose, Severity::Warning));
}

#[test]
fn stacks_pass_through_a_libc_that_has_no_unwind_tables() {
    let scratch = built_by(&format!("{MUSL_GCC} -O2 -g"), &["fault_below_libc"]);
    assert_eq!(scratch.trace(&["./fault_below_libc"]).ending(), "SIGSEGV");
    let events = scratch.events(&["--stacks"]);
    let stack = only(&events, json!({"event": "signal", "signal": "SIGSEGV"}))["stack"].as_array().unwrap();
    let own = stack.iter().filter(|frame| frame["library"] == "fault_below_libc");
    let own: Vec<_> = own.map(|frame| text(frame, "function")).collect();
    assert_eq!(own, ["describe", "on_signal", "compare", "sort", "work"], "{stack:#?}");
    assert!(stack.iter().all(|frame| frame["guessed"] != true), "{stack:#?}");
}

#[test]
fn recording_can_stop_at_main() {
    let scratch = app_with("", "");
    finish(&mut scratch.traced(&["--until", "main"], &["./app", "libabsent.so"]));
    assert!(!scratch.events(&["-e", "init"]).is_empty() && scratch.events(&["-e", "dlopen"]).is_empty());
}
