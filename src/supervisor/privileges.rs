//! The kernel withholds a setuid program's privileges under an ordinary user's tracer.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::LazyLock;

use ldtrace_probes::layout::Reply;

use super::Supervisor;
use crate::inject::Writer;
use crate::memory::Memory;
use crate::procfs::{self, Status};
use crate::sys::process::has_capabilities;
use crate::sys::ptrace::Stopped;

pub const REASON: &str = "it is a privileged program, and would lose its privileges";

/// Root in a container usually lacks the capability too.
fn may_trace_privileged_programs() -> bool {
    const CAP_SYS_PTRACE: u32 = 19;
    static OWN: LazyLock<u64> = LazyLock::new(|| Status::of(std::process::id()).mask("CapEff"));
    *OWN >> CAP_SYS_PTRACE & 1 == 1
}

/// Whether the program would give this process something that it does not have, if it were not traced.
pub fn would_be_lost(program: &Path, process: &Status) -> bool {
    let changes_ids = |file: &std::fs::Metadata| {
        (file.mode() & libc::S_ISUID != 0 && Some(file.uid()) != process.number("Uid"))
            || (file.mode() & libc::S_ISGID != 0 && Some(file.gid()) != process.number("Gid"))
    };
    !may_trace_privileged_programs()
        && process.number("NoNewPrivs") != Some(1)
        && program
            .metadata()
            .is_ok_and(|file| file.is_file() && (changes_ids(&file) || has_capabilities(program)))
}

/// Most privileged programs are made to exec once more, untraced. That takes writing to their memory, which
/// the kernel refuses if the file cannot be read, and code for their machine.
pub fn must_start_untraced(program: &Path, process: &Status) -> bool {
    let mut magic = [0; 5];
    would_be_lost(program, process)
        && !(File::open(program).and_then(|file| file.read_exact_at(&mut magic, 0)).is_ok()
            && magic == *b"\x7fELF\x02")
}

impl Supervisor {
    pub(super) fn check_exec(&mut self, thread: &Stopped, writer: Writer, path: u64) -> Option<Reply> {
        let path = self.processes.get(&writer.pid)?.memory.as_deref()?.text(path);
        if must_start_untraced(&procfs::as_seen_by(writer.tid, path.as_path()), &Status::of(writer.tid)) {
            self.release(
                writer.pid,
                &format!("it was about to run {path}, a privileged program"),
                Some(thread),
            );
        }
        None
    }
}
