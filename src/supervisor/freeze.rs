//! Holds still a running job that ldtrace did not start, and lets it go on as it was.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::sync::mpsc;
use std::time::Instant;

use ldtrace_model::signal::Signal;
use ldtrace_model::{Pid, Tid};
use nix::errno::Errno;

use super::interruptions::{hide_interruption, restart_interrupted_call};
use super::launch::refusal_cause;
use super::tasks::own_tid;
use super::timeout::{POLL, TIME_TO_STOP};
use crate::arch::ThreadRegisters;
use crate::procfs::{self, Status};
use crate::sys::ptrace::{self, Change, Stop, Stopped};
use crate::sys::signals::{self, SignalSet};

#[derive(Default)]
pub struct FrozenJob {
    /// Parents come before their children.
    pub processes: Vec<FrozenProcess>,
    /// A sentence for each process that could not be looked at, or not all of it.
    pub not_seen: Vec<String>,
}

pub struct FrozenProcess {
    pub pid: Pid,
    pub parent: Pid,
    /// Never empty.
    pub threads: Vec<FrozenThread>,
    /// The threads that did not stop, by the ids that they know themselves by.
    pub unstopped: Vec<Tid>,
}

pub struct FrozenThread {
    pub tid: Tid,
    /// The id that it has in its own pid namespace, and leaves in the locks that it holds.
    pub own_tid: Tid,
    pub registers: ThreadRegisters,
}

/// These processes and their descendants stay stopped for as long as `inspect` takes.
pub fn while_frozen<T>(roots: &[Pid], inspect: impl FnOnce(FrozenJob) -> T) -> T {
    // Ctrl-Z would otherwise keep the job stopped along with ldtrace.
    let mask = signals::set_mask(SignalSet::of(Signal(libc::SIGTSTP)));
    let result = std::thread::scope(|scope| {
        let (send_job, job) = mpsc::channel();
        let (_until_dropped, done) = mpsc::channel::<()>();
        // Only the end of its tracer lets go of a thread that never stopped.
        scope.spawn(move || {
            let mut freezer = Freezer::default();
            let family = freezer.stop_family(roots);
            _ = send_job.send(freezer.describe(roots, &family));
            _ = done.recv();
            freezer.stopped.into_values().for_each(|thread| thread.detach(None));
        });
        inspect(job.recv().unwrap_or_default())
    });
    signals::set_mask(mask);
    result
}

#[derive(Default)]
struct Freezer {
    /// With the process of each.
    seized: BTreeMap<Tid, Pid>,
    stopped: BTreeMap<Tid, Stopped>,
    refused: BTreeMap<Pid, Errno>,
}

impl Freezer {
    /// A thread may start another until it has stopped, so this looks again until it finds none.
    fn stop_family(&mut self, roots: &[Pid]) -> Vec<(Pid, Pid)> {
        const MAX_ROUNDS: usize = 16;
        let mut family = Vec::new();
        for _ in 0..MAX_ROUNDS {
            family = procfs::family(roots);
            let new: Vec<_> = family.iter().flat_map(|&(pid, _)| self.seize(pid)).collect();
            if new.is_empty() {
                break;
            }
            self.wait_for(&new);
        }
        family
    }

    /// Returns the threads that are new.
    fn seize(&mut self, pid: Pid) -> Vec<Tid> {
        let mut new = procfs::threads(pid);
        new.retain(|tid| !self.seized.contains_key(tid));
        new.retain(|&tid| match ptrace::seize_alone(tid) {
            Ok(()) => {
                ptrace::interrupt(tid);
                self.seized.insert(tid, pid);
                true
            }
            Err(errno) => {
                self.refused.extend((!Status::of(tid).has_ended()).then_some((pid, errno)));
                false
            }
        });
        new
    }

    fn wait_for(&mut self, threads: &[Tid]) {
        let start = Instant::now();
        loop {
            std::iter::from_fn(ptrace::next_change).take(self.seized.len()).for_each(|it| self.on_change(it));
            let is_awaited = |tid| self.seized.contains_key(tid) && !self.stopped.contains_key(tid);
            if start.elapsed() > TIME_TO_STOP || !threads.iter().any(is_awaited) {
                return;
            }
            std::thread::sleep(POLL);
        }
    }

