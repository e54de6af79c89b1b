//! Stops a job that has taken too long, has every thread inspected, and ends it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ldtrace_model::Tid;
use ldtrace_model::signal::Signal;

use super::{Occasion, Supervisor};
use crate::inject::Writer;
use crate::inspect::waits::ThreadIdentity;
use crate::procfs;
use crate::sys::ptrace::{self, Change, Stop, Stopped};
use crate::sys::signals;

/// A thread that waits for a disk, or for its child of `vfork`, does not stop.
pub(super) const TIME_TO_STOP: Duration = Duration::from_millis(500);
pub(super) const POLL: Duration = Duration::from_millis(1);
/// Lets a launcher remove its shared memory and its remote ranks.
const TIME_TO_END: Duration = Duration::from_secs(2);

impl Supervisor {
    pub(super) fn watch_the_clock(&mut self) {
        if self.deadline.take_if(|deadline| Instant::now() >= *deadline).is_none() {
            return;
        }
        if std::mem::replace(&mut self.has_timed_out, true) {
            return self.signal_everyone(Signal::KILL);
        }
        // Only with all of them stopped at once is a cycle of waits a real one.
        let stopped = self.stop_everyone();
        self.inspect_stalled(&stopped);
        self.signal_everyone(Signal(libc::SIGTERM));
        stopped.into_values().for_each(|(thread, stop)| self.on_stop(thread, stop));
        self.deadline = Some(Instant::now() + TIME_TO_END);
    }

    pub(super) fn signal_everyone(&self, signal: Signal) {
        let released_root =
            Some(&self.root).filter(|root| self.root_ending.is_none() && !self.processes.contains_key(root));
        self.processes.keys().chain(released_root).for_each(|&pid| signals::send(pid, signal, None));
    }

    fn stop_everyone(&mut self) -> BTreeMap<Tid, (Stopped, Stop)> {
        let (mut stopped, start) = (BTreeMap::new(), Instant::now());
        while start.elapsed() < TIME_TO_STOP && self.threads.keys().any(|tid| !stopped.contains_key(tid)) {
            // Any other stop uses up an interrupt.
            self.threads
                .keys()
                .filter(|&tid| !stopped.contains_key(tid))
                .for_each(|&tid| ptrace::interrupt(tid));
            std::thread::sleep(POLL);
            for change in std::iter::from_fn(ptrace::next_change).take(self.threads.len()) {
                match change {
                    Change::Stopped(thread, stop @ (Stop::Trap | Stop::Group(_)))
                        if self.threads.contains_key(&thread.tid()) =>
                    {
                        stopped.insert(thread.tid(), (thread, stop));
                    }
                    change => self.on_change(change),
                }
            }
        }
        stopped
    }

    fn inspect_stalled(&self, stopped: &BTreeMap<Tid, (Stopped, Stop)>) {
        let namespaces: BTreeMap<_, _> =
            self.threads.keys().map(|&tid| (tid, procfs::link(tid, "ns/pid"))).collect();
        // One that did not stop may still hold a lock.
        let known = self.threads.iter().map(|(&tid, thread)| {
            let registers = stopped.get(&tid).and_then(|(thread, _)| thread.registers());
            let pointer = registers.as_ref().map_or(0, |registers| registers.thread_pointer());
            (thread.pid, ThreadIdentity { tid, own_tid: thread.own_tid, pointer }, registers.is_some())
        });
        let mut known: Vec<_> = known.collect();
        known.sort_by_key(|&(_, identity, is_stopped)| (!is_stopped, identity.tid));
        for &pid in self.processes.keys() {
            let (own, mut others): (Vec<_>, Vec<_>) = known.iter().partition(|(owner, ..)| *owner == pid);
            let namespace = own.first().and_then(|(_, identity, _)| namespaces.get(&identity.tid));
            others.retain(|(_, identity, _)| namespaces.get(&identity.tid) == namespace);
            let threads: Arc<[_]> = own.iter().chain(&others).map(|(_, identity, _)| *identity).collect();
            for (thread, _) in own.iter().filter_map(|(_, identity, _)| stopped.get(&identity.tid)) {
                self.inspect(thread, Writer { pid, tid: thread.tid() }, Occasion::Timeout(threads.clone()));
            }
        }
    }
}
