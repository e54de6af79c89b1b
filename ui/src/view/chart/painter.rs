//! Draws the track of each kind of lane.

use std::ops::RangeInclusive;

use ldtrace_model::event::Ending;
use ldtrace_model::timeline::{Class, LibraryTrack, RowId, partition_points};
use ratatui::style::Style;

use super::callouts::Callout;
use super::track::{Scale, Track};
use crate::view::lanes::{Lane, Placed};
use crate::view::{View, theme};

/// Of the rows in one column, this many compete to be its mark.
const SAMPLED_ROWS: usize = 4;
/// Short calls get their names beside them only where there is this much room.
const NAME_COLUMNS: i32 = 9;
const ACTIVITY: [&str; 5] = ["▁", "▂", "▃", "▄", "▅"];

pub struct Painter<'v, 'a> {
    pub view: &'v View<'a>,
    pub scale: &'v Scale,
    pub callouts: &'v [Callout],
}

impl Painter<'_, '_> {
    pub fn draw(&self, track: &mut Track, placed: &Placed) {
        let trace = self.view.trace;
        match placed.lane {
            Lane::Group { first } => {
                self.processes(track, &self.view.groups.of(first).members, placed.fold == Some(true))
            }
            Lane::Member { process } => self.processes(track, &[process], placed.fold == Some(true)),
            Lane::Calls { thread, level } => {
                if level == 0 {
                    let thread = &trace.timeline.threads[thread];
                    track.fill(self.between(thread.start_ns, thread.end_ns), "─", theme::FAINT);
                }
                self.calls(track, self.view.rows_of(placed.lane));
                // A bar is seen as it is, and a library's lane has its own flag.
                let alarm = self.first_alarm(self.view.rows_of(placed.lane)).filter(|&(column, row)| {
                    let end = self.scale.column(trace.timeline.span(row).end_ns);
                    end - column < NAME_COLUMNS / 2 && self.view.library_lane_of(row).is_none()
                });
                alarm.into_iter().for_each(|alarm| self.flag(track, alarm));
            }
            Lane::Library { process, track: index, is_pinned } => {
                self.library(track, process, &trace.libraries(process)[index], is_pinned)
            }
            Lane::Evidence { line } => self.callouts.iter().for_each(|callout| callout.draw(track, line)),
            Lane::Others { .. } | Lane::MoreThreads { .. } | Lane::MoreLibraries { .. } => {}
        }
    }

    fn between(&self, start_ns: u64, end_ns: u64) -> RangeInclusive<i32> {
        self.scale.column(start_ns)..=self.scale.column(end_ns)
    }

    /// When any of them ran, and of the first: the calls of its main thread, or if it is open, how busy it was.
    fn processes(&self, track: &mut Track, members: &[usize], is_open: bool) {
        let (trace, scale, index) = (self.view.trace, self.scale, members[0]);
        let (process, contents) = (&trace.timeline.processes[index], &trace.timeline.contents[index]);
        let mut life = self.between(process.start_ns, process.end_ns);
        for member in members.iter().map(|&member| &trace.timeline.processes[member]) {
            let own = self.between(member.start_ns, member.end_ns);
            life = *life.start().min(own.start())..=*life.end().max(own.end());
            track.fill(own, if is_open { "▁" } else { "─" }, theme::FAINT);
        }
        if is_open {
            let counts: Vec<_> = scale.by_column(&contents.rows).filter(|(column, _)| *column >= 0).collect();
            let most = counts.iter().map(|(_, rows)| rows.len()).max().unwrap_or(1) as f64;
            for (column, rows) in counts {
                let height = (rows.len() as f64 / most).sqrt() * (ACTIVITY.len() - 1) as f64;
                track.mark(column, ACTIVITY[height.ceil() as usize], theme::FAINT);
            }
        } else if let Some(&thread) = contents.threads.first() {
            self.calls(track, self.view.rows_of(Lane::Calls { thread, level: 0 }));
        }
        for (column, _) in scale.by_column(&contents.signals) {
            track.mark(column, theme::mark_of(Class::Signal), theme::CAUTION);
        }

        let (ending, style) = match process.ending {
            Some(Ending::Status(0)) => ("exit 0".to_owned(), theme::HEALTHY),
            Some(Ending::Status(status)) => (format!("exit {status}"), theme::CAUTION),
            Some(Ending::Signal(signal)) => {
                (signal.to_string(), if signal.is_fault() { theme::ALARM } else { theme::CAUTION })
            }
            None => ("running".to_owned(), theme::FAINT),
        };
        if *life.end() >= 0 {
            track.fill(life.end() + 1..=life.end() + NAME_COLUMNS * 4, " ", theme::PLAIN);
            track.mark(*life.end(), if process.ending.is_some() { "■" } else { "▸" }, style);
            track.write(life.end() + 2..=scale.last_column(), || ending, style);
        }
        for (column, _) in scale.by_column(&contents.faults) {
            track.mark(column, theme::FAULT_MARK, theme::ALARM);
        }
        for story in self.view.stories.iter().filter(|story| story.process == index) {
            let (mark, style) = theme::of_severity(story.finding.severity);
            let columns = story.climax().map(|step| scale.column(story.clues[step].step.time_ns));
            columns.into_iter().for_each(|column| track.mark(column, mark, style.reversed()));
        }
        if let Some(oddity) = &self.view.groups.of(index).oddity {
            let start = (*life.start()).max(0);
            track.write(start..=life.end() - 2, || format!("≠ {} ", oddity.text), theme::CAUTION.bold());
        }
    }

