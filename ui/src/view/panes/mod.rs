//! Lays the screen out, and frames its panes.

mod banner;
mod detail;
mod events;
mod findings;
mod help;
mod hints;
mod libraries;

pub use banner::draw_loading;

use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Margin, Rect};
use ratatui::text::Line;
use ratatui::widgets::{Block, BorderType, Widget};

use super::cells::{self, duration, moment, span};
use super::menu::{Mark, Scroll};
use super::{View, theme};

const SMALLEST: (u16, u16) = (50, 14);
/// From this width the findings have a place of their own.
const WIDE: u16 = 150;
const TALL: u16 = 36;
/// The border and the axis.
const CHART_FRAME_LINES: u16 = 3;
const MIN_LIST_LINES: u16 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pane {
    Timeline,
    Findings,
    Events,
    Libraries,
    Detail,
}

impl Pane {
    pub const ALL: [Self; 5] = [Self::Timeline, Self::Findings, Self::Events, Self::Libraries, Self::Detail];

    pub fn next(self, places: isize) -> Self {
        Self::ALL[(self as isize + places).rem_euclid(Self::ALL.len() as isize) as usize]
    }

    pub fn is_list(self) -> bool {
        !matches!(self, Self::Timeline | Self::Detail)
    }
}

/// Where things were last drawn.
#[derive(Default)]
pub struct Areas {
    /// With their borders. Empty for a pane that is hidden.
    panes: [Rect; Pane::ALL.len()],
    pub tabs: Vec<(Rect, Pane)>,
    pub tracks: Rect,
}

impl Areas {
    pub fn of(&self, pane: Pane) -> Rect {
        self.panes[pane as usize]
    }
}

