//! A scrolling list whose items take one line or more.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::cells::{self, Text};
use super::theme;

#[derive(Default)]
pub struct Menu {
    pub selected: usize,
    /// In lines.
    top: usize,
    /// The item on each line, as last drawn.
    shown: Vec<usize>,
    /// How much of the selected item did not fit.
    lines_below: usize,
    /// An item, and how many of its lines have been scrolled past.
    skipped: (usize, usize),
}

impl Menu {
    /// The item that is this many places on, perhaps past the end. But one that is taller than the pane is
    /// first scrolled through.
    pub fn moved(&mut self, places: isize) -> usize {
        if places == 1 && self.lines_below > 0 {
            self.skipped = (self.selected, self.lines_skipped() + 1);
            return self.selected;
        }
        self.skipped.1 = 0;
        self.selected.saturating_add_signed(places)
    }

    fn lines_skipped(&self) -> usize {
        if self.skipped.0 == self.selected { self.skipped.1 } else { 0 }
    }

    pub fn item_at(&self, line: usize) -> Option<usize> {
        self.shown.get(line).copied()
    }

    /// Returns where it is scrolled to.
    pub fn draw(&mut self, buffer: &mut Buffer, area: Rect, items: &[Vec<Text>], mark: Mark) -> Scroll {
        self.selected = self.selected.min(items.len().saturating_sub(1));
        let lines_of = |items: &[Vec<Text>]| items.iter().map(Vec::len).sum::<usize>();
        let (first, own) = (lines_of(&items[..self.selected]), items.get(self.selected).map_or(0, Vec::len));
        let height = usize::from(area.height);
        let start = first + self.lines_skipped().min(own.saturating_sub(height));
        let scroll = Scroll { top: self.top, height, length: lines_of(items) }.showing(start..first + own);
        (self.top, self.lines_below) = (scroll.top, (first + own).saturating_sub(scroll.top + height));
        self.shown.clear();
        let lines =
            items.iter().enumerate().flat_map(|(item, lines)| lines.iter().map(move |line| (item, line)));
        for ((number, (item, line)), row) in lines.enumerate().skip(self.top).zip(area.rows()) {
            cells::write(buffer, after_gutter(row), line);
            if number == start {
                mark.draw(buffer, row);
            }
            self.shown.push(item);
        }
        scroll
    }
}

/// The first column of a list is for the mark.
pub fn after_gutter(area: Rect) -> Rect {
    Rect { x: area.x + 1, width: area.width.saturating_sub(1), ..area }
}

/// How the selected line is shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    None,
    Pointer,
    Focused,
}

impl Mark {
    pub fn draw(self, buffer: &mut Buffer, row: Rect) {
        if self != Self::None {
            cells::write(buffer, row, &cells::span("›", theme::ACCENT.bold()).into());
        }
        if self == Self::Focused {
            buffer.set_style(row, theme::SELECTED);
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Scroll {
    pub top: usize,
    pub height: usize,
    pub length: usize,
}

impl Scroll {
    /// Moves as little as it can. If the lines do not all fit, the first wins.
    pub fn showing(self, lines: std::ops::Range<usize>) -> Self {
        let top = self.top.max(lines.end.saturating_sub(self.height)).min(lines.start);
        Self { top: top.min(self.length.saturating_sub(self.height)), ..self }
    }
}
