//! The timeline pane: an axis, and under it a name and a track for each lane.

mod callouts;
mod painter;
mod track;

use ldtrace_model::words::counted;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use self::painter::Painter;
use self::track::{Scale, Track};
use super::cells::{self, Text, span};
use super::lanes::{Lane, Placed};
use super::menu::Scroll;
use super::panes::Pane;
use super::{View, theme};

impl View<'_> {
    pub(super) fn draw_chart(&mut self, buffer: &mut Buffer, area: Rect) -> Scroll {
        let names_width = (area.width / 5).clamp(21, 36).min(area.width / 2);
        let tracks = Rect { x: area.x + names_width, width: area.width - names_width, ..area };
        self.areas.tracks = tracks;
        self.window = self.window.fitted(self.trace.timeline.end_ns, tracks.width);
        let scroll = self.scroll_lanes(area.height.saturating_sub(1).into());

        let scale = Scale::new(self.window, tracks.width, self.trace.timeline);
        let story = self.story().filter(|_| !self.lanes.story.is_empty());
        let callouts = story
            .map(|story| callouts::place(story, self.step, story.callout_lines(self.lanes.is_roomy), &scale))
            .unwrap_or_default();
        let of_step =
            callouts.iter().find(|callout| Some(callout.step) == self.step).map(|callout| callout.column);
        let cursor = of_step.unwrap_or_else(|| scale.column(self.now()));
        let painter = Painter { view: self, scale: &scale, callouts: &callouts };

        let mut rows = area.rows().zip(tracks.rows());
        if let Some((_, area)) = rows.next() {
            draw_axis(&mut Track { buffer, area }, &scale, cursor, self.trace.is_timed);
        }
        for ((index, placed), (row, area)) in self.lanes.list.iter().enumerate().skip(scroll.top).zip(rows) {
            let name_area = Rect { width: names_width.saturating_sub(1), ..row };
            cells::write(buffer, name_area, &self.lane_name(placed));
            if index == self.lanes.selected {
                buffer.set_style(
                    name_area,
                    if self.focus == Pane::Timeline { theme::SELECTED } else { theme::STRONG },
                );
            }
            let mut track = Track { buffer, area };
            if self.lanes.story.contains(&index) && !matches!(placed.lane, Lane::Evidence { .. }) {
                callouts.iter().for_each(|callout| track.mark(callout.column, "┊", theme::FAINT));
            }
            track.mark(cursor, "│", theme::ACCENT);
            painter.draw(&mut track, placed);
        }
        scroll
    }

    /// While the selected lane is one of the finding's, all of those stay in sight.
    fn scroll_lanes(&mut self, height: usize) -> Scroll {
        let lanes = &mut self.lanes;
        let mut scroll = Scroll { top: lanes.top, height, length: lanes.list.len() };
        if lanes.story.contains(&lanes.selected) {
            scroll =
                Scroll { top: 0, ..scroll }.showing(lanes.story.end.saturating_sub(height)..lanes.story.end);
        }
        // What a lane opens into is to be seen.
        let below = if lanes.current().fold == Some(true) && !lanes.story.contains(&lanes.selected) {
            height / 2
        } else {
            0
        };
        scroll = scroll.showing(lanes.selected..lanes.selected + 1 + below);
        lanes.top = scroll.top;
        scroll
    }

    fn lane_name(&self, placed: &Placed) -> Text {
        let trace = self.trace;
        let mut severity = None;
        let (name, style) = match placed.lane {
            Lane::Group { first } => {
                severity = self.groups.of(first).severity;
                (self.groups.of(first).name.clone(), theme::STRONG)
            }
            Lane::Member { process } => {
                severity = self.groups.of(process).severity;
                (self.member_name(process), theme::STRONG)
            }
            Lane::Others { first } => {
                (format!("{} more alike", self.groups.of(first).members.len() - 1), theme::FAINT)
            }
            Lane::Calls { thread, level: 0 } => {
                let process = trace.timeline.threads[thread].process;
                let members = &self.groups.of(process).members;
                let stands_for_others = members.len() > 1
                    && members[0] == process
                    && trace.timeline.contents[process].threads[0] == thread;
                (
                    if stands_for_others { self.member_name(process) } else { trace.thread_name(thread) },
                    theme::PLAIN,
                )
            }
            Lane::MoreThreads { count, .. } => {
                (counted(count as u64, "more thread", "more threads"), theme::FAINT)
            }
            Lane::Library { process, track, is_pinned } => {
                let name = trace.libraries(process)[track].name.file_name().into_owned();
                (name, if is_pinned { theme::LIBRARY } else { theme::FAINT })
            }
            Lane::MoreLibraries { process, count } if count < trace.libraries(process).len() => {
                (counted(count as u64, "more library", "more libraries"), theme::FAINT)
            }
            Lane::MoreLibraries { count, .. } => {
                (counted(count as u64, "library", "libraries"), theme::FAINT)
            }
            Lane::Evidence { line: 0 } => ("evidence".into(), theme::FAINT),
            Lane::Calls { .. } | Lane::Evidence { .. } => Default::default(),
        };
        let fold = placed.fold.map_or(" ", |is_open| if is_open { "▾" } else { "▸" });
        let mut line = Line::from(span(format!("{:1$}{fold} ", "", placed.indent), theme::FAINT));
        line.extend(severity.map(theme::of_severity).map(|(mark, style)| span(format!("{mark} "), style)));
        line.push_span(span(name, style));
        line
    }

    fn member_name(&self, index: usize) -> String {
        let (name, process) = (self.trace.process_name(index), &self.trace.timeline.processes[index]);
        if process.rank.is_some() { name } else { format!("{name} {}", process.pid) }
    }

    /// On the pane's lower border: how many lanes are out of sight, and which part of the job is in sight.
    pub(super) fn draw_overview(&self, buffer: &mut Buffer, border: Rect, scroll: Scroll) {
        let hidden = scroll.length.saturating_sub(scroll.top + scroll.height);
        if hidden > 0 {
            cells::write(buffer, border, &span(format!(" ↓ {hidden} more "), theme::FAINT).into());
        }
        let (window, area) = (self.window, Rect { y: border.y, height: 1, ..self.areas.tracks });
        let whole = window.whole();
        if window != whole {
            let [start, end] =
                [window.start_ns, window.end_ns()].map(|time_ns| whole.column(time_ns, area.width));
            Track { buffer, area }.fill(start..=end, "━", theme::ACCENT);
        }
    }
}

fn draw_axis(track: &mut Track, scale: &Scale, cursor: i32, is_timed: bool) {
    for (time_ns, name) in scale.window.ticks(scale.columns).into_iter().filter(|_| is_timed) {
        let (column, text) = (scale.column(time_ns), span(format!("╷{name}"), theme::FAINT));
        let columns = column..column + text.width() as i32;
        if columns.end <= scale.last_column() + 1 && (cursor == column || !columns.contains(&cursor)) {
            track.put(column, &text);
        } else {
            track.mark(column, "╷", theme::FAINT);
        }
    }
    let mark = match cursor {
        ..0 => "◂",
        _ if cursor > scale.last_column() => "▸",
        _ => "▼",
    };
    track.mark(cursor.min(scale.last_column()).max(0), mark, theme::ACCENT.bold());
}
