//! Fits text to a terminal's cells. All text reaches the screen through here, and so is escaped.

use std::fmt::Display;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_truncate::UnicodeTruncateStr;
use unicode_width::UnicodeWidthStr;

use crate::Plain;

pub type Text = Line<'static>;

pub fn span(text: impl Display, style: Style) -> Span<'static> {
    Span::styled(Plain(text).to_string(), style)
}

/// With an ellipsis, if it had to be cut.
pub fn fitted(text: impl Display, width: usize, style: Style) -> Span<'static> {
    let whole = span(text, style);
    if whole.content.width() <= width {
        return whole;
    }
    let ellipsis = if width > 0 { "…" } else { "" };
    Span::styled(format!("{}{ellipsis}", whole.content.unicode_truncate(width.saturating_sub(1)).0), style)
}

/// Text that wraps under itself, after a lead.
pub fn hanging(lead: Vec<Span<'static>>, text: &str, style: Style, width: usize) -> Vec<Text> {
    let indent = lead.iter().map(Span::width).sum();
    flowing(lead, indent, text, style, width)
}

/// Text that starts after a lead, and goes on at an indent.
pub fn flowing(lead: Vec<Span<'static>>, indent: usize, text: &str, style: Style, width: usize) -> Vec<Text> {
    let [first, later] = [lead.iter().map(Span::width).sum(), indent].map(|cells| " ".repeat(cells));
    let options = textwrap::Options::new(width)
        .initial_indent(&first)
        .subsequent_indent(&later)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    let (text, mut lead) = (Plain(text).to_string(), Some(lead));
    let lines = textwrap::wrap(&text, options).into_iter().map(|line| match lead.take() {
        Some(mut spans) => {
            spans.push(Span::styled(line.get(first.len()..).unwrap_or_default().to_owned(), style));
            Line::from(spans)
        }
        None => Line::from(Span::styled(line.into_owned(), style)),
    });
    lines.collect()
}

/// On the first line of the area, with an ellipsis if it does not fit.
pub fn write(buffer: &mut Buffer, area: Rect, line: &Line) {
    if area.is_empty() {
        return;
    }
    buffer.set_line(area.x, area.y, line, area.width);
    if line.width() > area.width.into() {
        buffer[(area.right() - 1, area.y)].set_symbol("…");
    }
}

/// Both ends of one line. The left gives way.
pub fn write_ends(buffer: &mut Buffer, area: Rect, left: &Line, right: &Line) {
    let taken = (right.width() as u16).min(area.width);
    write(buffer, Rect { width: area.width.saturating_sub(taken + u16::from(taken > 0)), ..area }, left);
    write(buffer, Rect { x: area.right() - taken, width: taken, ..area }, right);
}

/// Three digits and a unit.
pub fn duration(nanoseconds: u64) -> String {
    let (unit, name) = unit_of(nanoseconds);
    let value = nanoseconds as f64 / unit as f64;
    let decimals = if unit == 1 || value >= 100.0 { 0 } else { 1 + usize::from(value < 10.0) };
    format!("{value:.decimals$}{name}")
}

/// A moment, to the microsecond, in the unit that suits a trace of this length.
pub fn moment(time_ns: u64, end_ns: u64) -> String {
    match unit_of(end_ns) {
        (_, "s") => format!("{:.6}s", time_ns as f64 / 1e9),
        _ => format!("{:.3}ms", time_ns as f64 / 1e6),
    }
}

pub fn unit_of(nanoseconds: u64) -> (u64, &'static str) {
    let units = [(1_000_000_000, "s"), (1_000_000, "ms"), (1000, "µs")];
    units.into_iter().find(|&(unit, _)| nanoseconds >= unit).unwrap_or((1, "ns"))
}
