//! The kernel discards an ignored signal, except for a traced thread, which it wakes for the tracer's sake.
//! That cuts short a system call, in a way that the job never sees untraced.

use std::os::unix::fs::FileTypeExt;

use ldtrace_model::Tid;
use ldtrace_model::signal::Signal;

use crate::arch::{ThreadRegisters, Transfer};
use crate::inject::{Installation, RecorderImage};
use crate::procfs::{self, Status};
use crate::sys::process;
use crate::sys::ptrace::Stopped;

pub(super) fn restart_interrupted_call(thread: &Stopped) {
    if let Some(mut registers) = thread.registers().filter(ThreadRegisters::has_interrupted_syscall) {
        registers.restart_syscall();
        thread.set_registers(&registers);
    }
}

/// A call that failed with EINTR is made again. The recorder finishes one that moved part of its bytes.
pub(super) fn hide_interruption(
    thread: &Stopped,
    signal: Signal,
    mut registers: ThreadRegisters,
    recorder: Option<&Installation>,
) {
    let is_cut_short = || registers.partial_transfer().is_some_and(|it| would_have_gone_on(thread.tid(), it));
    let finisher =
        recorder.filter(|_| is_cut_short()).and_then(|it| Some((it, RecorderImage::get().finish_transfer?)));
    // After a stop and a SIGCONT such calls fail untraced too.
    if !(registers.has_interrupted_syscall() || finisher.is_some()) || signal.0 == libc::SIGCONT {
        return;
    }
    let status = Status::of(thread.tid());
    let has_handler = status.signals("SigCgt").contains(signal);
    // The first process of a pid namespace gets only the signals that it handles.
    let has_no_effect = signal.is_ignored_by_default() || status.number("NStgid") == Some(1);
    if !(status.signals("SigIgn").contains(signal) || (has_no_effect && !has_handler)) {
        return;
    }
    match finisher {
        Some(_) if status.is_handler_due() => return,
        Some((recorder, code)) => registers.finish_transfer(code.map(|offset| recorder.base + offset)),
        None => registers.restart_syscall(),
    }
    thread.set_registers(&registers);
}

/// Elsewhere a short count may be the call's own result, and going on could merge messages or raise SIGPIPE.
fn would_have_gone_on(tid: Tid, transfer: Transfer) -> bool {
    let file = |descriptor| procfs::path(tid, &format!("fd/{descriptor}"));
    match transfer {
        Transfer::Write { descriptor } => {
            file(descriptor).metadata().is_ok_and(|it| it.file_type().is_fifo())
        }
        Transfer::ReceiveAll { descriptor } => {
            let protocol = process::attribute(&file(descriptor), c"system.sockprotoname");
            [&b"TCP"[..], b"UNIX-STREAM"].iter().any(|stream| protocol.starts_with(stream))
        }
    }
}
