//! Places the numbered steps of a finding under their moments, so that none hides another.

use std::ops::RangeInclusive;

use ratatui::text::Span;

use super::track::{Scale, Track};
use crate::view::cells::span;
use crate::view::lanes::EVIDENCE_LINES;
use crate::view::story::Story;
use crate::view::theme;

pub struct Callout {
    pub step: usize,
    pub column: i32,
    pub line: usize,
    columns: RangeInclusive<i32>,
    spans: Vec<Span<'static>>,
}

/// Steps that share a column are moved apart, so that their order shows.
pub fn place(story: &Story, current: Option<usize>, scale: &Scale) -> Vec<Callout> {
    let mut stems: Vec<(usize, i32)> = Vec::new();
    for (step, clue) in
        story.clues.iter().enumerate().filter(|(_, clue)| scale.window.contains(clue.step.time_ns))
    {
        let after_last = stems.last().map_or(0, |(_, column)| column + 1);
        stems.push((step, scale.column(clue.step.time_ns).max(after_last)));
    }

    let mut placed: Vec<Callout> = Vec::new();
    for &(step, column) in &stems {
        let clue = &story.clues[step];
        let style = if clue.is_alarm { theme::ALARM } else { theme::STRONG };
        let text_style = if current == Some(step) { style.reversed() } else { style };
        let text = span(format!("{} {}", step + 1, clue.step.label), text_style);
        let width = text.width() as i32;
        let shapes = [
            (column..=column + width, vec![span("╰", style), text.clone()]),
            (column - width..=column, vec![text, span("╯", style)]),
        ];
        let is_free = |line: usize, columns: &RangeInclusive<i32>| {
            let overlaps = |other: &Callout| {
                (other.line == line
                    && *other.columns.start() <= columns.end() + 1
                    && *columns.start() <= other.columns.end() + 1
                    && !(other.column + 1 == column
                        && *columns.start() == column
                        && *other.columns.end() == other.column))
                    || (other.line > line && columns.contains(&other.column))
            };
            let hides_later = |&(other, column): &(usize, i32)| other > step && columns.contains(&column);
            *columns.start() >= 0
                && *columns.end() <= scale.last_column()
                && !placed.iter().any(overlaps)
                && (line + 1 == EVIDENCE_LINES || !stems.iter().any(hides_later))
        };
        let mut choices = (0..EVIDENCE_LINES)
            .flat_map(|line| shapes.clone().map(|(columns, spans)| (line, columns, spans)));
        let (line, columns, spans) = choices
            .find(|(line, columns, _)| is_free(*line, columns))
            .unwrap_or_else(|| (0, column..=column, vec![span((step + 1) % 10, text_style)]));
        placed.push(Callout { step, column, line, columns, spans });
    }
    placed
}

impl Callout {
    pub fn draw(&self, track: &mut Track, line: usize) {
        if line < self.line {
            track.mark(
                self.column,
                "│",
                self.spans.iter().map(|span| span.style).fold(theme::PLAIN, |_, style| style).not_reversed(),
            );
        } else if line == self.line {
            let mut column = *self.columns.start();
            for span in &self.spans {
                track.put(column, span);
                column += span.width() as i32;
            }
        }
    }
}
