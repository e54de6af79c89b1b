//! Turns a core file into the events that a trace of its process would have ended with, so that the same
//! replay and rules diagnose it.

mod calls;
mod check;
mod closed;
mod command_line;
mod dump;
mod error;
mod exception;
mod files;
mod history;
mod hooks;
mod link_map;
mod live;
mod memory;
mod missing;
mod notes;
mod objects;
mod prefetch;
mod signals;
mod source;
mod story;
mod survey;
mod threads;
mod traced;

pub use error::Error;
pub use live::LiveJob;
pub use story::read;
pub use traced::TracedJob;

use std::path::{Path, PathBuf};

use ldtrace_model::Tid;
use ldtrace_model::cores::{Core, CoreReport, ThreadGroup};
use ldtrace_model::event::Event;
use ldtrace_model::report::Report;
use ldtrace_model::tables::{Location, StackId, Tables};
use ldtrace_model::trace::Head;
use rustc_hash::FxHashMap;

use crate::elf::FileStore;
use crate::replay::Job;
use crate::rules;
use crate::symbols::{Debuginfod, Names};

/// Where to look for the program and its libraries, besides the paths in the core.
pub struct Search<'a> {
    pub exe: Option<&'a Path>,
    pub sysroot: Option<&'a Path>,
    pub store: &'a FileStore,
    pub servers: Option<&'a Debuginfod>,
}

/// A core, as a trace.
pub struct Postmortem {
    pub head: Head,
    pub tables: Tables,
    /// Their times give only their order.
    pub events: Vec<Event>,
    path: PathBuf,
    /// If a signal ended the process, the first took it.
    threads: Vec<(Tid, StackId)>,
    is_truncated: bool,
    not_seen: Vec<String>,
}

/// A core has the stack of every thread, as a timeout gives it, but was no timeout.
fn diagnose(head: &Head, job: &Job, tables: &Tables, names: &dyn Names) -> Report {
    let report = rules::diagnose(head, job, tables, names);
    Report { timed_out: report.timed_out && head.core.is_none(), ..report }
}

impl Postmortem {
    pub fn diagnose(&self, names: &dyn Names) -> CoreReport {
        let mut job = Job::default();
        self.events.iter().for_each(|event| _ = job.apply(event, &self.tables));
        let mut report = diagnose(&self.head, &job, &self.tables, names);
        // Which rank failed first is not in any core.
        report.failures.clear();
        report.not_seen.clone_from(&self.not_seen);

        let pid = self.head.root_pid;
        let rank =
            report.processes.iter().rfind(|process| process.pid == pid).and_then(|process| process.rank);
        let (path, architecture) = (self.path.display().to_string(), self.head.architecture.clone());
        let core = Core { path, pid, rank, architecture, truncated: self.is_truncated };
        let was_signalled = report.ending.is_some();
        let mut cores = CoreReport { report, cores: vec![core], threads: Vec::new(), has_trace: false };
        let libraries = job.processes.last().map(|process| &process.image.libraries);
        let is_unloaded =
            |place: Location| libraries.and_then(|all| all.get(place.library?)?.unloaded.as_ref()).is_some();
        let mut named = FxHashMap::default();
        for (index, &(tid, stack)) in self.threads.iter().enumerate() {
            let name = || rules::name_frames(self.tables.stack(stack), &self.tables, names, is_unloaded);
            cores.add_threads(ThreadGroup {
                tids: vec![tid],
                ranks: rank.into_iter().collect(),
                signalled: was_signalled && index == 0,
                stack: named.entry(stack).or_insert_with(name).clone(),
            });
        }
        cores
    }
}
