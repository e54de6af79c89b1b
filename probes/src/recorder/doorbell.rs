//! Asks the supervisor for a ptrace stop.
//!
//! A breakpoint would kill the job once the supervisor is gone, and resets the job's own SIGTRAP handler
//! if that signal is blocked. A signal that is ignored by default stops a traced thread and does nothing
//! to an untraced one.

pub mod hazards;

use super::{arch, kernel, switch_off};
use crate::layout::{Reply, Request};

const SIGURG: usize = 23;
const SIGWINCH: usize = 28;

const fn bit(signal: usize) -> u64 {
    1 << (signal - 1)
}

/// Returns whether the supervisor answered. If not, it is gone, and the recorder has switched itself off.
pub fn ring(mut request: Request, mut argument: u64) -> bool {
    loop {
        match ring_once(request, argument) {
            Reply::NOBODY => {
                switch_off();
                return false;
            }
            Reply::DONE => return true,
            Reply(near) => (request, argument) = (Request::StubsMapped, kernel::map_stub_area(near)),
        }
    }
}

fn ring_once(request: Request, argument: u64) -> Reply {
    let job_uses_sigurg = kernel::has_handler(SIGURG) || kernel::pending_signals() & bit(SIGURG) != 0;
    let signal = if job_uses_sigurg { SIGWINCH } else { SIGURG };
    // No handler of the job may run while the mask is not the job's own.
    let job_mask = kernel::swap_signal_mask(!bit(signal));
    let reply =
        arch::ldtrace_ring_bell(kernel::pid(), kernel::tid() as usize, signal, request as u64, argument);
    kernel::swap_signal_mask(job_mask);
    Reply(reply)
}
