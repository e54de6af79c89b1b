//! Clicks select, a drag pans, and the wheel zooms the tracks and scrolls everything else.

use ratatui::crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use super::View;
use super::panes::Pane;

const WHEEL_ZOOM: f64 = 1.4;
const WHEEL_PAN: f64 = 0.05;

impl View<'_> {
    pub(super) fn point(&mut self, mouse: MouseEvent) {
        use MouseEventKind::*;
        let (at, tracks) = (Position::new(mouse.column, mouse.row), self.areas.tracks);
        let pane = Pane::ALL.into_iter().find(|&pane| self.areas.of(pane).contains(at));
        let time_ns = self.window.time_at(at.x.saturating_sub(tracks.x), tracks.width);
        let is_on_tracks = tracks.contains(at) && self.help.is_none();
        match (mouse.kind, pane) {
            (Down(_), _) if self.help.take().is_some() => {}
            (Down(MouseButton::Left), Some(pane)) if self.prompt.is_none() => {
                self.notice = None;
                self.grip = is_on_tracks.then_some((at.x, self.window));
                self.click(pane, at, time_ns);
            }
            (Drag(MouseButton::Left), _) => {
                if let Some((column, window)) = self.grip {
                    self.window =
                        window.panned((f64::from(column) - f64::from(at.x)) / f64::from(tracks.width.max(1)));
                }
            }
            (ScrollUp, _) if is_on_tracks => self.window = self.window.zoomed(1.0 / WHEEL_ZOOM, time_ns),
            (ScrollDown, _) if is_on_tracks => self.window = self.window.zoomed(WHEEL_ZOOM, time_ns),
            (ScrollLeft, _) => self.window = self.window.panned(-WHEEL_PAN),
            (ScrollRight, _) => self.window = self.window.panned(WHEEL_PAN),
            (ScrollUp, Some(pane)) => self.scroll(pane, -1),
            (ScrollDown, Some(pane)) => self.scroll(pane, 1),
            _ => {}
        }
    }

    fn click(&mut self, pane: Pane, at: Position, time_ns: u64) {
        let tab = self.areas.tabs.iter().find(|(area, _)| area.contains(at)).map(|&(_, pane)| pane);
        self.set_focus(tab.unwrap_or(pane));
        let area = self.areas.of(pane);
        let Some(line) = at.y.checked_sub(area.y + 1).filter(|_| at.y + 1 < area.bottom()).map(usize::from)
        else {
            return;
        };
        match pane {
            Pane::Timeline => {
                // The first line is the axis.
                let lane = line.checked_sub(1).map_or(self.lanes.selected, |line| self.lanes.top + line);
                if lane < self.lanes.list.len() && at.x >= self.areas.tracks.x {
                    self.select_lane(lane, time_ns);
                } else if lane < self.lanes.list.len() && line > 0 {
                    self.select_lane(lane, self.now());
                    self.toggle_lane();
                }
            }
            Pane::Findings => {
                self.findings_menu.item_at(line).into_iter().for_each(|item| self.select_in_findings(item))
            }
            Pane::Events => {
                self.list.get(self.list.top + line as u32).into_iter().for_each(|row| self.go_to(row))
            }
            Pane::Libraries => {
                self.libraries_menu.item_at(line).into_iter().for_each(|item| self.select_library(item))
            }
            Pane::Detail => self.select_detail(|menu| menu.item_at(line).unwrap_or(menu.selected)),
        }
    }
}