impl View<'_> {
    pub fn draw(&mut self, frame: &mut Frame) {
        let screen = frame.area();
        self.areas = Areas { tracks: Rect { height: 0, ..self.areas.tracks }, ..Areas::default() };
        if screen.width < SMALLEST.0 || screen.height < SMALLEST.1 {
            let text =
                format!("This window is too small: the view needs {}x{}. q quits.", SMALLEST.0, SMALLEST.1);
            let lines = cells::hanging(Vec::new(), &text, theme::PLAIN, screen.width.into());
            return lines
                .iter()
                .zip(screen.rows())
                .for_each(|(line, row)| cells::write(frame.buffer_mut(), row, line));
        }
        if std::mem::replace(&mut self.lanes.is_roomy, screen.height >= TALL) != self.lanes.is_roomy {
            self.fill_chart();
        }

        let buffer = frame.buffer_mut();
        let rest = banner::draw(buffer, screen, self.trace.head, Some(self.trace.report), self.finding);
        let [body, hints] = Layout::vertical([Fill(1), Length(1)]).areas(rest);
        for (area, tabs) in self.places(body) {
            self.draw_pane(buffer, area, tabs);
        }
        if self.help.is_some() {
            self.draw_help(buffer, Rect { height: screen.height - 1, ..screen });
        }
        self.draw_hints(frame, hints);
    }

    /// Each with the panes that take turns in it.
    fn places(&self, body: Rect) -> Vec<(Rect, &'static [Pane])> {
        use Pane::*;
        const LISTS: &[Pane] = &[Findings, Events, Libraries];
        if self.is_maximized {
            return vec![(body, &Pane::ALL)];
        }
        let lines = |lanes: usize| lanes.min(body.height.into()) as u16 + CHART_FRAME_LINES;
        let usual = lines(self.lanes.list.len()).min(body.height * 11 / 20);
        let for_story = lines(self.lanes.story.end).min(body.height.saturating_sub(MIN_LIST_LINES));
        let [chart, lower] = Layout::vertical([Length(usual.max(for_story)), Fill(1)]).areas(body);
        if body.width >= WIDE && !self.stories.is_empty() {
            let [findings, lists, detail] = Layout::horizontal([Fill(1); 3]).areas(lower);
            vec![(chart, &[Timeline]), (findings, &LISTS[..1]), (lists, &LISTS[1..]), (detail, &[Detail])]
        } else {
            let [lists, detail] = Layout::horizontal([Fill(11), Fill(10)]).areas(lower);
            vec![(chart, &[Timeline]), (lists, LISTS), (detail, &[Detail])]
        }
    }

    fn draw_pane(&mut self, buffer: &mut Buffer, area: Rect, tabs: &[Pane]) {
        let pane = [self.focus, self.listed].into_iter().find(|pane| tabs.contains(pane)).unwrap_or(tabs[0]);
        self.areas.panes[pane as usize] = area;
        let is_focused = pane == self.focus;
        let border = if is_focused { theme::ACCENT } else { theme::FAINT };
        let kind = if is_focused { BorderType::Thick } else { BorderType::Rounded };
        Block::bordered().border_type(kind).border_style(border).render(area, buffer);
        self.draw_tabs(buffer, area, tabs, pane);

        let (inner, mark) =
            (area.inner(Margin::new(1, 1)), if is_focused { Mark::Focused } else { Mark::Pointer });
        let (scroll, status) = match pane {
            Pane::Timeline => (self.draw_chart(buffer, inner), String::new()),
            Pane::Findings => (self.draw_findings(buffer, inner, mark), String::new()),
            Pane::Events => self.draw_events(buffer, inner, mark),
            Pane::Libraries => self.draw_libraries(buffer, inner, mark),
            Pane::Detail => {
                (self.draw_detail(buffer, inner, if is_focused { mark } else { Mark::None }), String::new())
            }
        };
        draw_scrollbar(buffer, area, scroll);
        let Some(bottom) = area.inner(Margin::new(2, 0)).rows().next_back() else { return };
        if pane == Pane::Timeline {
            self.draw_overview(buffer, bottom, scroll);
            self.draw_time(buffer, Rect { y: area.y, ..bottom });
        } else if !status.is_empty() {
            let status = cells::fitted(format!(" {status} "), bottom.width.into(), theme::FAINT);
            cells::write_ends(buffer, bottom, &Line::default(), &status.into());
        }
    }

    fn draw_time(&self, buffer: &mut Buffer, border: Rect) {
        let end_ns = self.trace.timeline.end_ns;
        let spans = if self.trace.is_timed {
            let width = format!("· {} of {} ", duration(self.window.width_ns.min(end_ns)), duration(end_ns));
            vec![
                span(format!(" ▼ {} ", moment(self.now(), self.now())), theme::ACCENT),
                span(width, theme::FAINT),
            ]
        } else {
            vec![span(" a core has no times ", theme::FAINT)]
        };
        let (line, tabs_end) = (Line::from(spans), self.areas.tabs.last().map_or(0, |(tab, _)| tab.right()));
        if line.width() <= border.right().saturating_sub(tabs_end).into() {
            cells::write_ends(buffer, border, &Line::default(), &line);
        }
    }

    fn draw_tabs(&mut self, buffer: &mut Buffer, area: Rect, tabs: &[Pane], shown: Pane) {
        let mut rest = Rect { height: area.height.min(1), ..area.inner(Margin::new(1, 0)) };
        for &pane in tabs {
            let style = match (pane == shown, pane == self.focus) {
                (true, true) => theme::ACCENT.bold().reversed(),
                (true, false) => theme::STRONG.fg(ratatui::style::Color::Reset),
                (false, _) => theme::FAINT,
            };
            let title = Line::from(span(format!(" {} {pane:?} ", pane as usize + 1), style));
            let tab = Rect { width: (title.width() as u16).min(rest.width), ..rest };
            cells::write(buffer, tab, &title);
            self.areas.tabs.push((tab, pane));
            rest = Rect { x: tab.right(), width: rest.width - tab.width, ..rest };
        }
    }
}

/// On the right border.
fn draw_scrollbar(buffer: &mut Buffer, area: Rect, Scroll { top, height, length }: Scroll) {
    let track = usize::from(area.height.saturating_sub(2));
    if length > height && track > 0 {
        let thumb = (track * height / length).clamp(1, track);
        let start = ((track - thumb) * top).div_ceil(length - height).min(track - thumb);
        for line in start..start + thumb {
            buffer[(area.right() - 1, area.y + 1 + line as u16)].set_symbol("▐");
        }
    }
}
