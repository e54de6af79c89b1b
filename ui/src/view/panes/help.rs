//! The keys and the marks, over everything else.

use ldtrace_model::timeline::Class;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Margin, Rect};
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui::widgets::{Block, BorderType, Clear, Widget};

use crate::view::cells::{self, Text, span};
use crate::view::keys::HELP;
use crate::view::menu::Scroll;
use crate::view::{View, theme};

const COLUMN_WIDTH: u16 = 38;

fn topic(name: &str, entries: impl Iterator<Item = (String, Style, &'static str)>) -> Vec<Text> {
    let entries = entries.map(|(keys, style, meaning)| {
        Line::from(vec![span(format!(" {keys:10} "), style), span(meaning, theme::PLAIN)])
    });
    std::iter::once(span(name, theme::STRONG).into()).chain(entries).collect()
}

fn legend() -> Vec<Text> {
    let of = |classes: &[Class], meaning| {
        let marks: Vec<_> = classes.iter().map(|&class| theme::mark_of(class)).collect();
        (marks.join(" "), theme::of_class(classes[0]), meaning)
    };
    let marks = [
        ("┣━━━┫╌╌╌".into(), theme::LIBRARY, "loaded, then unloaded"),
        ("†┅┅┅".into(), theme::CAUTION, "its destructors have run"),
        ("✗ ▲".into(), theme::ALARM, "error or fault, warning"),
        ("▌ !".into(), theme::LIBRARY, "short call, failed call"),
        of(&[Class::Load, Class::Unload, Class::Signal], "load, unload, signal"),
        of(&[Class::Fork, Class::Exec, Class::Other], "fork, exec, other"),
        ("▁▃▅▂".into(), theme::FAINT, "how many events"),
    ];
    topic("Marks", marks.into_iter())
}

impl View<'_> {
    pub(super) fn draw_help(&mut self, buffer: &mut Buffer, screen: Rect) {
        let [moving, time, following, finding] = HELP.map(|(name, keys)| {
            topic(name, keys.iter().map(|&(keys, meaning)| (keys.to_owned(), theme::ACCENT.bold(), meaning)))
        });
        let mut columns = vec![
            [moving, time, finding].join(&Line::default()),
            [following, legend()].join(&Line::default()),
        ];
        if screen.width < 2 * COLUMN_WIDTH + 4 {
            columns = vec![columns.join(&Line::default())];
        }
        let length = columns.iter().map(Vec::len).max().unwrap_or(0);
        let width = COLUMN_WIDTH * columns.len() as u16 + 4;
        let area = screen.centered(Constraint::Max(width), Constraint::Max(length as u16 + 2));
        Clear.render(area, buffer);
        let title = span(" Keys ", theme::ACCENT.bold().reversed());
        Block::bordered()
            .border_type(BorderType::Thick)
            .border_style(theme::ACCENT)
            .title(title)
            .render(area, buffer);

        let inner = area.inner(Margin::new(2, 1));
        let top = self.help.unwrap_or(0).min(length.saturating_sub(inner.height.into()));
        self.help = Some(top);
        for (index, lines) in (0..).zip(&columns) {
            let column =
                Rect { x: inner.x + index * COLUMN_WIDTH, width: COLUMN_WIDTH, ..inner }.intersection(inner);
            lines.iter().skip(top).zip(column.rows()).for_each(|(line, row)| cells::write(buffer, row, line));
        }
        super::draw_scrollbar(buffer, area, Scroll { top, height: inner.height.into(), length });
    }
}