    /// Leaves nothing to be put right later, so that the job is unharmed even if ldtrace is killed.
    fn on_change(&mut self, change: Change) {
        match change {
            Change::Ended(tid, _) => {
                self.seized.remove(&tid);
                self.stopped.remove(&tid);
            }
            Change::Stopped(thread, Stop::SignalDelivery(signal)) => {
                thread.registers().into_iter().for_each(|it| hide_interruption(&thread, signal, it, None));
                ptrace::interrupt(thread.tid());
                thread.resume(Some(signal));
            }
            Change::Stopped(thread, stop) => {
                // After a stop and a SIGCONT, system calls fail untraced too.
                if !matches!(stop, Stop::Group(_)) {
                    restart_interrupted_call(&thread);
                }
                self.stopped.insert(thread.tid(), thread);
            }
        }
    }

    fn describe(&self, roots: &[Pid], family: &[(Pid, Pid)]) -> FrozenJob {
        let mut job = FrozenJob::default();
        let missing = roots.iter().filter(|&&root| procfs::threads(root).into_iter().all(has_ended));
        job.not_seen.extend(missing.map(|pid| format!("there is no process {pid} on this machine")));
        for &(pid, parent) in family {
            let mut process = FrozenProcess { pid, parent, threads: Vec::new(), unstopped: Vec::new() };
            for tid in procfs::threads(pid).into_iter().filter(|&tid| !has_ended(tid)) {
                let own_tid = own_tid(tid);
                match self.stopped.get(&tid).and_then(Stopped::registers) {
                    Some(registers) => process.threads.push(FrozenThread { tid, own_tid, registers }),
                    None => process.unstopped.push(own_tid),
                }
            }
            let is_native = process.threads.iter().all(|thread| thread.registers.is_native());
            let trouble = match (self.refused.get(&pid), process.unstopped.len()) {
                (Some(errno), _) => Some(format!("refused ptrace ({}): {}", errno.desc(), why_refused(pid))),
                _ if !is_native => Some("is a 32-bit program".into()),
                (None, 0) => None,
                (None, count) => Some(format!(
                    "has threads that did not stop ({count}): they wait in the kernel, as for a file system"
                )),
            };
            job.not_seen.extend(trouble.map(|trouble| format!("{} {trouble}", title(pid))));
            job.processes.extend((is_native && !process.threads.is_empty()).then_some(process));
        }
        job
    }
}

fn has_ended(tid: Tid) -> bool {
    Status::of(tid).has_ended()
}

fn title(pid: Pid) -> String {
    format!("{} (pid {pid})", String::from_utf8_lossy(&procfs::read(pid, "comm")).trim_end())
}

fn why_refused(pid: Pid) -> String {
    let tracer = Status::of(pid).number("TracerPid").filter(|&tracer| tracer != 0);
    let tracer = tracer.and_then(|tracer| Status::of(tracer).number("Tgid"));
    let user = nix::unistd::geteuid();
    // The files of a process that is not dumpable are root's.
    let is_foreign = procfs::path(pid, "mem").metadata().is_ok_and(|file| file.uid() != user.as_raw());
    explain(tracer.map(title), is_foreign && !user.is_root(), procfs::yama_scope())
}

fn explain(tracer: Option<String>, is_foreign: bool, yama_scope: u32) -> String {
    match (tracer, is_foreign, yama_scope) {
        (Some(tracer), ..) => format!("{tracer} is tracing it already, and a process can have only one tracer"),
        (_, true, _) => "it is another user's, or privileged. Attach as that user or as root".into(),
        (.., 1) => "Yama allows attaching only to one's own descendants here (kernel.yama.ptrace_scope is 1). \
                    Attach as root, ask an administrator for `sysctl kernel.yama.ptrace_scope=0`, or start the \
                    job under `ldtrace run --timeout`"
            .into(),
        _ => refusal_cause(std::process::id()).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn yamas_default_is_blamed_only_when_nothing_else_stands_in_the_way() {
        assert!(explain(None, false, 1).contains("sysctl kernel.yama.ptrace_scope=0"));
        assert!(explain(None, true, 1).contains("another user's"));
        assert!(explain(Some("gdb (pid 7)".into()), false, 1).starts_with("gdb (pid 7) is tracing"));
    }
}
