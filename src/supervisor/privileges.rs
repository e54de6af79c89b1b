//! The kernel withholds a setuid program's privileges under an ordinary user's tracer.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use ldtrace_model::{Text, Tid};
use ldtrace_probes::layout::Reply;
use nix::unistd::geteuid;

use super::Supervisor;
use crate::inject::Writer;
use crate::memory::{LiveMemory, Memory, read_value};
use crate::procfs::{self, Status};
use crate::sys::process::attribute;
use crate::sys::ptrace::Stopped;

pub const REASON: &str = "it is a privileged program, and would lose its privileges";

/// Root in a container usually lacks the capability too.
fn may_trace_privileged_programs() -> bool {
    const CAP_SYS_PTRACE: u32 = 19;
    Status::at_start().mask("CapEff") >> CAP_SYS_PTRACE & 1 == 1
}

/// Whether the program would give this process something that it does not have, if it were not traced.
pub fn would_be_lost(program: &Path, process: &Status) -> bool {
    let changes_ids = |file: &std::fs::Metadata| {
        (file.mode() & libc::S_ISUID != 0 && Some(file.uid()) != process.number("Uid"))
            || (file.mode() & libc::S_ISGID != 0 && Some(file.gid()) != process.number("Gid"))
    };
    let has_capabilities = || !attribute(program, c"security.capability").is_empty();
    is_at_risk(process)
        && program.metadata().is_ok_and(|file| file.is_file() && (changes_ids(&file) || has_capabilities()))
}

/// Most privileged programs are made to exec once more, untraced. That takes writing to their memory, which
/// the kernel refuses if the file cannot be read, and code for their machine.
pub fn must_start_untraced(program: &Path, process: &Status) -> bool {
    let mut magic = [0; 5];
    would_be_lost(program, process)
        && !(File::open(program).and_then(|file| file.read_exact_at(&mut magic, 0)).is_ok()
            && magic == *b"\x7fELF\x02")
}

/// ldtrace cannot look into another user's process, so it would not notice a privileged program there.
pub fn is_out_of_sight(process: &Status) -> bool {
    is_at_risk(process) && process.number("Uid").is_some_and(|user| user != geteuid().as_raw())
}

fn is_at_risk(process: &Status) -> bool {
    !may_trace_privileged_programs() && process.number("NoNewPrivs") != Some(1)
}

impl Supervisor {
    pub(super) fn check_exec(&mut self, thread: &Stopped, writer: Writer, place: u64) -> Option<Reply> {
        let status = Status::of(writer.tid);
        let memory = self.processes.get(&writer.pid)?.memory.as_deref();
        let program = memory.and_then(|memory| program_at(writer.tid, memory, place));
        // The recorder has seen its mode. Of a process that is not dumpable, ldtrace can learn no more.
        let reason = match program.filter(|(_, route)| route.exists()) {
            Some((name, route)) => must_start_untraced(&route, &status)
                .then(|| format!("it was about to run {name}, a privileged program")),
            None => {
                is_at_risk(&status).then(|| "it was about to run what may be a privileged program".into())
            }
        };
        self.release(writer.pid, &reason?, Some(thread));
        None
    }
}

/// Its name, and the path by which ldtrace reaches it.
fn program_at(tid: Tid, memory: &LiveMemory, place: u64) -> Option<(Text, PathBuf)> {
    let [folder, name]: [u64; 2] = read_value(memory, place)?;
    let (name, descriptor) = (memory.text(name), format!("fd/{}", folder as i32));
    Some(if name.is_empty() {
        (procfs::link(tid, &descriptor).as_path().into(), procfs::path(tid, &descriptor))
    } else if folder as i32 == libc::AT_FDCWD || name.as_path().is_absolute() {
        (name.clone(), procfs::as_seen_by(tid, name.as_path()))
    } else {
        (name.clone(), procfs::path(tid, &descriptor).join(name.as_path()))
    })
}
