//! The job's threads and processes as they come and go.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ldtrace_model::event::{Ending, Gap};
use ldtrace_model::signal::Signal;
use ldtrace_model::{Pid, Tid};
use nix::sys::resource::{Resource, getrlimit};

use super::seccomp::Filters;
use super::{Content, Supervisor};
use crate::inject::{Bootstrap, Installation, Probing, Writer};
use crate::memory::LiveMemory;
use crate::procfs::{self, Status};
use crate::sys::signals::{self, SignalInfo};

/// A parent reports a child within microseconds, unless it was killed first.
const ORPHAN_AGE: Duration = Duration::from_millis(500);
/// For ldtrace's own files, and those that it opens for a moment.
const SPARE_DESCRIPTORS: u64 = 20;

pub struct Thread {
    pub pid: Pid,
    /// The id that it has in its own pid namespace.
    pub own_tid: Tid,
    pub is_group_stopped: bool,
    /// Signals of the job's that it took while it was ringing the doorbell.
    pub held_back: Vec<SignalInfo>,
}

#[derive(Default)]
pub struct Process {
    pub memory: Option<Arc<LiveMemory>>,
    pub bootstrap: Option<Bootstrap>,
    pub installation: Option<Installation>,
    /// Waits for the recorder to map room for its stubs.
    pub unplaced: Option<Probing>,
    pub is_being_released: bool,
    pub filters: Filters,
    /// Whose memory it shares, and so whose recorder.
    pub vfork_parent: Option<Pid>,
}

pub(super) fn own_tid(tid: Tid) -> Tid {
    static OUR_NAMESPACE: LazyLock<PathBuf> = LazyLock::new(|| procfs::link(std::process::id(), "ns/pid"));
    if procfs::link(tid, "ns/pid") == *OUR_NAMESPACE {
        tid
    } else {
        Status::of(tid).number("NSpid").unwrap_or(tid)
    }
}

fn unreadable(error: &io::Error) -> Gap {
    let is_refused = error.kind() == io::ErrorKind::PermissionDenied;
    Gap::UnreadableMemory { reason: if is_refused { "it is not dumpable".into() } else { error.to_string() } }
}

impl Supervisor {
    pub(super) fn add_process(&mut self, pid: Pid, parent: Option<Pid>, is_vfork: bool) {
        let writer = Writer { pid, tid: pid };
        let mut process = Process { vfork_parent: parent.filter(|_| is_vfork), ..Process::default() };
        if let Some(parent) = parent.and_then(|parent| self.processes.get(&parent)) {
            (process.installation, process.filters) = (parent.installation.clone(), parent.filters);
        }
        match self.open_memory(pid) {
            Ok(memory) => process.memory = Some(memory),
            Err(_) if parent.is_none() || Status::of(pid).has_ended() => {}
            Err(error) => self.send(writer, Content::Gap(unreadable(&error))),
        }
        self.processes.insert(pid, process);
        self.add_thread(writer);
    }

