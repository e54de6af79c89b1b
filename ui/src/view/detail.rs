//! All that is known of one row.

use ldtrace_model::event::{Access, AccessKind, EventKind, Region};
use ldtrace_model::report::Frame;
use ldtrace_model::timeline::{Class, RowId};
use ratatui::style::Style;
use serde_json::Value;

use super::cells::{duration, moment};
use super::menu::Menu;
use super::source::{Excerpt, Place};
use super::story::Clue;
use super::{View, theme};
use crate::label::Label;
use crate::stack::{self, StackRow};

const MAX_PATHS: usize = 200;

pub enum Item {
    Title(String, Style),
    Field(&'static str, String, Style),
    Heading(String),
    Text(String, Style),
    Frame(Frame, StackRow),
    Registers(Vec<(String, u64)>),
}

/// What a detail is made from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Topic {
    pub row: RowId,
    /// By index of finding and of step.
    pub clue: Option<(usize, usize)>,
    pub shows_plumbing: bool,
}

pub struct Detail {
    pub topic: Topic,
    pub items: Vec<Item>,
    pub menu: Menu,
    /// The frame whose source is shown, by index of item.
    pub source: Option<(usize, Excerpt)>,
}

impl View<'_> {
    /// Made when it is first asked for, since its stack needs debug files.
    pub(super) fn detail(&mut self) -> &mut Detail {
        let topic = self.topic();
        let detail = self.detail.take().filter(|detail| detail.topic == topic).unwrap_or_else(|| {
            let items = Builder { view: self, topic, items: Vec::new() }.build();
            let source =
                items.iter().enumerate().find_map(|(index, item)| Some((index, self.source_of(item)?)));
            Detail { topic, items, menu: Menu::default(), source }
        });
        self.detail.insert(detail)
    }

    pub(super) fn select_detail(&mut self, choose: impl FnOnce(&mut Menu, usize)) {
        let detail = self.detail();
        choose(&mut detail.menu, detail.items.len());
        let Some(detail) = &self.detail else { return };
        let selected = detail.menu.selected;
        if let Some(excerpt) = self.source_of(&detail.items[selected]) {
            self.detail().source = Some((selected, excerpt));
        }
    }

    fn source_of(&self, item: &Item) -> Option<Excerpt> {
        let Item::Frame(frame, _) = item else { return None };
        let directory = &self.trace.timeline.process_of(self.topic().row).directory;
        Place::of(frame, directory.as_path())?.excerpt(self.trace.head.start_unix_ns)
    }
}

struct Builder<'v, 'a> {
    view: &'v View<'a>,
    topic: Topic,
    items: Vec<Item>,
}

impl Builder<'_, '_> {
    fn build(mut self) -> Vec<Item> {
        let (trace, row) = (self.view.trace, self.topic.row);
        match self.topic.clue.map(|(finding, step)| &self.view.stories[finding].clues[step]) {
            // The step's own stack was named when the job ended, and holds even if the files have changed since.
            Some(Clue { step, is_the_row, style, .. }) => {
                self.items.push(Item::Title(step.text.clone(), *style));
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
                }
            }
            None => {
                let style = theme::of_class(trace.timeline.span(row).class).bold();
                self.items.push(Item::Title(trace.label(row).title(), style));
                self.add_fault();
                self.add_fields();
                self.add_stack();
            }
        }
        self.add_registers();
        self.items
    }

    fn field(&mut self, name: &'static str, value: impl ToString) {
        let style = if name == "error" { theme::ALARM } else { theme::PLAIN };
        self.items.push(Item::Field(name, value.to_string(), style));
    }

    fn add_fields(&mut self) {
        let (trace, row) = (self.view.trace, self.topic.row);
        let (timeline, span) = (trace.timeline, trace.timeline.span(row));
        let mut fields = trace.with_line(row, |_, line| line.fields().to_vec());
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
        self.add_paths();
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
            let is_for_it = |&&row: &&RowId| crate::label::file_name(&trace.label(row).object) == name;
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

    fn add_fault(&mut self) {
        let EventKind::Signal(delivery) = self.view.trace.timeline.kind(self.topic.row) else { return };
        let Some(fault) = &delivery.fault else { return };
        if let Some(access) = &fault.access {
            let verb = match access.kind {
                AccessKind::Read => "read",
                AccessKind::Write => "write",
                AccessKind::Execute => "jump",
                AccessKind::Unknown => "access",
            };
            let names = self.view.files.register_names(fault.registers.len());
            let base = access.base_register.and_then(|register| names.get(usize::from(register)));
            let base = base.map(|name| format!(", through {name}")).unwrap_or_default();
            self.field("address", format!("{} ({verb}{base})", access.address));
            self.occupant(access).into_iter().for_each(|text| self.field("there", text));
        }
        fault.instruction.iter().for_each(|instruction| self.field("insn", instruction));
    }

    /// What is at an address, and what was.
    fn occupant(&self, access: &Access) -> Option<String> {
        let (trace, row) = (self.view.trace, self.topic.row);
        let now = match &access.region {
            Region::NotLookedUp => None,
            Region::Unmapped => Some("nothing is mapped".to_owned()),
            Region::PastMapping => Some("nothing is mapped, but a mapping ends just before".to_owned()),
            Region::Mapped { permissions, name } if name.is_empty() => {
                Some(format!("anonymous memory, {permissions}"))
            }
            Region::Mapped { permissions, name } => Some(format!("{name}, {permissions}")),
        };
        let Some(library) = access.location.library else { return now };
        let function = trace
            .lookup
            .function(access.location)
            .unwrap_or_else(|| format!("+{:#x}", access.location.offset));
        let place = format!("{function} ({})", trace.library(library).short_name());
        let tracks = trace.libraries(trace.timeline.thread_of(row).process);
        let life = tracks.iter().flat_map(|track| &track.lives).find(|life| life.library == library);
        let history = match life.and_then(|life| life.unload).filter(|&unload| unload < row) {
            Some(unload) => {
                let ago = trace.timeline.span(row).time_ns - trace.timeline.span(unload).time_ns;
                let when = if trace.is_timed { format!(" {} before", duration(ago)) } else { String::new() };
                format!("it was {place}, unloaded{when}")
            }
            None => format!("it is {place}"),
        };
        Some(now.map_or_else(|| history.clone(), |now| format!("{now}; {history}")))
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
            let mut rows = stack::folded(&[Frame { plumbing: false, ..frame.clone() }], &[]);
            let own = rows.pop();
            self.items.extend(rows.into_iter().map(|remark| Item::Text(remark.text, theme::FAINT)));
            self.items.extend(own.map(|row| Item::Frame(frame, row)));
        }
    }

    fn add_registers(&mut self) {
        let EventKind::Signal(delivery) = self.view.trace.timeline.kind(self.topic.row) else { return };
        let Some(fault) = delivery.fault.as_ref().filter(|fault| !fault.registers.is_empty()) else { return };
        let names = self.view.files.register_names(fault.registers.len());
        let registers: Vec<_> =
            names.iter().zip(&fault.registers).map(|(name, value)| (name.to_string(), value.0)).collect();
        self.items.push(Item::Heading("registers".into()));
        self.items.extend(registers.chunks(4).map(|registers| Item::Registers(registers.to_vec())));
    }
}
