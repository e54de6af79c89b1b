//! Rebuilds the state of a job from its events, one at a time, in bounded memory.

mod callbacks;
mod destruction;
mod faults;
mod forget;
mod forks;
mod kin;
mod libraries;
mod loader_errors;
mod moment;
mod outcome;
mod process;
mod ranks;
mod runtimes;
mod timeline;

pub use callbacks::{Leftover, Registration, Slot};
pub use destruction::Destruction;
pub use faults::{Fault, Handler, Received};
pub use forks::{BadExec, EnvironmentChange, Forked};
pub use kin::Kin;
pub use libraries::{ClosedHandleUse, Libraries, LibraryState, Lookup, RTLD_NEXT};
pub use loader_errors::LoaderFailure;
pub use moment::{Invocation, Moment};
pub use outcome::Failure;
pub use process::{Image, Process, StalledThread};
pub use ranks::Standing;
pub use runtimes::{LateUse, RuntimeState};
pub use timeline::TimelineBuilder;

use ldtrace_model::Pid;
use ldtrace_model::event::{Event, EventKind};
use ldtrace_model::signal::Signal;
use ldtrace_model::tables::Tables;
use ldtrace_model::trace::{Checkpoint, LiveProcess};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Job {
    /// In the order they started. Pids are reused, so processes refer to each other by index.
    pub processes: Vec<Process>,
    running: FxHashMap<Pid, usize>,
    /// A sender's record of a signal can come after its victim's exit.
    last_with_pid: FxHashMap<Pid, usize>,
    /// The first to send SIGKILL to each process or its group, and when. The victim never sees it arrive.
    kills: FxHashMap<usize, (usize, u64)>,
    pub loads: u64,
    pub has_timed_out: bool,
    /// How many processes that ended long ago were dropped.
    pub forgotten: u64,
    mentioned: Option<forget::Mentioned>,
    time_ns: u64,
}

impl Job {
    /// Returns the index of the event's process.
    pub fn apply(&mut self, event: &Event, tables: &Tables) -> usize {
        self.time_ns = self.time_ns.max(event.time_ns);
        let index = self
            .running
            .get(&event.pid)
            .copied()
            .unwrap_or_else(|| self.add(Process::new(event.pid, None, event.time_ns)));
        let mentions = self.mentioned.as_mut().and_then(|mentioned| mentioned.by(event));
        match &event.kind {
            EventKind::Fork { child } => _ = self.add(self.processes[index].fork(index, *child, event)),
            EventKind::Kill { target, signal: Signal::KILL } => {
                // Zero is the sender's own group.
                let pid = if *target == 0 { event.pid } else { target.unsigned_abs() };
                if let Some(&victim) = self.last_with_pid.get(&pid) {
                    self.kills.entry(victim).or_insert((index, event.time_ns));
                }
            }
            EventKind::Load { .. } => self.loads += 1,
            EventKind::Stall(_) => self.has_timed_out = true,
            EventKind::Exit(_) => _ = self.running.remove(&event.pid),
            _ => {}
        }
        self.processes[index].apply(event, mentions, tables);
        index
    }

    fn add(&mut self, process: Process) -> usize {
        self.running.insert(process.pid, self.processes.len());
        self.last_with_pid.insert(process.pid, self.processes.len());
        self.processes.push(process);
        self.processes.len() - 1
    }

    pub fn last_with_pid(&self, pid: Pid) -> Option<&Process> {
        self.last_with_pid.get(&pid).map(|&index| &self.processes[index])
    }

    pub fn is_aborting(&self, pid: Pid) -> bool {
        self.running.get(&pid).is_some_and(|&index| self.processes[index].image.runtimes.abort.is_some())
    }

    pub fn ancestors(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.processes[index].parent, |&parent| self.processes[parent].parent)
    }

    pub fn checkpoint(&self) -> Checkpoint {
        let mut running: Vec<_> = self.running.values().copied().collect();
        running.sort_unstable();
        let live = running.into_iter().map(|index| &self.processes[index]).map(|process| LiveProcess {
            pid: process.pid,
            parent: process.parent.map(|parent| self.processes[parent].pid),
            program: process.program.clone(),
            libraries: process
                .image
                .libraries
                .loaded()
                .map(|library| (library.id, library.open_count))
                .collect(),
        });
        Checkpoint { time_ns: self.time_ns, processes: live.collect() }
    }

    /// Takes up the job after a hole in the trace. What was known of a process before may no longer hold.
    pub fn resume(&mut self, checkpoint: &Checkpoint, tables: &Tables) {
        let before = std::mem::take(&mut self.running);
        for live in &checkpoint.processes {
            let parent = live.parent.and_then(|pid| self.running.get(&pid).copied());
            let index = before
                .get(&live.pid)
                .copied()
                .unwrap_or_else(|| self.add(Process::new(live.pid, parent, checkpoint.time_ns)));
            self.running.insert(live.pid, index);
            let process = &mut self.processes[index];
            process.program = live.program.clone();
            process.image = Image::default();
            for &(library, open_count) in &live.libraries {
                process.image.libraries.load(library, Moment::default(), tables).open_count = open_count;
            }
        }
    }
}
