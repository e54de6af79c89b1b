//! A whole trace in memory, for the commands that ask more of it than its diagnosis.

use std::path::Path;

use ldtrace_model::report::{Report, Severity};
use ldtrace_model::timeline::Timeline;
use ldtrace_ui::Trace;

use super::Code;
use super::input::Input;
use crate::history::Run;
use crate::replay::{Job, TimelineBuilder};
use crate::symbols::{Names, Storage, Symbolizer};
use crate::{cli, rules};

pub struct Whole {
    pub input: Input,
    pub timeline: Timeline,
    job: Job,
    stored: Option<Report>,
}

impl Whole {
    pub fn read(path: Option<&Path>) -> anyhow::Result<Self> {
        let (mut input, mut events) = (Input::open(path)?, TimelineBuilder::default());
        let stored = input.reader.summary()?;
        input.read_entries(|entry, tables| events.add(&entry, tables))?;
        Ok(Self::of(input, events, stored))
    }

    pub fn of(input: Input, events: TimelineBuilder, stored: Option<Report>) -> Self {
        let (timeline, job) = events.finish();
        Self { input, timeline, job, stored }
    }

    /// For a question that only a job's history answers.
    pub fn read_recorded(path: Option<&Path>) -> anyhow::Result<Self> {
        let whole = Self::read(path)?;
        let (path, head) = (whole.input.path.display(), &whole.input.reader.head);
        anyhow::ensure!(
            !head.is_inferred(),
            "{path} is from `attach`, which sees no load happen; use `ldtrace run`"
        );
        Ok(whole)
    }

    pub fn names<'a>(&'a self, storage: &'a Storage, symbols: &cli::Symbols) -> Symbolizer<'a> {
        Symbolizer::new(storage, &symbols.debug_dir).with_stored(&self.input.reader.head)
    }

    pub fn report(&self, names: &dyn Names) -> Report {
        let reader = &self.input.reader;
        self.stored.clone().unwrap_or_else(|| rules::diagnose(&reader.head, &self.job, &reader.tables, names))
    }

    pub fn run<'a>(&'a self, names: &'a dyn Names) -> Run<'a> {
        let tables = &self.input.reader.tables;
        Run { timeline: &self.timeline, standings: self.job.standings(), tables, names }
    }

    pub fn lend<T>(mut self, symbols: &cli::Symbols, verbose: bool, borrower: impl FnOnce(Trace) -> T) -> T {
        // As in `report`, new debug files call for a new diagnosis.
        self.stored.take_if(|_| !symbols.debug_dir.is_empty());
        let (reader, storage) = (&self.input.reader, Storage::default());
        let names = &self.names(&storage, symbols);
        let (report, lookup) = (&shown(self.report(names), verbose), &Code { tables: &reader.tables, names });
        borrower(Trace { head: &reader.head, report, timeline: &self.timeline, lookup, is_timed: true })
    }
}

/// As in a report's text, notes have to be asked for.
pub fn shown(mut report: Report, verbose: bool) -> Report {
    report.findings.retain(|finding| verbose || finding.severity != Severity::Note);
    report
}
