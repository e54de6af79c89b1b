//! Lets go of a process that would behave differently under a tracer.

use std::time::Instant;

use ldtrace_model::Pid;
use ldtrace_model::event::Gap;
use ldtrace_model::signal::Signal;

use super::timeout::{POLL, TIME_TO_STOP};
use super::{Content, Supervisor};
use crate::inject::{Ring, Writer};
use crate::procfs::Status;
use crate::sys::ptrace::{self, Stopped};
use crate::sys::signals::{self, SignalSet};

pub(super) const OWN_TRACER: &str = "the job has its own tracer for it";

impl Supervisor {
    /// Each thread is detached at its next stop. `stopped` is one that is in a stop already.
    pub(super) fn release(&mut self, pid: Pid, reason: &str, stopped: Option<&Stopped>) {
        let Some(process) = self.processes.get_mut(&pid).filter(|process| !process.is_being_released) else {
            return;
        };
        process.is_being_released = true;
        // Its next tracer would see the doorbell, and a handler of its own might.
        if let (Some(installation), Some(memory), None) =
            (&process.installation, &process.memory, process.vfork_parent)
        {
            Ring::disconnect(installation.base, memory);
        }
        if self.root_ending.is_none() {
            self.report(Writer { pid, tid: pid }, Content::Gap(Gap::Released { reason: reason.to_owned() }));
        }
        let others = self.threads_of(pid).into_iter().filter(|&tid| Some(tid) != stopped.map(Stopped::tid));
        others.for_each(ptrace::interrupt);
        self.forget_if_unstoppable(pid);
    }

    /// The end of the tracer would detach them too, but one that is halfway through an exec would be left
    /// without its privileges. A sleeping process is not woken.
    pub(super) fn release_busy_processes(&mut self) {
        let busy = self.threads.iter().filter(|&(&tid, _)| !Status::of(tid).is_asleep());
        for pid in busy.map(|(_, thread)| thread.pid).collect::<Vec<_>>() {
            self.release(pid, "the job had ended", None);
        }
        let start = Instant::now();
        while start.elapsed() < TIME_TO_STOP && self.processes.values().any(|it| it.is_being_released) {
            match ptrace::next_change() {
                Some(change) => self.on_change(change),
                None => {
                    signals::wait_for(SignalSet::of(Signal(libc::SIGCHLD)), POLL);
                    self.forget_unstoppable_threads();
                }
            }
        }
    }

    pub(super) fn forget_unstoppable_threads(&mut self) {
        let released = self.processes.iter().filter(|(_, process)| process.is_being_released);
        for pid in released.map(|(&pid, _)| pid).collect::<Vec<_>>() {
            self.forget_if_unstoppable(pid);
        }
    }

    /// A first thread that has exited never stops again, and it vanishes unreported if a detached thread execs.
    fn forget_if_unstoppable(&mut self, pid: Pid) {
        let first = Status::of(pid);
        if first.has_ended() || first.number("TracerPid") == Some(0) {
            self.remove_thread(pid, true);
            self.finish_release(pid);
        }
    }

    pub(super) fn is_being_released(&self, pid: Pid) -> bool {
        self.processes.get(&pid).is_some_and(|process| process.is_being_released)
    }

    pub(super) fn resume(&mut self, thread: Stopped, deliver: Option<Signal>) {
        let tid = thread.tid();
        match self.threads.get(&tid).map(|known| known.pid).filter(|&pid| self.is_being_released(pid)) {
            Some(pid) => {
                thread.detach(deliver);
                self.remove_thread(tid, false);
                self.finish_release(pid);
            }
            None => thread.resume(deliver),
        }
    }

    pub(super) fn finish_release(&mut self, pid: Pid) {
        if self.is_being_released(pid) && self.threads_of(pid).is_empty() {
            self.processes.remove(&pid);
        }
        let processes = &self.processes;
        let ready: Vec<_> =
            self.waiting_tracers.extract_if(.., |(_, target)| !processes.contains_key(target)).collect();
        for (tracer, _) in ready {
            self.resume(tracer, None);
        }
    }
}
