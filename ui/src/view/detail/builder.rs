//! Lists a row's fields, the paths that it tried, and its stack.

use ldtrace_model::report::Frame;
use ldtrace_model::timeline::{Class, RowId};
use ldtrace_model::words::file_name;
use serde_json::Value;

use super::{Item, Topic};
use crate::label::Label;
use crate::stack;
use crate::view::cells::{duration, moment};
use crate::view::story::Clue;
use crate::view::{View, theme};

const MAX_PATHS: usize = 200;

/// There is always a title.
pub fn items(view: &View, topic: Topic) -> Vec<Item> {
    Builder { view, topic, items: Vec::new() }.build()
}

pub struct Builder<'v, 'a> {
    pub view: &'v View<'a>,
    pub topic: Topic,
    pub items: Vec<Item>,
}

impl Builder<'_, '_> {
    fn build(mut self) -> Vec<Item> {
        let (trace, row) = (self.view.trace, self.topic.row);
        match self.topic.clue.map(|(finding, step)| &self.view.stories[finding].clues[step]) {
            // The step's own stack was named when the job ended, and holds even if the files have changed since.
            Some(Clue { step, is_the_row, style, .. }) => {
                self.items.push(Item::Title(format!("{}: {}", step.label, step.text), *style));
                if *is_the_row {
                    self.add_fault();
                }
                if self.items.iter().any(|item| matches!(item, Item::Field("address", ..))) {
                    // The fields say all that the step's text does.
                    self.items[0] = Item::Title(trace.label(row).title(), theme::ALARM);
                }
                self.add_frames(step.stack.clone());
                if *is_the_row {
                    self.items.push(Item::Heading(trace.label(row).verb));
                    self.add_fields();
                    self.add_paths();
                }
            }
            None => {
                let style = theme::of_class(trace.timeline.span(row).class).bold();
                self.items.push(Item::Title(trace.label(row).title(), style));
                self.add_fault();
                self.add_fields();
                // After a failure, the paths say more than the stack.
                if trace.timeline.span(row).failed {
                    self.add_paths();
                    self.add_stack();
                } else {
                    self.add_stack();
                    self.add_paths();
                }
            }
        }
        self.add_registers();
        self.items
    }

    pub fn field(&mut self, name: &'static str, value: impl ToString) {
        let style = if name == "error" { theme::ALARM } else { theme::PLAIN };
        self.items.push(Item::Field(name, value.to_string(), style));
    }

    fn add_fields(&mut self) {
        let (trace, row) = (self.view.trace, self.topic.row);
        let (timeline, span) = (trace.timeline, trace.timeline.span(row));
        let mut fields = trace.with_line(row, |line| line.fields().to_vec());
        fields.sort_by_key(|(key, _)| *key != "error");
        let word = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        for (key, value) in fields {
            match (key, &value) {
                ("duration_ns", _) => self.field("took", duration(value.as_u64().unwrap_or(0))),
                ("address" | "instruction", _) if span.class == Class::Fault => {}
                (_, Value::Array(words)) => {
                    self.field(key, words.iter().map(word).collect::<Vec<_>>().join(" "))
                }
                _ => self.field(key, word(&value)),
            }
        }
        if span.class.is_call() && !span.has_returned() {
            self.field("result", "it was not seen to return");
        }
        let thread = timeline.thread_of(row);
        if trace.is_timed {
            self.field("at", moment(span.time_ns, span.time_ns));
        }
        let (process, pid) = (trace.process_name(thread.process), timeline.process_of(row).pid);
        self.field("in", format!("{process}, pid {pid}, {}", trace.thread_name(span.thread as usize)));
        let calls: Vec<_> = timeline.enclosing(row).map(|call| trace.label(call).title()).collect();
        if !calls.is_empty() {
            self.field("inside", calls.join(" < "));
        }
    }

    /// Those inside a call, or those that led up to a load.
    fn add_paths(&mut self) {
        let (trace, row) = (self.view.trace, self.topic.row);
        let (timeline, span) = (trace.timeline, trace.timeline.span(row));
        let is_search = |&&row: &&RowId| timeline.span(row).class == Class::Search;
        let mut searches: Vec<_> =
            timeline.inside(row).iter().take(4 * MAX_PATHS).filter(is_search).collect();
        if let (Class::Load, Some(library)) = (span.class, span.library) {
            let (name, level) =
                (trace.library(library).short_name(), &timeline.thread_of(row).levels[span.level()]);
            let earlier = level[..level.partition_point(|&other| other < row)].iter().rev();
            let batch =
                earlier.take_while(|&&row| matches!(timeline.span(row).class, Class::Search | Class::Load));
            let is_for_it = |&&row: &&RowId| file_name(&trace.label(row).object) == name;
            searches = batch.take(4 * MAX_PATHS).filter(is_search).filter(is_for_it).collect();
            searches.reverse();
        }
        self.items.extend((!searches.is_empty()).then(|| Item::Heading("paths tried".into())));
        for &search in searches.iter().take(MAX_PATHS) {
            self.items.push(match trace.label(*search) {
                Label { object, error: Some(error), .. } => {
                    let reason = error.split(" (os error").next().unwrap_or_default();
                    Item::Text(format!("✗ {object}: {reason}"), theme::FAINT)
                }
                Label { object, .. } => Item::Text(format!("✓ {object}"), theme::HEALTHY),
            });
        }
        self.items.extend(
            (searches.len() > MAX_PATHS)
                .then(|| Item::Text("… the event list has the rest".into(), theme::FAINT)),
        );
    }

    /// A row that has no stack was caused by the call that it is in.
    fn add_stack(&mut self) {
        let (trace, row) = (self.view.trace, self.topic.row);
        let mut rows = std::iter::once(row).chain(trace.timeline.enclosing(row));
        if let Some((owner, stack)) = rows.find_map(|row| Some((row, trace.timeline.kind(row).stack()?))) {
            let heading = if owner == row {
                "stack".into()
            } else {
                format!("stack of its {}", trace.label(owner).verb)
            };
            self.items.push(Item::Heading(heading));
            self.add_frames(trace.lookup.stack(stack));
        }
    }

    fn add_frames(&mut self, frames: Vec<Frame>) {
        for frame in frames.into_iter().filter(|frame| self.topic.shows_plumbing || !frame.plumbing) {
            let mut rows =
                stack::folded(&[Frame { plumbing: false, arguments: Vec::new(), ..frame.clone() }], &[]);
            let own = rows.pop();
            self.items.extend(rows.into_iter().map(|remark| Item::Text(remark.text, theme::FAINT)));
            self.items.extend(own.map(|row| Item::Frame(frame, row)));
        }
    }
}
