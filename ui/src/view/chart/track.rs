//! One line of the chart, drawn by column.

use std::ops::RangeInclusive;

use ldtrace_model::timeline::{RowId, Timeline, partition_points};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;

use crate::view::cells::{fitted, span};
use crate::view::window::Window;

/// Turns times and rows into columns. Nothing that uses it takes longer for rows that share a column.
pub struct Scale {
    pub window: Window,
    pub columns: u16,
    /// When each column starts, and when the last ends.
    pub times_ns: Vec<u64>,
    /// The first row from each of those times.
    edges: Vec<usize>,
}

impl Scale {
    pub fn new(window: Window, columns: u16, timeline: &Timeline) -> Self {
        let times_ns: Vec<_> = (0..=columns).map(|column| window.time_at(column, columns)).collect();
        Self { window, columns, edges: timeline.first_from_each(&times_ns), times_ns }
    }

    pub fn column(&self, time_ns: u64) -> i32 {
        self.window.column(time_ns, self.columns)
    }

    pub fn last_column(&self) -> i32 {
        i32::from(self.columns) - 1
    }

    /// Splits rows by column, leaving out the empty ones. Column -1 has all the earlier rows.
    pub fn by_column<'a>(&self, rows: &'a [RowId]) -> impl Iterator<Item = (i32, &'a [RowId])> {
        let ends = partition_points(rows, &self.edges, |&row, edge| (row as usize) < edge);
        let columns = (-1..)
            .zip(ends)
            .scan(0, |start, (column, end)| Some((column, &rows[std::mem::replace(start, end)..end])));
        columns.filter(|(_, rows)| !rows.is_empty())
    }
}

/// What falls outside it is left out.
pub struct Track<'a> {
    pub buffer: &'a mut Buffer,
    pub area: Rect,
}

impl Track<'_> {
    fn width(&self) -> i32 {
        self.area.width.into()
    }

    pub fn fill(&mut self, columns: RangeInclusive<i32>, symbol: &str, style: Style) {
        for column in (*columns.start()).max(0)..=(*columns.end()).min(self.width() - 1) {
            let cell = &mut self.buffer[(self.area.x + column as u16, self.area.y)];
            cell.reset();
            cell.set_symbol(symbol).set_style(style);
        }
    }

    pub fn mark(&mut self, column: i32, symbol: &str, style: Style) {
        self.fill(column..=column, symbol, style);
    }

    pub fn put(&mut self, column: i32, text: &Span) {
        if (0..self.width()).contains(&column) {
            self.fill(column..=column + text.width() as i32 - 1, " ", Style::new());
            self.buffer.set_span(
                self.area.x + column as u16,
                self.area.y,
                text,
                (self.width() - column) as u16,
            );
        }
    }

    /// As much of the text as fits in these columns, if that is enough to read.
    pub fn write(&mut self, columns: RangeInclusive<i32>, text: impl FnOnce() -> String, style: Style) {
        const READABLE: i32 = 4;
        let (first, last) = ((*columns.start()).max(0), (*columns.end()).min(self.width() - 1));
        if last - first + 1 >= READABLE {
            self.put(first, &fitted(text(), (last - first + 1) as usize, style));
        }
    }

    /// A word near the start of a line, if all of it fits with some of the line left on both sides.
    pub fn caption(&mut self, columns: RangeInclusive<i32>, word: &str, style: Style) {
        let first = (*columns.start()).max(0) + 1;
        if first + (word.len() as i32) < (*columns.end()).min(self.width()) {
            self.put(first, &span(word, style));
        }
    }

    /// A mark with its text after it, or before it if there is no room.
    pub fn flag(&mut self, column: i32, mark: &str, text: &str, style: Style) {
        let after = span(format!("{mark} {text} "), style);
        let before = span(format!(" {text} {mark}"), style);
        let start = column + 1 - before.width() as i32;
        if column + after.width() as i32 <= self.width() + 1 || start < 0 {
            self.put(column, &after);
        } else if column < self.width() {
            self.put(start, &before);
        }
    }
}
