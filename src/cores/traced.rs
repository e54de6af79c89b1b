//! Cores of a job whose trace is at hand.

use std::path::Path;

use ldtrace_model::cores::CoreReport;
use ldtrace_model::report::Report;
use ldtrace_model::tables::Tables;
use ldtrace_model::trace::Head;

use super::dump::Dump;
use super::history::Past;
use super::{Error, Postmortem, Search, story};
use crate::replay::{Job, Process};
use crate::symbols::{Names, Symbolizer};

pub struct TracedJob {
    pub head: Head,
    pub tables: Tables,
    pub job: Job,
    /// What `run` printed, until a core adds to the events.
    pub stored: Option<Report>,
}

impl TracedJob {
    /// Reads the core as [`super::read`] does. If the trace stops before the process did, the core finishes it.
    pub fn add(
        &mut self,
        path: &Path,
        search: &Search,
        symbolizer: &Symbolizer,
    ) -> Result<Postmortem, Error> {
        let dump = Dump::open(path)?;
        let alone = story::tell(&dump, path, search, symbolizer, None, &Tables::default())?;
        let mut processes = self.job.processes.iter().rev().filter(|process| process.pid == dump.notes.pid);
        let process = processes.find(|process| self.could_have_left(process, &alone));
        let process = process.ok_or(Error::NotInTrace(dump.notes.pid))?;
        if process.ended.is_none() && process.fatal_fault().is_none() {
            let past = Past {
                time_ns: self.job.checkpoint().time_ns,
                libraries: process
                    .image
                    .libraries
                    .all()
                    .map(|state| (state.id, state.unloaded.is_some()))
                    .collect(),
                open_calls: process.image.open_calls().collect(),
            };
            let rest = story::tell(&dump, path, search, symbolizer, Some(&past), &self.tables)?;
            rest.events.iter().for_each(|event| _ = self.job.apply(event, &rest.tables));
            (self.tables, self.stored, self.head.core) = (rest.tables, None, rest.head.core);
        }
        Ok(alone)
    }

    /// Pids are reused, but hardly with the libraries at the same random addresses.
    fn could_have_left(&self, process: &Process, core: &Postmortem) -> bool {
        let places = process.image.libraries.loaded().map(|state| self.tables.library(state.id).bias);
        let mut places = places.filter(|&bias| bias != 0).peekable();
        places.peek().is_none()
            || places.any(|bias| core.tables.libraries().any(|library| library.bias == bias))
    }

    /// Puts the diagnosis of the whole job in place of that of its cores.
    pub fn diagnose(self, cores: &mut CoreReport, names: &dyn Names) {
        let diagnose = || super::diagnose(&self.head, &self.job, &self.tables, names);
        let mut report = self.stored.unwrap_or_else(diagnose);
        report.not_seen.append(&mut cores.report.not_seen);
        (cores.report, cores.has_trace) = (report, true);
    }
}
