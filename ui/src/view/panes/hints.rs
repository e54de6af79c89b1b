//! The last line: the keys that matter now, a notice, or what is being typed.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Line;
use unicode_truncate::UnicodeTruncateStr;

use super::Pane;
use crate::Plain;
use crate::view::cells::{self, Text, fitted, span};
use crate::view::{View, filter, theme};

type Hint = (&'static str, &'static str);

const ALWAYS: [Hint; 2] = [("?", "help"), ("q", "quit")];

impl View<'_> {
    pub(super) fn draw_hints(&self, frame: &mut Frame, area: Rect) {
        let width = usize::from(area.width);
        let progress = self.list.progress().map(|(task, share)| format!("{task} {:.0}%", 100.0 * share));
        let notice = self.notice.clone().or(progress).map(|text| format!(" {text} "));
        let Some(prompt) = &self.prompt else {
            let always = hint_line(&ALWAYS, width);
            let left = match notice {
                Some(text) => span(text, theme::CAUTION.bold()).into(),
                None => hint_line(&self.hints(), width.saturating_sub(always.width() + 1)),
            };
            return cells::write_ends(frame.buffer_mut(), area, &left, &always);
        };
        let (name, aid) = if prompt.earlier.is_some() {
            (" filter ", filter::KEYS)
        } else {
            (" search ", "Enter keeps, Esc cancels")
        };
        let typed = Plain(&prompt.text).to_string();
        let typed = typed.unicode_truncate_start(width.saturating_sub(name.len() + 2)).0;
        let left = Line::from(vec![
            span(name, theme::ACCENT.bold().reversed()),
            span(format!(" {typed}"), theme::PLAIN),
        ]);
        let room = width.saturating_sub(left.width() + 2);
        let right =
            notice.map_or_else(|| fitted(aid, room, theme::FAINT), |text| fitted(text, room, theme::CAUTION));
        cells::write_ends(frame.buffer_mut(), area, &left, &right.into());
        frame.set_cursor_position((area.x + (left.width() as u16).min(area.width - 1), area.y));
    }

    /// The most useful first, since the last may not fit.
    fn hints(&self) -> Vec<Hint> {
        if self.help.is_some() {
            return vec![("↑↓", "scroll"), ("Esc", "close")];
        }
        let mut hints = Vec::new();
        if self.is_maximized {
            hints.push(("z", "all panes"));
        }
        if !self.list.needle.is_empty() {
            hints.extend([("n N", "next match"), ("Esc", "end search")]);
        } else if !self.list.filter.is_empty() {
            hints.push(("Esc", "end filter"));
        }
        hints.extend_from_slice(match self.focus {
            Pane::Timeline => &[
                ("↑↓", "lane"),
                ("←→", "event"),
                ("Enter", "open"),
                ("+-", "zoom"),
                ("Tab", "pane"),
                ("H L", "pan"),
            ],
            Pane::Findings => {
                &[("↑↓", "evidence"), ("Tab", "pane"), ("+-", "zoom"), ("e", "edit"), ("z", "full size")]
            }
            Pane::Events => {
                &[("↑↓", "event"), ("/", "search"), ("f", "filter"), ("o u", "load, unload"), ("Tab", "pane")]
            }
            Pane::Libraries => {
                &[("↑↓", "library"), ("o u", "its load, unload"), ("←→", "time"), ("Tab", "pane")]
            }
            Pane::Detail => {
                &[("↑↓", "frame"), ("e", "edit"), ("z", "full size"), ("v", "all frames"), ("Tab", "pane")]
            }
        });
        if self.stories.len() > 1 {
            hints.insert(1.min(hints.len()), ("] [", "finding"));
        }
        hints.extend([
            ("/", "search"),
            ("f", "filter"),
            ("+-", "zoom"),
            ("0", "whole job"),
            ("o u", "load, unload"),
        ]);
        let mut keys = rustc_hash::FxHashSet::default();
        hints.retain(|hint| keys.insert(hint.0));
        hints
    }
}

/// As many as fit.
fn hint_line(hints: &[Hint], width: usize) -> Text {
    let mut line = Line::default();
    for (keys, meaning) in hints {
        let spans =
            [span(format!(" {keys} "), theme::ACCENT.bold()), span(format!("{meaning} "), theme::FAINT)];
        if line.width() + spans[0].width() + spans[1].width() > width {
            break;
        }
        line.extend(spans);
    }
    line
}
