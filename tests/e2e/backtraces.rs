//! Stacks that are hard to unwind, and names in each language.

use ldtrace_model::report::{Frame, Report};

use crate::support::Scratch;

/// The last stack of the first finding.
pub fn fault_stack(report: &Report) -> Vec<Frame> {
    let finding = report.findings.first().unwrap_or_else(|| panic!("{report:#?}"));
    finding.evidence.iter().rfind(|step| !step.stack.is_empty()).unwrap().stack.clone()
}

pub fn functions(stack: &[Frame]) -> Vec<&str> {
    stack.iter().map(|frame| frame.function.as_deref().unwrap_or("?")).collect()
}

fn crash(scratch: &Scratch, build: &str) -> Vec<Frame> {
    scratch.sh(build);
    let outcome = scratch.trace(&["./app"]);
    assert_eq!(outcome.ending(), "SIGSEGV", "{outcome:#?}");
    fault_stack(&scratch.report())
}

/// Without frame pointers, so that only the unwind tables can lead to the caller.
fn crash_in_c(source: &str) -> Vec<Frame> {
    crash(Scratch::new().write("app.c", source), "gcc -g -fomit-frame-pointer app.c -o app")
}

#[test]
fn through_a_signal_handler_on_another_stack() {
    let stack = crash_in_c(
        "#include <signal.h>
         char spare[1 << 16];
         void handler(int signal) { *(volatile int *)0 = signal; }
         int main(void) {
             sigaltstack(&(stack_t){.ss_sp = spare, .ss_size = sizeof spare}, 0);
             sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, 0);
             raise(SIGUSR1);
         }",
    );
    assert_eq!(functions(&stack)[0], "handler");
    let arrival = stack.iter().position(|frame| frame.interrupted).unwrap();
    assert!(functions(&stack[arrival..]).windows(2).any(|pair| pair == ["raise", "main"]), "{stack:#?}");
    assert!(!stack.iter().any(|frame| frame.guessed), "{stack:#?}");
}

#[test]
fn from_a_call_through_a_null_pointer() {
    let stack =
        crash_in_c("void (*hook)(void);\nvoid notify(void) { hook(); }\nint main(void) { notify(); }");
    assert_eq!(functions(&stack)[..3], ["?", "notify", "main"]);
    assert_eq!((stack[0].address.0, stack[1].line), (0, Some(2)));
}

#[test]
fn from_a_return_into_an_unloaded_library() {
    let scratch = Scratch::new();
    scratch.write("plugin.c", "void run(void (*done)(void)) { volatile char frame[200] = {0}; done(); }");
    scratch.write(
        "app.c",
        r#"#include <dlfcn.h>
           void *plugin;
           void unload(void) { dlclose(plugin); }
           int main(void) {
               plugin = dlopen("./libplugin.so", RTLD_NOW);
               ((void (*)(void (*)(void)))dlsym(plugin, "run"))(unload);
           }"#,
    );
    let stack = crash(
        &scratch,
        "gcc -g -fomit-frame-pointer -shared -fPIC plugin.c -o libplugin.so; gcc -g app.c -o app -ldl",
    );
    assert_eq!(functions(&stack)[..2], ["run", "main"]);
    assert_eq!(
        (stack[0].title(), stack[0].source()),
        ("run (libplugin.so)".into(), Some("plugin.c:1".into()))
    );
    assert!(stack[0].unloaded && !stack[1].unloaded && !stack[1].guessed, "{stack:#?}");
}

#[test]
fn runaway_recursion_keeps_both_ends() {
    let stack = crash_in_c(
        "#include <sys/resource.h>
         int descend(int depth) { return descend(depth + 1) + 1; }
         int main(void) { setrlimit(RLIMIT_STACK, &(struct rlimit){1 << 20, 1 << 20}); return descend(0); }",
    );
    assert!(functions(&stack)[0] == "descend" && functions(&stack).contains(&"main"), "{stack:#?}");
    let omitted: u32 = stack.iter().filter_map(|frame| frame.omitted_before).sum();
    assert!(stack.len() <= 256 && omitted > 10_000, "{} frames and {omitted} omitted", stack.len());
}

#[test]
fn cpp_names_with_and_without_dwarf() {
    let scratch = Scratch::new();
    scratch.write(
        "app.cpp",
        "namespace mesh { template <class T> struct Grid { T *cells; void fill(T value) { *cells = value; } }; }
         int main() { mesh::Grid<double>{}.fill(1); }",
    );
    for build in ["g++ -g app.cpp -o app", "g++ app.cpp -o app"] {
        assert_eq!(functions(&crash(&scratch, build))[..2], ["mesh::Grid<double>::fill", "main"], "{build}");
    }
}

#[test]
fn rust_names_in_both_manglings() {
    let scratch = Scratch::new();
    scratch.write(
        "app.rs",
        "mod mesh { pub fn refine() { unsafe { *(8 as *mut u8) = 1 } } } fn main() { mesh::refine() }",
    );
    for build in ["rustc -g app.rs", "rustc -Csymbol-mangling-version=v0 app.rs"] {
        assert_eq!(functions(&crash(&scratch, build))[..2], ["app::mesh::refine", "app::main"], "{build}");
    }
}

#[test]
fn fortran_names() {
    let scratch = Scratch::new();
    scratch.write(
        "app.f90",
        "module mesh
           integer, pointer :: cell => null()
         contains
           subroutine refine()
             cell = 1
           end subroutine
         end module
         subroutine step()
           use mesh
           call refine()
         end subroutine
         program solver
           call step()
         end program",
    );
    let stack = crash(&scratch, "gfortran -g app.f90 -o app");
    assert_eq!(functions(&stack)[..2], ["mesh::refine", "step"]);
    assert_eq!(stack[0].source().as_deref(), Some("app.f90:5"));
}