    /// A call that outlasts its column is a bar. Of the other rows, each column marks one.
    fn calls(&self, track: &mut Track, rows: &[RowId]) {
        let (trace, scale) = (self.view.trace, self.scale);
        let pick = |(column, rows): (i32, &[RowId])| {
            let sampled =
                rows.iter().rev().take(SAMPLED_ROWS).map(|&row| (trace.timeline.span(row).class, row));
            let (&last, (_, notable)) = rows.last().zip(sampled.max())?;
            Some((column, last, trace.timeline.span(last).end_ns, notable))
        };
        let columns: Vec<_> = scale.by_column(rows).filter_map(pick).collect();
        let is_sparse = columns.len() as i32 * NAME_COLUMNS < scale.last_column();
        for (index, &(column, last, end_ns, row)) in columns.iter().enumerate() {
            let next = columns.get(index + 1).map_or(scale.last_column() + 1, |next| next.0);
            let end = scale.column(end_ns).min(next - 1);
            if end > column {
                let style = self.style_of(last).reversed();
                track.fill(column..=end, " ", style);
                track.mark(column, "▏", style);
                self.name(track, column + 1..=end, last, style);
            } else if column >= 0 {
                let span = trace.timeline.span(row);
                let mark = if span.failed { "!" } else { theme::mark_of(span.class) };
                track.mark(column, mark, self.style_of(row));
                if is_sparse && next - column > NAME_COLUMNS && span.class > Class::Search {
                    self.name(track, column + 1 + i32::from(mark != "▌")..=next - 2, row, theme::FAINT);
                }
            }
        }
    }

    fn style_of(&self, row: RowId) -> Style {
        let alarm = self.view.story().and_then(|story| story.alarm_at(row));
        let style = alarm.unwrap_or_else(|| theme::of_class(self.view.trace.timeline.span(row).class));
        if row == self.view.cursor { style.bold() } else { style }
    }

    /// Where there is little room, one whole word says more than the start of two.
    fn name(&self, track: &mut Track, columns: RangeInclusive<i32>, row: RowId, style: Style) {
        let room = (columns.end() - columns.start() + 1) as usize;
        let text = || {
            let label = self.view.trace.label(row);
            Some(label.title())
                .filter(|title| room >= title.len().min(label.verb.len() + 8))
                .unwrap_or(label.verb)
        };
        track.write(columns, text, style);
    }

    fn library(&self, track: &mut Track, process: usize, library: &LibraryTrack, is_pinned: bool) {
        let (timeline, scale) = (self.view.trace.timeline, self.scale);
        let [body, opening, closing, brief] =
            if is_pinned { ["━", "┣", "┫", "╋"] } else { ["─", "├", "┤", "┼"] };
        let alarm = self.first_alarm(&library.rows).filter(|_| is_pinned);
        let before_flag = |start, end: i32| start..=alarm.map_or(end, |(column, _)| end.min(column));
        let lives_over = partition_points(&library.lives, &scale.times_ns, |life, now| life.end_ns < now);
        let mut column = 0;
        while column <= scale.last_column() {
            let (over, rest) = library.lives.split_at(lives_over[column as usize]);
            let start =
                scale.column(rest.first().map_or(timeline.processes[process].end_ns, |life| life.start_ns));
            if is_pinned && over.last().is_some_and(|life| life.unload.is_some()) {
                track.fill(column..=start, "╌", theme::FAINT);
                track.caption(before_flag(column, start), " unloaded ", theme::CAUTION);
            }
            let Some(life) = rest.first() else { break };
            let end = scale.column(life.end_ns);
            track.fill(start..=end, body, theme::LIBRARY);
            let destroyed = life.destroyed_ns.map(|time_ns| scale.column(time_ns));
            if let Some(destroyed) = destroyed {
                track.fill(destroyed..=end, "┅", theme::CAUTION);
                track.mark(destroyed, "†", theme::CAUTION.bold());
            }
            let is_inherited = timeline.thread_of(life.load).process != process;
            if is_pinned {
                let state = if is_inherited { " inherited " } else { " loaded " };
                track.caption(before_flag(start + 1, destroyed.unwrap_or(end)), state, theme::LIBRARY);
                destroyed.iter().for_each(|from| {
                    track.caption(before_flag(from + 1, end), " destroyed ", theme::CAUTION)
                });
            }
            track.mark(start, if is_inherited { body } else { opening }, theme::LIBRARY);
            if life.unload.is_some() {
                track.mark(end, if start == end { brief } else { closing }, theme::CAUTION.bold());
            }
            column = end.max(column) + 1;
        }
        alarm.into_iter().for_each(|alarm| self.flag(track, alarm));
    }

    /// Of these rows, the first in sight that went wrong, with its column.
    fn first_alarm(&self, rows: &[RowId]) -> Option<(i32, RowId)> {
        let story = self.view.story()?;
        let mut steps = self.callouts.iter().map(|callout| (callout.column, story.clues[callout.step].row));
        steps.find(|(_, row)| story.alarm_at(*row).is_some() && rows.binary_search(row).is_ok())
    }

    fn flag(&self, track: &mut Track, (column, row): (i32, RowId)) {
        let Some(story) = self.view.story() else { return };
        let (mark, style) = theme::of_severity(story.finding.severity);
        track.flag(column, mark, &self.view.trace.label(row).verb, style.reversed());
    }
}
