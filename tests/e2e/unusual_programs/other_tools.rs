//! Jobs that bring their own ways into the loader, or their own tracer.

use super::{assert_admits, assert_saw_everything, assert_unchanged, assert_unchanged_under, loads_of};
use crate::running::built;
use crate::support::{LDTRACE, Scratch};

const OPEN_LIBM: [&str; 2] = ["./open_each", "libm.so.6"];

#[test]
fn a_preloaded_wrapper_and_an_auditor_see_what_they_see_untraced() {
    let scratch = Scratch::with(&["tests/programs/open_each.c", "tests/programs/audit_loads.c"]);
    let wrapper = "void *dlopen(const char *name, int flags) { dprintf(1, \"wrapped: %s\\n\", name);
        return ((void *(*)(const char *, int))dlsym(RTLD_NEXT, \"dlopen\"))(name, flags); }";
    scratch.write("wrap.c", format!("#include <dlfcn.h>\n#include <stdio.h>\n{wrapper}"));
    scratch.sh("gcc open_each.c -o open_each; gcc -D_GNU_SOURCE -shared -fPIC wrap.c -o libwrap.so");
    scratch.sh("gcc -shared -fPIC audit_loads.c -o libaudit.so");
    for (variables, sign) in [
        (&["LD_PRELOAD=./libwrap.so"][..], "wrapped: libm"),
        (&["LD_AUDIT=./libaudit.so"], "audit: dlclose"),
        (&["LD_PRELOAD=./libwrap.so", "LD_AUDIT=./libaudit.so"], "audit: ./libwrap.so"),
    ] {
        let outcome = assert_unchanged(&scratch, &[&["env"], variables, &OPEN_LIBM].concat());
        assert!(outcome.stdout.contains(sign), "{outcome:#?}");
        assert_eq!((loads_of(&scratch, "libm.so"), scratch.events(&["-e", "dlopen"]).len()), (1, 1));
        assert_saw_everything(&scratch);
    }
}

#[test]
fn a_preload_that_ldtrace_inherits_is_passed_on() {
    let scratch = built(&["open_each"]);
    assert_unchanged_under(&scratch, &["env", "LD_PRELOAD=libresolv.so.2"], &OPEN_LIBM);
    assert_eq!(loads_of(&scratch, "libresolv.so"), 1);
}

#[test]
fn a_program_that_is_started_by_its_loader_is_recorded() {
    let scratch = built(&["open_each"]);
    let loader = scratch.sh(r"readelf -l open_each | sed -n 's/.*interpreter: \(.*\)]/\1/p'");
    assert_eq!(assert_unchanged(&scratch, &[&[loader.trim()][..], &OPEN_LIBM].concat()).ending(), "exit 0");
    let calls = scratch.events(&["-e", "dlopen", "--stacks"]);
    assert_eq!(calls[0]["stack"][1]["function"], "main", "{calls:?}");
    assert_saw_everything(&scratch);
}

#[test]
fn the_jobs_own_tracer_sees_nothing_of_the_recorder() {
    let scratch = built(&["trace_own_child"]);
    assert_eq!(assert_unchanged(&scratch, &["./trace_own_child"]).ending(), "exit 3");
    assert_admits(&scratch, "its own tracer");
}

#[test]
fn ldtrace_runs_inside_ldtrace() {
    let scratch = built(&["open_each"]);
    let inner = [&[LDTRACE, "run", "-o", "inner.ldtrace"][..], &OPEN_LIBM].concat();
    assert_eq!(assert_unchanged(&scratch, &inner).ending(), "exit 0");
    assert_admits(&scratch, "its own tracer");
    let calls = scratch.ldtrace(&["events", "-e", "dlopen", "inner.ldtrace"]).stdout;
    assert_eq!(calls.matches("libm.so.6").count(), 1, "{calls}");
}
