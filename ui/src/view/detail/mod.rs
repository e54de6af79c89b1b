//! All that is known of one row.

mod builder;
mod fault;

use ldtrace_model::report::Frame;
use ldtrace_model::timeline::RowId;
use ratatui::style::Style;

use super::View;
use super::menu::Menu;
use super::source::{Excerpt, Place};
use crate::stack::StackRow;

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
            let items = builder::items(self, topic);
            let source =
                items.iter().enumerate().find_map(|(index, item)| Some((index, self.source_of(item)?)));
            Detail { topic, items, menu: Menu::default(), source }
        });
        self.detail.insert(detail)
    }

    pub(super) fn select_detail(&mut self, choose: impl FnOnce(&mut Menu) -> usize) {
        let detail = self.detail();
        let selected = choose(&mut detail.menu).min(detail.items.len() - 1);
        detail.menu.selected = selected;
        let Some(detail) = &self.detail else { return };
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
