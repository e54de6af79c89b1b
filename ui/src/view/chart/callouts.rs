//! Places the numbered steps of a finding under their moments, so that none hides another.

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use ratatui::style::Style;
use ratatui::text::Span;

use super::track::{Scale, Track};
use crate::view::cells::span;
use crate::view::story::Story;

pub struct Callout {
    pub step: usize,
    /// Of its stem, which comes down to its line.
    pub column: i32,
    style: Style,
    shape: Shape,
}

#[derive(Clone)]
struct Shape {
    line: usize,
    columns: RangeInclusive<i32>,
    spans: Vec<Span<'static>>,
}

/// Steps that share a column are moved apart, so that their order shows.
fn stems(story: &Story, scale: &Scale) -> Vec<(usize, i32)> {
    let mut stems: Vec<(usize, i32)> = Vec::new();
    for (step, clue) in
        story.clues.iter().enumerate().filter(|(_, clue)| scale.window.contains(clue.step.time_ns))
    {
        let after_last = stems.last().map_or(0, |(_, column)| column + 1);
        stems.push((step, scale.column(clue.step.time_ns).max(after_last)));
    }
    stems
}

/// Each takes the highest line on which it hides no other stem or name. Where steps crowd, the first
/// go lowest, and so form stairs. One that fits nowhere has only its number.
pub fn place(story: &Story, current: Option<usize>, lines: usize, scale: &Scale) -> Vec<Callout> {
    let stems = stems(story, scale);
    let mut placed: Vec<Callout> = Vec::new();
    for &(step, column) in &stems {
        let clue = &story.clues[step];
        let style = clue.style;
        let text_style = if current == Some(step) { style.reversed() } else { style };
        let text = span(format!("{} {}", step + 1, clue.step.label), text_style);
        let width = text.width() as i32;
        let shapes = (0..lines).flat_map(|line| {
            let right =
                Shape {
                    line, columns: column..=column + width, spans: vec![span("╰", style), text.clone()]
                };
            [
                right,
                Shape {
                    line, columns: column - width..=column, spans: vec![text.clone(), span("╯", style)]
                },
            ]
        });
        let is_in_sight =
            |shape: &Shape| *shape.columns.start() >= 0 && *shape.columns.end() <= scale.last_column();
        let free: Vec<_> = shapes
            .filter(is_in_sight)
            .filter(|shape| !placed.iter().any(|other| other.meets(shape, column)))
            .collect();
        let hides_later = |shape: &Shape| {
            stems.iter().any(|(other, column)| *other > step && shape.columns.contains(column))
        };
        let lowest = || free.iter().rfind(|shape| *shape.columns.start() == column && shape.line > 0);
        let shape =
            free.iter().find(|shape| !hides_later(shape)).or_else(lowest).cloned().unwrap_or_else(|| Shape {
                line: 0,
                columns: column..=column,
                spans: vec![span((step + 1) % 10, text_style)],
            });
        placed.push(Callout { step, column, style, shape });
    }
    placed
}

impl Callout {
    /// Whether a later shape, whose stem is at this column, would cross it.
    fn meets(&self, later: &Shape, stem: i32) -> bool {
        match self.shape.line.cmp(&later.line) {
            Ordering::Less => self.shape.columns.contains(&stem),
            // Two names need a space between them.
            Ordering::Equal => {
                *later.columns.start() <= self.shape.columns.end() + i32::from(*later.columns.start() != stem)
            }
            Ordering::Greater => later.columns.contains(&self.column),
        }
    }

    pub fn draw(&self, track: &mut Track, line: usize) {
        if line < self.shape.line {
            track.mark(self.column, "│", self.style);
        } else if line == self.shape.line {
            let mut column = *self.shape.columns.start();
            for span in &self.shape.spans {
                track.put(column, span);
                column += span.width() as i32;
            }
        }
    }
}
