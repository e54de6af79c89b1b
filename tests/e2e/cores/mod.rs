//! `ldtrace core`, on cores that the kernel, gdb and qemu really wrote.

mod bad_files;
mod containers;
mod debuginfod;
mod finding_files;
mod inference;
mod jobs;
mod machines;
mod samples;
mod traces;

use ldtrace_model::cores::CoreReport;
use ldtrace_model::report::Frame;

use crate::support::{Scratch, finish};

const FAULT_SOURCES: [&str; 2] = ["tests/programs/threaded_fault.c", "tests/programs/faulty_hooks.c"];
const NULL_STORE: &str = "SIGSEGV: NULL+0x18 write in store_cell (app)";
const NULL_STORE_STACK: [&str; 3] = ["store_cell", "run_step", "main"];

/// With `app` and `libplugin.so`.
fn built_by(compiler: &str) -> Scratch {
    let scratch = Scratch::with(&FAULT_SOURCES);
    scratch.sh(&format!(
        "{compiler} -g -O2 threaded_fault.c -o app; {compiler} -g -O2 -shared -fPIC faulty_hooks.c -o libplugin.so"
    ));
    scratch
}

/// With the `core` of `app store`.
fn crashed() -> Scratch {
    let scratch = built_by("gcc");
    scratch.dump("./app store");
    scratch
}

/// The functions that a folded report shows, outside libc.
fn own_functions(stack: &[Frame]) -> Vec<&str> {
    let own = stack.iter().filter(|frame| !frame.plumbing && frame.library.as_deref() != Some("libc.so.6"));
    own.map(|frame| frame.function.as_deref().unwrap_or("?")).collect()
}

fn summary(cores: &CoreReport) -> &str {
    &cores.report.findings.first().unwrap_or_else(|| panic!("{cores:#?}")).summary
}

fn fault_stack(cores: &CoreReport) -> &[Frame] {
    &cores.report.findings[0].evidence.iter().find(|step| step.label == "fault").unwrap().stack
}

impl Scratch {
    /// Runs a shell command that crashes, and leaves what it dumped as `core`.
    pub fn dump(&self, command: &str) {
        // qemu writes the program's core, and then the kernel writes qemu's.
        let script = format!(
            "rm -f core core.[0-9]*; ulimit -c unlimited; {command}
            for dumped in core.[0-9]* qemu_*.core; do [ ! -e \"$dumped\" ] || mv \"$dumped\" core; done"
        );
        let outcome = finish(&mut self.command(&["sh", "-c", &script]));
        assert!(self.file("core").exists(), "no core; kernel.core_pattern must be `core`: {outcome:#?}");
    }

    fn core_text(&self, arguments: &[&str]) -> String {
        let outcome = self.ldtrace(&[&["core"], arguments].concat());
        assert!(outcome.status.success(), "{outcome:#?}");
        outcome.stdout
    }

    fn core(&self, arguments: &[&str]) -> CoreReport {
        serde_json::from_str(&self.core_text(&[&["--json"], arguments].concat())).unwrap()
    }

    /// What `core` says of input that it cannot use.
    fn core_refusal(&self, arguments: &[&str]) -> String {
        let outcome = self.ldtrace(&[&["core"], arguments].concat());
        assert_eq!((&*outcome.ending(), &*outcome.stdout), ("exit 2", ""), "{outcome:#?}");
        outcome.stderr
    }
}
