//! A whole trace in memory, as `view` and `export` need it.

use std::path::PathBuf;

use ldtrace_model::report::{Report, Severity};
use ldtrace_model::tables::Tables;
use ldtrace_model::trace::Head;
use ldtrace_ui::Trace;

use super::events::Code;
use crate::replay::TimelineBuilder;
use crate::rules;
use crate::symbols::{Storage, Symbolizer};

pub struct Loaded<'a> {
    pub head: &'a Head,
    pub tables: &'a Tables,
    pub events: TimelineBuilder,
    /// Without one, the events are diagnosed.
    pub stored: Option<Report>,
}

impl Loaded<'_> {
    pub fn lend<T>(self, debug_roots: &[PathBuf], verbose: bool, borrower: impl FnOnce(Trace) -> T) -> T {
        let Self { head, tables, events, stored } = self;
        let (timeline, job) = events.finish();
        let storage = Storage::default();
        let names = &Symbolizer::new(&storage, debug_roots).with_stored(head);
        // As in `report`, new debug files call for a new diagnosis.
        let stored = stored.filter(|_| debug_roots.is_empty());
        let report = &shown(stored.unwrap_or_else(|| rules::diagnose(head, &job, tables, names)), verbose);
        borrower(Trace { head, report, timeline: &timeline, lookup: &Code { tables, names }, is_timed: true })
    }
}

/// As in a report's text, notes have to be asked for.
pub fn shown(mut report: Report, verbose: bool) -> Report {
    report.findings.retain(|finding| verbose || finding.severity != Severity::Note);
    report
}
