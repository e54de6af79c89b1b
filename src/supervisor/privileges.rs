//! The kernel withholds a setuid program's privileges under an ordinary user's tracer.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::LazyLock;

use crate::procfs::Status;
use crate::sys::process::has_capabilities;

pub const REASON: &str = "it is a privileged program, and would lose its privileges";

/// Root in a container usually lacks the capability too.
fn may_trace_privileged_programs() -> bool {
    const CAP_SYS_PTRACE: u32 = 19;
    static OWN: LazyLock<u64> = LazyLock::new(|| Status::of(std::process::id()).mask("CapEff"));
    *OWN >> CAP_SYS_PTRACE & 1 == 1
}

/// Whether the program would give this process something that it does not have, if it were not traced.
pub fn would_be_lost(program: &Path, process: &Status) -> bool {
    let changes_ids = |file: std::fs::Metadata| {
        (file.mode() & libc::S_ISUID != 0 && Some(file.uid()) != process.number("Uid"))
            || (file.mode() & libc::S_ISGID != 0 && Some(file.gid()) != process.number("Gid"))
    };
    !may_trace_privileged_programs()
        && process.number("NoNewPrivs") != Some(1)
        && (program.metadata().is_ok_and(changes_ids) || has_capabilities(program))
}
