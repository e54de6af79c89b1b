//! Every finding, and the evidence of the one that the timeline tells.

use ldtrace_model::report::RankList;
use ldtrace_model::words::file_name;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use crate::view::cells::{Text, hanging, span};
use crate::view::menu::{Mark, Scroll};
use crate::view::{View, theme};

/// In a pane with fewer lines than this, a step has only one.
const LINES_TO_WRAP: u16 = 14;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Item<'a> {
    Finding(usize),
    Step(usize),
    Remark(&'static str, &'a String),
}

impl<'a> View<'a> {
    fn findings_items(&self) -> Vec<Item<'a>> {
        let remarks = |label, texts: &'a [String]| texts.iter().map(move |text| Item::Remark(label, text));
        let mut items = Vec::new();
        for (index, story) in self.stories.iter().enumerate() {
            items.push(Item::Finding(index));
            if self.finding == Some(index) {
                items.extend((0..story.clues.len()).map(Item::Step));
                items.extend(
                    remarks("try", &story.finding.advice).chain(remarks("note", &story.finding.notes)),
                );
            }
        }
        let report = self.trace.report;
        items.extend(
            remarks("job", &report.failures)
                .chain(remarks("gap", report.unseen_ranks.as_slice()))
                .chain(remarks("gap", &report.not_seen)),
        );
        items
    }

    fn select_item(&mut self, wanted: Item) {
        let position = self.findings_items().iter().position(|&item| item == wanted);
        self.findings_menu.selected = position.unwrap_or(self.findings_menu.selected);
    }

    pub(in crate::view) fn select_step_in_findings(&mut self) {
        self.step.into_iter().for_each(|step| self.select_item(Item::Step(step)));
    }

    pub(in crate::view) fn select_in_findings(&mut self, index: usize) {
        let items = self.findings_items();
        self.findings_menu.selected = index.min(items.len().saturating_sub(1));
        match items.get(self.findings_menu.selected) {
            Some(&Item::Finding(finding)) if self.finding != Some(finding) => {
                self.show_finding(finding);
                self.select_item(Item::Finding(finding));
            }
            Some(&Item::Step(step)) => self.go_to_step(step),
            _ => {}
        }
    }

    pub(super) fn draw_findings(&mut self, buffer: &mut Buffer, area: Rect, mark: Mark) -> Scroll {
        let width = usize::from(area.width.saturating_sub(1));
        let lines = |item| match item {
            Item::Finding(index) => vec![self.finding_line(index)],
            Item::Step(step) => self
                .step_lines(step, if area.height >= LINES_TO_WRAP { width } else { usize::from(u16::MAX) }),
            Item::Remark(label, text) => {
                let style = if label == "try" { theme::HEALTHY } else { theme::FAINT };
                hanging(vec![span(format!("{label:4} "), style)], text, theme::PLAIN, width)
            }
        };
        let mut items: Vec<_> = self.findings_items().into_iter().map(lines).collect();
        if self.stories.is_empty() {
            items.push(vec![span("There are no findings.", theme::FAINT).into()]);
        }
        self.findings_menu.draw(buffer, area, &items, mark)
    }

    fn finding_line(&self, index: usize) -> Text {
        let story = &self.stories[index];
        let (mark, style) = theme::of_severity(story.finding.severity);
        let text = match &story.finding.ranks[..] {
            _ if self.finding != Some(index) => story.finding.summary.clone(),
            [] => format!("in {}", self.groups.of(story.process).name),
            ranks => format!("in {}", RankList(ranks)),
        };
        Line::from(vec![
            span(format!("{mark} {} ", story.finding.kind.name()), style),
            span(text, theme::FAINT),
        ])
    }

    fn step_lines(&self, step: usize, width: usize) -> Vec<Text> {
        let clues = self.story().map_or(&[][..], |story| &story.clues);
        let label_width = clues.iter().map(|clue| clue.step.label.len()).max().unwrap_or(0);
        let clue = &clues[step];
        let style = clue.style;
        let lead = span(format!("{} {:label_width$} ", step + 1, clue.step.label), style);
        hanging(vec![lead], &without_directories(&clue.step.text), theme::PLAIN, width)
    }
}

/// Of the quoted paths in a text.
fn without_directories(text: &str) -> String {
    let parts = text.split('"').enumerate();
    let parts = parts.map(|(index, part)| {
        if index % 2 == 1 && part.starts_with(['/', '.']) && !part.contains(' ') {
            file_name(part)
        } else {
            part
        }
    });
    parts.collect::<Vec<_>>().join("\"")
}