    /// Without a descriptor to spare, ldtrace could not even ask `/proc` what a signal will do.
    pub(super) fn open_memory(&self, pid: Pid) -> io::Result<Arc<LiveMemory>> {
        static LIMIT: LazyLock<u64> =
            LazyLock::new(|| getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft));
        if self.processes.len() as u64 + SPARE_DESCRIPTORS > (*LIMIT).max(SPARE_DESCRIPTORS + 1) {
            return Err(io::Error::other("ldtrace needs a descriptor for each process; raise `ulimit -n`"));
        }
        LiveMemory::open(pid).map(Arc::new)
    }

    /// The thread that `asker` knows by this id.
    pub(super) fn thread_known_as(&self, own_tid: Tid, asker: Tid) -> Option<&Thread> {
        let namespace = |tid| procfs::link(tid, "ns/pid");
        let mut threads = self.threads.iter().filter(|(_, thread)| thread.own_tid == own_tid);
        let is_in_our_namespace = self.threads.get(&asker)?.own_tid == asker;
        if is_in_our_namespace {
            return self.threads.get(&own_tid);
        }
        threads.find(|&(&tid, _)| namespace(tid) == namespace(asker)).map(|(_, thread)| thread)
    }

    pub(super) fn add_thread(&mut self, writer: Writer) {
        // A process's threads share its pid namespace.
        let is_in_ours = self.threads.get(&writer.pid).is_some_and(|first| first.own_tid == writer.pid);
        let own_tid = if is_in_ours { writer.tid } else { own_tid(writer.tid) };
        self.threads.insert(
            writer.tid,
            Thread { pid: writer.pid, own_tid, is_group_stopped: false, held_back: Vec::new() },
        );
        if let Some(installation) = self.installation(writer.pid) {
            installation.ring.borrow_mut().add_writer(own_tid, writer);
        }
    }

    /// Drain its ring first, or its last records are lost.
    pub(super) fn remove_thread(&mut self, tid: Tid, has_ended: bool) {
        let Some(thread) = self.threads.remove(&tid) else { return };
        if let Some(installation) = self.installation(thread.pid) {
            installation.ring.borrow_mut().remove_writer(thread.own_tid, has_ended);
        }
    }

    pub(super) fn installation(&self, pid: Pid) -> Option<&Installation> {
        self.processes.get(&pid)?.installation.as_ref()
    }

    pub(super) fn threads_of(&self, pid: Pid) -> Vec<Tid> {
        self.threads.iter().filter(|(_, thread)| thread.pid == pid).map(|(&tid, _)| tid).collect()
    }

    pub(super) fn on_clone(&mut self, parent: Writer, child: Tid, is_vfork: bool) {
        if self.threads.contains_key(&child) {
            return;
        }
        if signals::is_thread_of(parent.pid, child) {
            self.report(parent, Content::ThreadStart { thread: child });
            self.add_thread(Writer { pid: parent.pid, tid: child });
        } else {
            self.report(parent, Content::Fork { child });
            self.add_process(child, Some(parent.pid), is_vfork);
            if self.is_being_released(parent.pid) {
                self.release(child, "its parent did", None);
            }
        }
        if let Some((thread, stop, _)) = self.unannounced.remove(&child) {
            self.on_stop(thread, stop);
        }
    }

    pub(super) fn adopt_orphans(&mut self) {
        let orphans = self.unannounced.iter().filter(|(_, (.., since))| since.elapsed() > ORPHAN_AGE);
        for tid in orphans.map(|(&tid, _)| tid).collect::<Vec<_>>() {
            let status = Status::of(tid);
            let owner = status.number("Tgid").filter(|&pid| pid != tid).or(status.number("PPid"));
            match owner.filter(|pid| self.processes.contains_key(pid)) {
                Some(pid) => self.on_clone(Writer { pid, tid: pid }, tid, false),
                None => {
                    self.unannounced.remove(&tid).into_iter().for_each(|(thread, ..)| thread.detach(None))
                }
            }
        }
    }

    /// The kernel reports a process's first thread last, with the process's status.
    pub(super) fn on_ended(&mut self, tid: Tid, ending: Ending) {
        self.unannounced.remove(&tid);
        if tid == self.root {
            self.root_ending = Some(ending);
        }
        let Some(pid) = self.threads.get(&tid).map(|thread| thread.pid).or((tid == self.root).then_some(tid))
        else {
            return;
        };
        if tid == pid
            && ending == Ending::Signal(Signal::KILL)
            && let Some(count) = self.oom_kills.since_start()
        {
            self.report(Writer { pid, tid }, Content::OomKills { count });
        }
        self.report(
            Writer { pid, tid },
            if tid == pid { Content::Exit(ending) } else { Content::ThreadExit },
        );
        self.remove_thread(tid, true);
        if tid == pid {
            self.processes.remove(&pid);
        }
        self.finish_release(pid);
    }
}
