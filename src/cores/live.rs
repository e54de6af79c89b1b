//! Reads the stopped processes of a running job as if each had left a core, into one trace.

use std::path::Path;

use ldtrace_model::event::{Event, EventKind};
use ldtrace_model::tables::Tables;
use ldtrace_model::trace::Attachment;
use ldtrace_model::{Pid, Text};

use super::dump::Dump;
use super::notes::{FORKED_WITHOUT_EXEC, Notes, Thread};
use super::{Search, story};
use crate::arch::MACHINE;
use crate::inspect::waits::{ThreadIdentity, outer_id, seen_from_outside};
use crate::procfs::{self, Auxv, Mapping};
use crate::supervisor::{FrozenJob, FrozenProcess};
use crate::symbols::Symbolizer;

#[derive(Default)]
pub struct LiveJob {
    /// Those that could be read, parents first.
    pub pids: Vec<Pid>,
    /// Of the first.
    pub command: Vec<Text>,
    pub attachment: Attachment,
    pub tables: Tables,
    /// Their times give only their order.
    pub events: Vec<Event>,
}

impl LiveJob {
    pub fn read(frozen: FrozenJob, search: &Search, symbolizer: &Symbolizer) -> Self {
        let mut job = Self::default();
        job.attachment.not_seen = frozen.not_seen;
        let namespaces: Vec<_> =
            frozen.processes.iter().map(|process| procfs::link(process.threads[0].tid, "ns/pid")).collect();
        for (process, namespace) in frozen.processes.iter().zip(&namespaces) {
            let first_event = job.events.len();
            if let Err(error) = job.add(process, search, symbolizer) {
                job.attachment.not_seen.push(format!("pid {} could not be read: {error}", process.pid));
            }
            if process.threads[0].tid != process.threads[0].own_tid {
                let neighbours = frozen.processes.iter().zip(&namespaces).filter(|(_, it)| *it == namespace);
                let threads = neighbours.flat_map(|(process, _)| &process.threads);
                let threads: Vec<_> = threads
                    .map(|it| ThreadIdentity { tid: it.tid, own_tid: it.own_tid, pointer: 0 })
                    .collect();
                let own = job.events[first_event..].iter_mut().filter(|event| event.pid == process.pid);
                own.for_each(|event| use_outer_ids(event, &threads));
            }
        }
        job.events.iter_mut().zip(1..).for_each(|(event, tick)| event.time_ns = tick);
        job
    }

    fn add(
        &mut self,
        process: &FrozenProcess,
        search: &Search,
        names: &Symbolizer,
    ) -> Result<(), super::Error> {
        let (pid, dump) = (process.pid, dump_of(process)?);
        let mut told = story::tell(&dump, Path::new(""), search, names, None, &self.tables.sequel())?;
        let by = |pid, kind| Event { time_ns: 0, pid, tid: pid, kind };
        if self.pids.contains(&process.parent) {
            self.events.push(by(process.parent, EventKind::Fork { child: pid }));
        }
        // The holder of a lock is alive, even if it did not stop.
        let stopped = process.threads.iter().map(|thread| &thread.tid);
        let threads = stopped.chain(&process.unstopped).filter(|&&thread| thread != pid);
        let after_exec = told.events.len().min(1);
        told.events.splice(
            after_exec..after_exec,
            threads.map(|&thread| by(pid, EventKind::ThreadStart { thread })),
        );
        self.events.extend(told.events);
        self.tables.absorb(told.tables);
        self.attachment.forks.extend(dump.notes.is_fork.then_some(pid));
        told.not_seen.retain(|line| !self.attachment.not_seen.contains(line));
        self.attachment.not_seen.extend(told.not_seen);
        if self.pids.is_empty() {
            self.command = told.head.command;
        }
        self.pids.push(pid);
        Ok(())
    }
}

/// A process in a pid namespace is read by its own thread ids, as its core would be.
fn use_outer_ids(event: &mut Event, threads: &[ThreadIdentity]) {
    if event.tid != event.pid {
        event.tid = outer_id(event.tid, threads);
    }
    if let EventKind::Stall(stall) = &mut event.kind {
        stall.wait = seen_from_outside(stall.wait, threads);
    }
}

fn dump_of(process: &FrozenProcess) -> std::io::Result<Dump> {
    // `/proc` says nothing of a first thread that has ended.
    let tid = process.threads[0].tid;
    let mut mappings = procfs::mappings(tid);
    // Merely reading a device's memory can have effects.
    mappings.retain(|it| !it.name.starts_with("/dev") || it.name.starts_with("/dev/shm"));
    let files = mappings.iter().filter(|mapping| mapping.inode != 0).map(|mapping| {
        let name = crate::elf::without_deletion_mark(&mapping.name);
        Mapping { name, ..mapping.clone() }
    });
    let threads = process.threads.iter().map(|thread| Thread {
        tid: thread.own_tid,
        registers: thread.registers.for_unwinding(),
        kernel_words: thread.registers.kernel_words(),
        thread_pointer: Some(thread.registers.thread_pointer()),
    });
    let notes = Notes {
        pid: process.pid,
        is_fork: procfs::Stat::of(tid).is_some_and(|stat| stat.flags & FORKED_WITHOUT_EXEC != 0),
        name: procfs::read(tid, "comm").trim_ascii_end().into(),
        threads: threads.collect(),
        auxv: Auxv::of(tid),
        files: files.collect(),
        ..Notes::default()
    };
    Dump::of_live(tid, &MACHINE, notes, &mappings)
}
