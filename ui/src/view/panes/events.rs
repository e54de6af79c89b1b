//! The events around the cursor.

use ldtrace_model::timeline::{Class, RowId};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use crate::view::cells::{self, Text, duration, moment, span};
use crate::view::menu::{Mark, Scroll, after_gutter};
use crate::view::{View, theme};

const MAX_INDENT: usize = 6;
/// How many events are kept in sight on both sides of the cursor.
const CONTEXT: usize = 2;
/// In a narrower pane, the columns of who and how long are left out.
const WIDE: u16 = 56;

impl View<'_> {
    /// Also returns the pane's status.
    pub(super) fn draw_events(&mut self, buffer: &mut Buffer, area: Rect, mark: Mark) -> (Scroll, String) {
        let (position, height) = (self.list.position(self.cursor) as usize, usize::from(area.height));
        let mut scroll = Scroll { top: self.list.top as usize, height, length: self.list.len() as usize };
        // After a jump the cursor goes to the middle.
        let is_near = (scroll.top.saturating_sub(1)..=scroll.top + height).contains(&position);
        let context = if is_near { CONTEXT } else { height }.min(height.saturating_sub(1) / 2);
        scroll = scroll.showing(position.saturating_sub(context)..position + context + 1);
        self.list.top = scroll.top as u32;

        for (id, row) in (self.list.top..).map_while(|position| self.list.get(position)).zip(area.rows()) {
            let (event, is_wide) = (self.trace.timeline.span(id), area.width >= WIDE);
            let took = (is_wide && event.class.is_call() && self.trace.is_timed)
                .then(|| span(duration(event.end_ns - event.time_ns), theme::FAINT));
            cells::write_ends(
                buffer,
                after_gutter(row),
                &self.event_line(id, is_wide),
                &Line::from_iter(took),
            );
            if id == self.cursor {
                mark.draw(buffer, row);
            }
        }
        if scroll.length == 0 {
            cells::write(
                buffer,
                after_gutter(area),
                &span("No event passes the filter.", theme::FAINT).into(),
            );
        }
        let place = format!("{} of {}", (position + 1).min(scroll.length), scroll.length);
        let filter = &self.list.filter;
        (scroll, if filter.is_empty() { place } else { format!("{place} · {}", filter.text) })
    }

    fn event_line(&self, id: RowId, is_wide: bool) -> Text {
        let (timeline, label) = (self.trace.timeline, self.trace.label(id));
        let (event, process) = (timeline.span(id), timeline.process_of(id));
        let time_width = moment(timeline.end_ns, timeline.end_ns).len();
        let time = span(format!("{:>time_width$} ", moment(event.time_ns, timeline.end_ns)), theme::FAINT);
        let mut line = Line::from_iter(self.trace.is_timed.then_some(time));
        if timeline.threads.len() > 1 && is_wide || timeline.processes.len() > 1 {
            let tid = timeline.thread_of(id).tid;
            let who = match process.rank {
                Some(rank) => format!("r{rank}"),
                None => if is_wide { tid } else { process.pid }.to_string(),
            };
            let width = timeline.processes[0].pid.to_string().len();
            line.push_span(span(format!("{who:>width$} "), theme::FAINT));
        }

        let step =
            self.story().and_then(|story| story.step_at(id).map(|step| (step, story.clues[step].style)));
        line.push_span(match step {
            Some((step, style)) => span((step + 1) % 10, style.reversed()),
            None if event.class == Class::Fault => span(theme::FAULT_MARK, theme::ALARM),
            None if event.failed => span("!", theme::CAUTION),
            None => span(" ", theme::PLAIN),
        });

        let indent = (event.depth as usize).min(MAX_INDENT) + 1;
        line.push_span(span(" ".repeat(indent), theme::PLAIN));
        let emphasis = if self.list.is_match(id) { theme::STRONG.underlined() } else { theme::PLAIN };
        let verb_style =
            self.story().and_then(|story| story.alarm_at(id)).unwrap_or(theme::of_class(event.class));
        line.push_span(span(&label.verb, verb_style.patch(emphasis)));
        let object_style =
            if event.class == Class::Search && label.error.is_some() { theme::FAINT } else { theme::PLAIN };
        let parts = [
            (label.object, object_style.patch(emphasis)),
            (label.count.map(|count| format!("×{count}")).unwrap_or_default(), theme::STRONG),
            (label.library, theme::FAINT),
            (label.error.unwrap_or_default(), if event.failed { theme::CAUTION } else { theme::FAINT }),
        ];
        for (text, style) in parts.into_iter().filter(|(text, _)| !text.is_empty()) {
            line.extend([span(" ", theme::PLAIN), span(text, style)]);
        }
        line
    }
}
