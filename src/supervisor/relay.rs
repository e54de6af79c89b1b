//! Runs a whole `ldtrace run` in a child and stands in for it, so that each of several runs starts afresh.

use std::io;
use std::time::Duration;

use ldtrace_model::event::Ending;
use ldtrace_model::signal::Signal;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use super::forward::Forwarder;
use super::witness::Witness;
use crate::sys::process;
use crate::sys::signals::{self, Inherited};

const POLL: Duration = Duration::from_millis(100);
const REQUESTS_TO_END: [i32; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];

pub struct Relay {
    original_signals: Inherited,
    /// The job may have handled the signal and exited with 0.
    pub was_told_to_end: bool,
}

impl Relay {
    /// ldtrace must have only one thread.
    pub fn take_over() -> Self {
        Self { original_signals: signals::take_over(), was_told_to_end: false }
    }

    pub fn run(&mut self, body: impl FnOnce() -> u8) -> io::Result<Ending> {
        let child = process::fork(|| {
            self.original_signals.restore();
            body().into()
        })?;
        let mut forwarder = Forwarder::new(child, Witness::start(child)?);
        let is_child = |pid: Pid| pid.as_raw() as u32 == child;
        loop {
            // This also reaps the witness of the run before.
            match waitpid(None, Some(WaitPidFlag::WNOHANG | WaitPidFlag::WUNTRACED))? {
                WaitStatus::Exited(pid, status) if is_child(pid) => return Ok(Ending::Status(status as u8)),
                WaitStatus::Signaled(pid, signal, _) if is_child(pid) => {
                    return Ok(Ending::Signal(Signal(signal as i32)));
                }
                WaitStatus::Stopped(pid, signal) if is_child(pid) => {
                    signals::take_default_action(Signal(signal as i32))
                }
                WaitStatus::StillAlive => {
                    if let Some(info) = signals::wait_for_any(POLL) {
                        self.was_told_to_end |= REQUESTS_TO_END.contains(&info.signal.0);
                        forwarder.on_own_signal(info);
                    }
                }
                _ => {}
            }
        }
    }
}
