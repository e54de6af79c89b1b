//! Finds the fault under the frames of whatever reported it.

use super::facts::{Crash, Printer};
use super::frame::Frame;

/// The code through which a signal handler returns.
pub const SIGNAL_RETURN: &str = "__restore_rt";
/// A handler is no deeper than this when it takes its backtrace.
const MAX_HANDLER_FRAMES: usize = 8;
/// UCX's handler has two static functions under `ucs_handle_error`.
const UCX_HANDLER_FRAMES: usize = 3;

fn is_crash_handler(frame: &Frame) -> bool {
    pattern!(concat!(
        r"^(?:(?:ucs|mxm)_(?:handle_error|error_signal_handler|debug_handle_error|debug_print_backtrace|fatal_error|error_freeze)",
        r"|show_stackframe|opal_backtrace_|faulthandler_fatal_error|_Py_DumpStack|error_sighandler|print_backtrace",
        r"|for__signal_handl|_gfortrani?_backtrace_handler|PetscSignalHandler|\S*FailureSignalHandler)"
    ))
    .is_match(frame.name())
}

/// Whether a thread with this frame has crashed.
pub fn shows_failure(frame: &Frame) -> bool {
    is_crash_handler(frame)
        || frame.name() == SIGNAL_RETURN
        || frame.is_glibc() && frame.plain_name() == "abort"
}

/// Printers without libc's symbols name the signal return after a neighbour, or not at all. It is aligned
/// as a function is, which a return address seldom is.
fn could_be_signal_return(frame: &Frame, printer: Printer) -> bool {
    let names = pattern!(r"restore_rt|sigreturn|sigtramp|sigaction|^killpg$|funlockfile$|^_L_unlock_");
    // gfortran prints the byte before each return address.
    let address = frame
        .address
        .or(frame.offset)
        .map(|address| address.wrapping_add((printer == Printer::Gfortran).into()));
    let is_unnamed = frame.function.is_none() && (frame.is_glibc() || frame.path.is_none());
    names.is_match(frame.name())
        || frame.library().is_some_and(|name| name.starts_with("linux-vdso")) && frame.function.is_none()
        || is_unnamed && address.is_some_and(|address| address % 16 == 0)
}

pub fn strip(crash: &mut Crash) {
    let frames = &mut crash.frames;
    let is_whole = frames.first().is_some_and(|first| first.omitted_before == 0);
    let own =
        if crash.printer == Printer::Gdb || !is_whole { 0 } else { printers_frames(frames, crash.printer) };
    let signal_return = own
        .checked_sub(1)
        .map(|last| &frames[last])
        .filter(|frame| could_be_signal_return(frame, crash.printer));
    let signal_return = signal_return.and_then(|frame| frame.address);
    frames.drain(..own);

    // A handler that raises the signal again leaves the fault further down.
    let returns = |frame: &Frame| {
        frame.name() == SIGNAL_RETURN || frame.address.is_some() && frame.address == signal_return
    };
    let mut searched = 0;
    while let Some(position) = frames[searched..].iter().position(returns).map(|found| searched + found) {
        let handler = &frames[..position];
        let raises = handler.iter().any(|frame| ["raise", "gsignal", "kill"].contains(&frame.plain_name()));
        let aborts = handler.iter().any(|frame| frame.plain_name() == "abort");
        if handler.iter().any(is_crash_handler) || raises && !aborts {
            frames.drain(..=position);
            searched = 0;
        } else {
            frames.remove(position);
            frames.iter_mut().skip(position).take(1).for_each(|frame| frame.interrupted = true);
            searched = position;
        }
    }
}

/// How many frames at the top are the printer's own, with the signal return.
fn printers_frames(frames: &[Frame], printer: Printer) -> usize {
    let top = &frames[..frames.len().min(MAX_HANDLER_FRAMES)];
    let named = top.iter().rposition(is_crash_handler).map_or(0, |last| last + 1);
    let is_ucx = |frame: &&Frame| {
        frame.library().is_some_and(|name| name.starts_with("libucs."))
            && (frame.function.is_none() || is_crash_handler(frame))
    };
    let known = named.max(top.iter().take(UCX_HANDLER_FRAMES).take_while(is_ucx).count());
    // Where the handler is known, the signal return comes at once or was left out.
    let reach = if known > 0 || printer == Printer::OpenMpi { 1 } else { MAX_HANDLER_FRAMES };
    let is_return = |frame: &Frame| {
        could_be_signal_return(frame, printer)
            || printer == Printer::OpenMpi
                && frame.function.is_none()
                && (frame.is_glibc() || frame.is_nowhere())
    };
    top[known..].iter().take(reach).position(is_return).map_or(known, |position| known + position + 1)
}
