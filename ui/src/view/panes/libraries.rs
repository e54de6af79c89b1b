//! What was loaded at the cursor's moment.

use ldtrace_model::timeline::Life;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::Pane;
use crate::view::cells::{Text, moment, span};
use crate::view::menu::{Mark, Scroll};
use crate::view::tree::Branch;
use crate::view::{View, theme};

impl View<'_> {
    pub(in crate::view) fn select_library(&mut self, index: usize) {
        let tree = self.library_tree();
        self.libraries_menu.selected = index.min(tree.len().saturating_sub(1));
        self.library = tree.get(self.libraries_menu.selected).map(|branch| branch.life.load);
    }

    /// Also returns the pane's status.
    pub(super) fn draw_libraries(&mut self, buffer: &mut Buffer, area: Rect, mark: Mark) -> (Scroll, String) {
        let (timeline, tree) = (self.trace.timeline, self.library_tree());
        if self.library.is_none() {
            let library = timeline.span(self.cursor).library;
            let index = tree.iter().position(|branch| Some(branch.life.library) == library).unwrap_or(0);
            self.libraries_menu.selected = index;
            self.library =
                tree.get(index).map(|branch| branch.life.load).filter(|_| self.focus == Pane::Libraries);
        }
        let mut items: Vec<_> = tree.iter().map(|branch| vec![self.branch_line(branch)]).collect();
        if items.is_empty() {
            items.push(vec![span("Nothing is loaded yet.", theme::FAINT).into()]);
        }
        let loaded = tree.iter().filter(|branch| !self.is_unloaded(&branch.life)).count();
        let mut status = format!("{loaded} in {}", self.trace.process_name(self.process()));
        status.extend(self.trace.is_timed.then(|| format!(" at {}", moment(self.now(), self.now()))));
        (self.libraries_menu.draw(buffer, area, &items, mark), status)
    }

    fn branch_line(&self, Branch { life, stem, origin }: &Branch) -> Text {
        let library = self.trace.library(life.library);
        let is_destroyed = life.destroyed_ns.is_some_and(|time_ns| time_ns <= self.now());
        let (style, remark) = if self.is_unloaded(life) {
            (theme::CAUTION.crossed_out(), span(" × unloaded", theme::CAUTION))
        } else if is_destroyed {
            (theme::PLAIN, span(" † destroyed", theme::CAUTION))
        } else if origin.is_opened {
            (theme::LIBRARY, span(" dlopen", theme::FAINT))
        } else {
            (theme::PLAIN, span("", theme::PLAIN))
        };
        Line::from(vec![span(stem, theme::FAINT), span(library.short_name(), style), remark])
    }

    fn is_unloaded(&self, life: &Life) -> bool {
        life.unload.is_some_and(|unload| unload <= self.cursor)
    }
}
