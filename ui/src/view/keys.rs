//! What each key does.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::detail::Item;
use super::filter::Filter;
use super::panes::Pane;
use super::prompt::Trait;
use super::{Request, View};

const PAN_SHARE: f64 = 0.25;
const ZOOM_FACTOR: f64 = 2.0;
/// Further than any list is long.
const FAR: isize = isize::MAX / 2;

/// Topics, each with its keys and what they do.
pub const HELP: [(&str, &[(&str, &str)]); 4] = [
    (
        "Move",
        &[
            ("↑ ↓  k j", "up and down in the pane"),
            ("← →  h l", "along the selected lane"),
            ("PgUp PgDn", "a page; g G first, last"),
            ("Enter", "open a lane; go to"),
            ("Tab  1-5", "another pane"),
            ("z", "the pane at full size"),
            ("q", "quit; Esc goes back"),
        ],
    ),
    (
        "Time",
        &[
            ("+ -", "zoom in and out"),
            ("H L", "pan; or shift ← →"),
            ("s", "zoom to this call"),
            ("0", "the whole job"),
            ("mouse", "click, drag, wheel zooms"),
        ],
    ),
    (
        "Follow",
        &[
            ("] [", "next, previous finding"),
            (". ,", "next, previous step"),
            ("o u", "library's load, unload"),
            ("e", "the frame in $EDITOR"),
            ("v", "libc and loader frames"),
        ],
    ),
    (
        "Find",
        &[
            ("/  n N", "search; next, previous"),
            ("f", "filter: rank:0-3 lib:pmi"),
            ("r t", "only this rank, thread"),
            ("b c", "only this library, kind"),
        ],
    ),
];

