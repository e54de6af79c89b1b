//! Ties a finding to the rows of the timeline.

use ldtrace_model::report::{Finding, Step};
use ldtrace_model::timeline::{Class, RowId, Timeline};
use ldtrace_model::words::file_name;
use ratatui::style::Style;

use super::theme;
use super::window::Window;
use crate::Trace;

const MAX_LIBRARIES: usize = 4;

pub struct Story<'a> {
    pub finding: &'a Finding,
    /// Where it went wrong.
    pub process: usize,
    pub clues: Vec<Clue<'a>>,
    /// Those of the clues, in order.
    pub rows: Vec<RowId>,
}

pub struct Clue<'a> {
    pub step: &'a Step,
    pub row: RowId,
    /// The step is that row, and not only near it.
    pub is_the_row: bool,
    /// It is the misdeed or the fault, and not what led up to them.
    pub is_alarm: bool,
    pub style: Style,
}

impl<'a> Story<'a> {
    pub fn new(finding: &'a Finding, timeline: &Timeline) -> Self {
        let last_label = finding.evidence.last().map(|step| &step.label);
        let clue = |step: &'a Step| {
            let row = timeline.row_near(step).unwrap_or(0);
            let is_the_row = timeline.row_of(step).is_some();
            let is_fault = is_the_row && timeline.span(row).class == Class::Fault;
            let is_alarm = is_fault || step.label == "used" || Some(&step.label) == last_label;
            let style = if is_alarm { theme::of_severity(finding.severity).1 } else { theme::STRONG };
            Clue { step, row, is_the_row, is_alarm, style }
        };
        let clues: Vec<_> = finding.evidence.iter().map(clue).collect();
        let mut rows: Vec<_> = clues.iter().map(|clue| clue.row).collect();
        rows.sort_unstable();
        let by_pid =
            || timeline.processes.iter().rposition(|process| finding.pids.first() == Some(&process.pid));
        let by_clue = clues.last().map(|clue| timeline.thread_of(clue.row).process);
        Self { finding, process: by_clue.or_else(by_pid).unwrap_or(0), clues, rows }
    }

    /// The step to open on.
    pub fn climax(&self) -> Option<usize> {
        self.clues.iter().position(|clue| clue.is_alarm)
    }

    /// How many lines the names of its steps get under the tracks.
    pub fn callout_lines(&self, is_roomy: bool) -> usize {
        let count = self.clues.len();
        count.min(if is_roomy || count > 5 { 3 } else { 2 })
    }

    pub fn step_at(&self, row: RowId) -> Option<usize> {
        self.clues.iter().position(|clue| clue.row == row && clue.is_the_row)
    }

    pub fn alarm_at(&self, row: RowId) -> Option<Style> {
        Some(&self.clues[self.step_at(row)?]).filter(|clue| clue.is_alarm).map(|clue| clue.style)
    }

    /// The tracks of the libraries that it is about: those that its summary names, or its steps touch.
    pub fn libraries(&self, trace: Trace) -> Vec<usize> {
        let words: Vec<_> = self.finding.summary.split([' ', '(', ')', ',', ';', ':', '"', '\'']).collect();
        let acts: Vec<_> = self
            .rows
            .iter()
            .filter(|&&row| !matches!(trace.timeline.span(row).class, Class::Fault | Class::Other))
            .collect();
        let program = trace.timeline.processes[self.process].program.file_name();
        let tracks = trace.libraries(self.process).iter().enumerate().filter_map(|(index, track)| {
            let name = track.name.file_name();
            let is_touched = acts.iter().any(|row| track.rows.binary_search(row).is_ok());
            let is_named = name != program && words.iter().any(|word| file_name(word) == name);
            (is_touched || is_named).then_some((!is_touched, index))
        });
        let mut tracks: Vec<_> = tracks.collect();
        tracks.sort_unstable();
        let mut tracks: Vec<_> = tracks.into_iter().take(MAX_LIBRARIES).map(|(_, index)| index).collect();
        tracks.sort_unstable();
        tracks
    }

    /// All of its steps, from the start of the calls that they were in, and the end of the process if it is near.
    pub fn framed(&self, window: Window, timeline: &Timeline) -> Window {
        let process = &timeline.processes[self.process];
        let start_of = |clue: &Clue| {
            timeline.enclosing(clue.row).last().map_or(clue.step.time_ns, |call| timeline.span(call).time_ns)
        };
        let start = self.clues.iter().map(start_of).min();
        let end_of = |clue: &Clue| {
            Some(timeline.span(clue.row))
                .filter(|span| clue.is_the_row && span.has_returned())
                .map_or(clue.step.time_ns, |span| span.end_ns)
        };
        let end = self.clues.iter().map(end_of).max().unwrap_or(process.end_ns);
        let start = start.filter(|&start| start < end).unwrap_or(process.start_ns);
        let ends_soon = process.end_ns.saturating_sub(end) < end.saturating_sub(start) / 2;
        window.around(start, if ends_soon { process.end_ns.max(end) } else { end })
    }
}
