//! The line where a search or a filter is typed. Both take effect with every key.

use ldtrace_model::timeline::RowId;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::View;
use super::filter::Filter;
use super::panes::Pane;

pub struct Prompt {
    pub text: String,
    /// The filter to go back to. `None` for a search.
    pub earlier: Option<Filter>,
    origin: RowId,
}

/// Something that the cursor's row has, and others may share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trait {
    Process,
    Thread,
    Library,
    Kind,
}

impl View<'_> {
    pub(super) fn open_search(&mut self) {
        self.prompt = Some(Prompt { text: String::new(), earlier: None, origin: self.cursor });
        self.set_focus(Pane::Events);
    }

    pub(super) fn open_filter(&mut self) {
        let earlier = self.list.filter.clone();
        let text = if earlier.text.is_empty() { String::new() } else { format!("{} ", earlier.text) };
        self.prompt = Some(Prompt { text, earlier: Some(earlier), origin: self.cursor });
        self.set_focus(Pane::Events);
    }

    pub(super) fn type_into(&mut self, mut prompt: Prompt, key: KeyEvent) {
        let is_valid = prompt.earlier.is_none() || Filter::parse(&prompt.text).is_ok();
        match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Esc, _) | (KeyCode::Char('c' | 'g'), true) => {
                match prompt.earlier {
                    Some(filter) => self.set_filter(filter),
                    None => self.list.end_search(),
                }
                return self.go_to(prompt.origin);
            }
            (KeyCode::Enter, _) | (KeyCode::Char('j'), true) if is_valid => return,
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => _ = prompt.text.pop(),
            (KeyCode::Char('u'), true) => prompt.text.clear(),
            (KeyCode::Char('w'), true) => {
                prompt.text.truncate(prompt.text.trim_end().rfind(' ').map_or(0, |space| space + 1))
            }
            (KeyCode::Char(character), false) => prompt.text.push(character),
            _ => {}
        }
        self.go_to(prompt.origin);
        if prompt.earlier.is_some() {
            self.filter_by(&prompt.text);
        } else {
            self.list.needle = prompt.text.to_lowercase();
            self.list.search(prompt.origin, true);
        }
        self.prompt = Some(prompt);
    }

    pub(super) fn search_again(&mut self, is_forward: bool) {
        self.list.search(self.cursor + u32::from(is_forward), is_forward);
    }

    /// Keeps only the rows that share this with the cursor's, or stops doing so.
    pub(super) fn toggle_filter(&mut self, shared: Trait) {
        let timeline = self.trace.timeline;
        let process = timeline.process_of(self.cursor);
        let (key, value) = match shared {
            Trait::Process => {
                process.rank.map_or(("pid", process.pid.to_string()), |rank| ("rank", rank.to_string()))
            }
            Trait::Thread => ("thread", timeline.thread_of(self.cursor).tid.to_string()),
            Trait::Kind => ("kind", crate::events::name(&timeline.kind(self.cursor)).to_owned()),
            Trait::Library => match self.life_of_topic() {
                Some(life) => ("lib", self.trace.library(life.library).short_name()),
                None => return,
            },
        };
        self.filter_by(&self.list.filter.toggled(key, &value));
        self.set_focus(Pane::Events);
    }

    fn filter_by(&mut self, text: &str) {
        match Filter::parse(text) {
            Ok(filter) => self.set_filter(filter),
            Err(reason) => self.tell(reason),
        }
    }

    pub(super) fn set_filter(&mut self, filter: Filter) {
        self.list.set_filter(filter);
        self.arrange_lanes();
        self.follow_cursor();
    }
}