impl View<'_> {
    pub(super) fn press(&mut self, key: KeyEvent) -> Option<Request> {
        use KeyCode::*;
        self.notice = None;
        if let Some(prompt) = self.prompt.take() {
            self.type_into(prompt, key);
            return None;
        }
        let page = isize::try_from(self.areas.of(self.focus).height).unwrap_or(0).saturating_sub(3).max(1);
        let is_shifted = key.modifiers.contains(KeyModifiers::SHIFT);
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            match key.code {
                Char('c') => return Some(Request::Quit),
                Char('z') => return Some(Request::Suspend),
                Char('l') => return Some(Request::Repaint),
                Char('f' | 'd') => self.scroll(self.focus, page),
                Char('b' | 'u') => self.scroll(self.focus, -page),
                _ => {}
            }
            return None;
        }
        match key.code {
            Up | Char('k') => self.scroll(self.focus, -1),
            Down | Char('j') => self.scroll(self.focus, 1),
            PageUp => self.scroll(self.focus, -page),
            PageDown => self.scroll(self.focus, page),
            Home | Char('g') => self.scroll(self.focus, -FAR),
            End | Char('G') => self.scroll(self.focus, FAR),
            _ if self.help.take().is_some() => {}

            Char('q') => return Some(Request::Quit),
            Char('?') | F(1) => self.help = Some(0),
            Esc => self.go_back(),
            Tab => self.set_focus(self.focus.next(1)),
            BackTab => self.set_focus(self.focus.next(-1)),
            Char(digit @ '1'..='5') => self.set_focus(Pane::ALL[digit as usize - '1' as usize]),
            Char('z') => self.is_maximized ^= true,
            Enter | Char(' ') => return self.activate(),

            Left | Right if is_shifted => self.pan(key.code == Right),
            Char(letter @ ('H' | 'L')) => self.pan(letter == 'L'),
            Left | Char('h') => self.move_along_lane(false),
            Right | Char('l') => self.move_along_lane(true),
            Char('+' | '=') => self.zoom(1.0 / ZOOM_FACTOR),
            Char('-' | '_') => self.zoom(ZOOM_FACTOR),
            Char('s') => self.zoom_to_call(),
            Char('0') => self.window = self.window.whole(),

            Char(']') => self.show_next_finding(1),
            Char('[') => self.show_next_finding(-1),
            Char('.') => self.take_step(true),
            Char(',') => self.take_step(false),
            Char('o') => self.go_to_load(),
            Char('u') => self.go_to_unload(),
            Char('e') => return self.edit(),
            Char('v') => self.shows_plumbing ^= true,

            Char('/') => self.open_search(),
            Char('n') if self.list.needle.is_empty() => self.show_next_finding(1),
            Char('N') if self.list.needle.is_empty() => self.show_next_finding(-1),
            Char(letter @ ('n' | 'N')) => self.search_again(letter == 'n'),
            Char('f') => self.open_filter(),
            Char('r') => self.toggle_filter(Trait::Process),
            Char('t') => self.toggle_filter(Trait::Thread),
            Char('b') => self.toggle_filter(Trait::Library),
            Char('c') => self.toggle_filter(Trait::Kind),
            _ => {}
        }
        None
    }

    pub(super) fn set_focus(&mut self, pane: Pane) {
        self.focus = pane;
        if pane.is_list() {
            self.listed = pane;
            self.library = None;
        }
    }

    pub(super) fn scroll(&mut self, pane: Pane, places: isize) {
        if let Some(top) = &mut self.help {
            return *top = top.saturating_add_signed(places);
        }
        match pane {
            Pane::Timeline => {
                let time_ns = self.now();
                self.select_lane(self.lanes.selected.saturating_add_signed(places), time_ns);
            }
            Pane::Findings => {
                let item = self.findings_menu.moved(places);
                self.select_in_findings(item);
            }
            Pane::Events => self.list.moved(self.cursor, places).into_iter().for_each(|row| self.go_to(row)),
            Pane::Libraries => {
                let item = self.libraries_menu.moved(places);
                self.select_library(item);
            }
            Pane::Detail => self.select_detail(|menu| menu.moved(places)),
        }
    }

    fn pan(&mut self, is_forward: bool) {
        self.window = self.window.panned(if is_forward { PAN_SHARE } else { -PAN_SHARE });
    }

    fn go_back(&mut self) {
        if self.is_maximized {
            self.is_maximized = false;
        } else if !self.list.needle.is_empty() {
            self.list.end_search();
        } else if !self.list.filter.is_empty() {
            self.set_filter(Filter::default());
        } else if let Some(finding) = self.finding {
            self.show_finding(finding);
            self.set_focus(Pane::Findings);
        }
    }

    fn activate(&mut self) -> Option<Request> {
        match self.focus {
            Pane::Timeline => self.toggle_lane(),
            Pane::Findings if self.finding.is_none() => self.select_in_findings(self.findings_menu.selected),
            Pane::Findings | Pane::Events => self.set_focus(Pane::Detail),
            Pane::Libraries => {
                let load = self.library?;
                self.go_to(load);
                self.set_focus(Pane::Events);
            }
            Pane::Detail => return self.edit(),
        }
        None
    }

    fn take_step(&mut self, is_forward: bool) {
        let Some(story) = self.story() else { return self.show_next_finding(1) };
        let step = match (self.step, is_forward) {
            (Some(step), true) => Some(step + 1),
            (Some(step), false) => step.checked_sub(1),
            (None, true) => story.clues.iter().position(|clue| clue.row > self.cursor),
            (None, false) => story.clues.iter().rposition(|clue| clue.row < self.cursor),
        };
        step.into_iter().for_each(|step| self.go_to_step(step));
    }

    /// The selected frame, or else the one whose source is shown.
    fn edit(&mut self) -> Option<Request> {
        let detail = self.detail();
        let reason = match (&detail.items[detail.menu.selected], &detail.source) {
            (Item::Frame(frame, _), source)
                if source.as_ref().is_none_or(|(item, _)| *item != detail.menu.selected) =>
            {
                match &frame.file {
                    Some(file) => format!("{file} is not on this machine"),
                    None => format!("{} has no line numbers", frame.title()),
                }
            }
            (_, Some((_, excerpt))) => return Some(Request::Edit(excerpt.place.clone())),
            (_, None) => "no frame of this event has its source on this machine".into(),
        };
        self.tell(reason);
        None
    }
}
