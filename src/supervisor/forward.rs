//! Makes ldtrace stand in for the job's first process: signals pass to it, and its stops show.

use std::time::{Duration, Instant};

use ldtrace_model::Pid;
use ldtrace_model::signal::Signal;
use nix::unistd::{getpgid, getpgrp, getppid};

use super::Supervisor;
use super::witness::Witness;
use crate::sys::ptrace::Stopped;
use crate::sys::signals::{self, SignalInfo, SignalSet};

/// How long the job's other processes get to handle a stop signal, which they cannot once ldtrace has stopped.
const TIME_TO_SETTLE: Duration = Duration::from_millis(250);

pub struct Forwarder {
    job: Pid,
    witness: Witness,
    /// ldtrace has been sent a stop signal, and no SIGCONT since.
    was_told_to_stop: bool,
    /// The signal that last stopped the job and when, until ldtrace has stopped with it.
    job_stopped_by: Option<(Signal, Instant)>,
}

impl Forwarder {
    pub fn new(job: Pid, witness: Witness) -> Self {
        Self { job, witness, was_told_to_stop: false, job_stopped_by: None }
    }

    pub fn on_job_stop(&mut self, signal: Signal) {
        self.job_stopped_by = Some((signal, Instant::now()));
    }

    pub fn on_own_signal(&mut self, info: SignalInfo) {
        // The job has children and a limit on processor time of its own.
        let is_about_ldtrace =
            [libc::SIGCHLD, libc::SIGXCPU].contains(&info.signal.0) && info.sender.is_none();
        if is_about_ldtrace
            || info.sender == Some(std::process::id())
            || info.sender == Some(self.witness.pid)
        {
            return;
        }
        let was_for_the_group = self.witness.also_got(info);
        // A server tells its parent that it is ready in this way.
        if info.sender == Some(self.job) && !was_for_the_group {
            return signals::send(getppid().as_raw() as Pid, info.signal, info.value);
        }
        if info.signal.stops_by_default() || info.signal.0 == libc::SIGCONT {
            self.was_told_to_stop = info.signal.stops_by_default();
        }
        let shares_our_group = || getpgid(Some(nix::unistd::Pid::from_raw(self.job as i32))) == Ok(getpgrp());
        if !(was_for_the_group && shares_our_group()) {
            signals::send(self.job, info.signal, info.value);
        }
    }
}

impl Supervisor {
    pub(super) fn on_group_stop(&mut self, thread: Stopped, pid: Pid, signal: Signal) {
        if pid == self.root {
            self.forwarder.on_job_stop(signal);
        }
        if self.is_being_released(pid) { self.resume(thread, None) } else { thread.listen() }
    }

    /// A shell waits for ldtrace to stop. But no tracee gets past a ptrace stop while it is stopped, so
    /// unless it was told to stop itself, it stops only once the whole job has.
    pub(super) fn mirror_job_control(&mut self) {
        let Some((signal, since)) = self.forwarder.job_stopped_by else { return };
        let is_overdue = self.forwarder.was_told_to_stop && since.elapsed() > TIME_TO_SETTLE;
        if self
            .threads
            .values()
            .all(|thread| thread.is_group_stopped || (is_overdue && thread.pid != self.root))
        {
            self.drain_all();
            // ldtrace may have been stopped and continued before it heard of the job's stop, and stopping
            // again would discard that SIGCONT.
            if let Some(info) = signals::wait_for(SignalSet::of(Signal(libc::SIGCONT)), Duration::ZERO) {
                return self.forwarder.on_own_signal(info);
            }
            (self.forwarder.job_stopped_by, self.forwarder.was_told_to_stop) = (None, false);
            self.forwarder.witness.stop_ldtrace(signal);
        }
    }
}
