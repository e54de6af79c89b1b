//! Lays a [`Detail`](crate::view::detail::Detail) out.

use ldtrace_model::report::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use crate::stack::StackRow;
use crate::view::cells::{Text, fitted, flowing, hanging, span};
use crate::view::detail::Item;
use crate::view::menu::{Mark, Scroll};
use crate::view::source::Excerpt;
use crate::view::{View, theme};

/// `r15`, a space, 16 digits after `0x`, and a gap.
const REGISTER_COLUMNS: usize = 24;
/// A file name that is cut shorter says nothing.
const READABLE_COLUMNS: usize = 10;

impl View<'_> {
    pub(super) fn draw_detail(&mut self, buffer: &mut Buffer, area: Rect, mark: Mark) -> Scroll {
        let (detail, width) = (self.detail(), usize::from(area.width.saturating_sub(1)));
        let name_of = |item: &Item| if let Item::Field(name, ..) = item { name.len() } else { 0 };
        let name_width = detail.items.iter().map(name_of).max().unwrap_or(0);
        let mut items: Vec<_> = detail.items.iter().map(|item| lines(item, name_width, width)).collect();
        if let Some((item, excerpt)) = &detail.source {
            items[*item].extend(source_lines(excerpt));
        }
        detail.menu.draw(buffer, area, &items, mark)
    }
}

fn lines(item: &Item, name_width: usize, width: usize) -> Vec<Text> {
    match item {
        Item::Title(text, style) => flowing(Vec::new(), 0, text, *style, width),
        Item::Field(name, value, style) => {
            hanging(vec![span(format!("{name:name_width$} "), theme::FAINT)], value, *style, width)
        }
        Item::Heading(text) => {
            let name = span(format!("{text} "), theme::ACCENT);
            let rule = span("─".repeat(width.saturating_sub(name.width())), theme::FAINT);
            vec![Line::from(vec![name, rule])]
        }
        Item::Text(text, style) => flowing(Vec::new(), 2, text, *style, width),
        Item::Frame(frame, row) => {
            let values: Vec<_> =
                frame.arguments.iter().map(|(name, value)| format!("{name}={value}")).collect();
            let mut lines = vec![frame_line(frame, row, width)];
            if !values.is_empty() {
                lines.extend(hanging(vec![span("  ", theme::PLAIN)], &values.join(" "), theme::FAINT, width));
            }
            lines
        }
        Item::Registers(registers) => {
            let per_line =
                [4, 2].into_iter().find(|count| count * REGISTER_COLUMNS <= width + 2).unwrap_or(1);
            let cells = |(name, value): &(String, u64)| {
                [span(format!("{name:3} "), theme::FAINT), span(format!("{value:<#18x}  "), theme::PLAIN)]
            };
            registers.chunks(per_line).map(|registers| registers.iter().flat_map(cells).collect()).collect()
        }
    }
}

/// The function on the left and its library on the right, each with at least a share of the line.
fn frame_line(frame: &Frame, row: &StackRow, width: usize) -> Text {
    let library = fitted(&row.library, width / 2, if frame.unloaded { theme::ALARM } else { theme::LIBRARY });
    let room = width.saturating_sub(library.width() + 1);
    let source = frame.source().and_then(|source| row.text.rfind(&format!(" {source}")));
    let (name, remark) = row.text.split_at(source.unwrap_or(row.text.len()));
    let left_over = room.saturating_sub(name.len()).max(room / 3);
    let remark = fitted(
        remark,
        if left_over < remark.len().min(READABLE_COLUMNS) { 0 } else { left_over },
        theme::FAINT,
    );
    let name = fitted(name, room - remark.width(), if frame.plumbing { theme::FAINT } else { theme::PLAIN });
    let gap = width.saturating_sub(name.width() + remark.width() + library.width());
    Line::from(vec![name, remark, span(" ".repeat(gap), theme::PLAIN), library])
}

fn source_lines(excerpt: &Excerpt) -> impl Iterator<Item = Text> {
    let digits = excerpt.lines.last().map_or(0, |(number, _)| number.to_string().len());
    let lines = excerpt.lines.iter().map(move |(number, text)| {
        let (mark, style) =
            if *number == excerpt.place.line { ("▶", theme::STRONG) } else { (" ", theme::FAINT) };
        Line::from(vec![
            span(format!(" {mark}"), theme::ACCENT),
            span(format!("{number:digits$} │ "), theme::FAINT),
            span(text, style),
        ])
    });
    excerpt
        .is_newer
        .then(|| span("  this file has changed since the job ran", theme::CAUTION).into())
        .into_iter()
        .chain(lines)
}
