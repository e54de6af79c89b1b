//! Makes ldtrace stand in for the job's first process: signals pass to it, and its stops show.

use ldtrace_model::Pid;
use ldtrace_model::signal::Signal;
use nix::unistd::{getpgid, getpgrp};

use super::Supervisor;
use super::witness::Witness;
use crate::sys::ptrace::Stopped;
use crate::sys::signals::{self, SignalInfo};

pub struct Forwarder {
    job: Pid,
    witness: Witness,
    /// ldtrace has been sent a stop signal, and no SIGCONT since.
    was_told_to_stop: bool,
    /// The signal that last stopped the job, until ldtrace has stopped with it.
    job_stopped_by: Option<Signal>,
}

impl Forwarder {
    pub fn new(job: Pid, witness: Witness) -> Self {
        Self { job, witness, was_told_to_stop: false, job_stopped_by: None }
    }

    pub fn on_own_signal(&mut self, info: SignalInfo) {
        let is_about_a_tracee = info.signal.0 == libc::SIGCHLD && info.sender.is_none();
        if is_about_a_tracee
            || info.sender == Some(std::process::id())
            || info.sender == Some(self.witness.pid)
        {
            return;
        }
        if info.signal.stops_by_default() || info.signal.0 == libc::SIGCONT {
            self.was_told_to_stop = info.signal.stops_by_default();
        }
        let shares_our_group = || getpgid(Some(nix::unistd::Pid::from_raw(self.job as i32))) == Ok(getpgrp());
        if !(self.witness.also_got(info) && shares_our_group()) {
            signals::send(self.job, info.signal, info.value);
        }
    }
}

impl Supervisor {
    pub(super) fn on_group_stop(&mut self, thread: Stopped, pid: Pid, signal: Signal) {
        if pid == self.root {
            self.forwarder.job_stopped_by = Some(signal);
        }
        if self.is_being_released(pid) { self.resume(thread, None) } else { thread.listen() }
    }

    /// A shell waits for ldtrace to stop. But no tracee gets past a ptrace stop while it is stopped, so
    /// unless it was told to stop itself, it stops only once the whole job has.
    pub(super) fn mirror_job_control(&mut self) {
        let Some(signal) = self.forwarder.job_stopped_by else { return };
        let told = self.forwarder.was_told_to_stop;
        let mut relevant = self.threads.values().filter(|thread| !told || thread.pid == self.root).peekable();
        if relevant.peek().is_some() && relevant.all(|thread| thread.is_group_stopped) {
            self.drain_all();
            (self.forwarder.job_stopped_by, self.forwarder.was_told_to_stop) = (None, false);
            self.forwarder.witness.stop_ldtrace(signal);
        }
    }
}
