//! The terminal UI. A [`View`] takes keys and draws itself; a [`Screen`] is the terminal that it runs on.

mod cells;
mod chart;
mod detail;
mod editor;
mod filter;
mod groups;
mod keys;
mod lanes;
mod list;
mod menu;
mod mouse;
mod moves;
mod panes;
mod prompt;
mod screen;
mod source;
mod story;
mod theme;
mod tree;
mod window;

pub use screen::Screen;

use ldtrace_model::report::Severity;
use ldtrace_model::timeline::RowId;
use ratatui::crossterm::event::{Event, KeyEventKind};

use self::detail::{Detail, Topic};
use self::groups::Groups;
use self::lanes::Lanes;
use self::list::{Done, EventList};
use self::menu::Menu;
use self::panes::{Areas, Pane};
use self::prompt::Prompt;
use self::source::Place;
use self::story::Story;
use self::window::Window;
use crate::Trace;

/// The libraries of a process with more rows than this are worked out before a key can ask for them.
const ROWS_WORTH_PREPARING: usize = 10_000;

/// What only the terminal can do.
#[derive(Debug, PartialEq, Eq)]
pub enum Request {
    Quit,
    Suspend,
    Repaint,
    Edit(Place),
}

pub struct View<'a> {
    trace: Trace<'a>,
    stories: Vec<Story<'a>>,
    groups: Groups,
    origins: tree::Origins,

    cursor: RowId,
    /// The one that is told on the timeline.
    finding: Option<usize>,
    /// The step of it that the cursor is on.
    step: Option<usize>,
    window: Window,
    lanes: Lanes,
    list: EventList<'a>,
    detail: Option<Detail>,
    findings_menu: Menu,
    libraries_menu: Menu,
    /// The load that the libraries pane has selected.
    library: Option<RowId>,

    focus: Pane,
    /// Which list has the place that they share.
    listed: Pane,
    is_maximized: bool,
    shows_plumbing: bool,
    /// The first line of the help, while it is open.
    help: Option<usize>,
    prompt: Option<Prompt>,
    /// Shown until the next key.
    notice: Option<String>,
    areas: Areas,
    /// The column where the button went down, and the window then.
    grip: Option<(u16, Window)>,
}

impl<'a> View<'a> {
    /// `None` if the trace has no events.
    pub fn new(trace: Trace<'a>) -> Option<Self> {
        let timeline = Some(trace.timeline).filter(|timeline| !timeline.is_empty())?;
        for (process, contents) in timeline.contents.iter().enumerate() {
            if contents.rows.len() > ROWS_WORTH_PREPARING {
                trace.libraries(process);
            }
        }
        let stories: Vec<_> =
            trace.report.findings.iter().map(|finding| Story::new(finding, timeline)).collect();
        let mut view = Self {
            trace,
            groups: Groups::new(trace, &stories),
            stories,
            origins: Default::default(),
            cursor: 0,
            finding: None,
            step: None,
            window: Window::new(timeline.end_ns),
            lanes: Lanes::default(),
            list: EventList::new(trace),
            detail: None,
            findings_menu: Menu::default(),
            libraries_menu: Menu::default(),
            library: None,
            focus: Pane::Timeline,
            listed: Pane::Events,
            is_maximized: false,
            shows_plumbing: false,
            help: None,
            prompt: None,
            notice: None,
            areas: Areas::default(),
            grip: None,
        };
        if view.stories.first().is_some_and(|story| story.finding.severity != Severity::Note) {
            view.show_finding(0);
            view.set_focus(Pane::Findings);
        } else {
            view.show_overview();
        }
        Some(view)
    }

    /// Says something on the hint line, until the next key.
    pub fn tell(&mut self, notice: impl Into<String>) {
        self.notice = Some(notice.into());
    }

    pub fn handle(&mut self, event: &Event) -> Option<Request> {
        let request = match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.press(*key),
            Event::Mouse(mouse) => {
                self.point(*mouse);
                None
            }
            _ => None,
        };
        self.work();
        request
    }

    /// Whether a search or a filter has rows left to look at.
    pub fn is_busy(&self) -> bool {
        self.list.progress().is_some()
    }

    /// Looks at a few of them.
    pub fn work(&mut self) {
        match self.list.scan_slice() {
            Some(Done::Found(row)) => self.go_to(row),
            Some(Done::NotFound) => self.tell(format!("no event has \"{}\"", self.list.needle)),
            Some(Done::Filtered) => {
                self.list.moved(self.cursor, 0).into_iter().for_each(|row| self.go_to(row))
            }
            None => {}
        }
    }

    fn story(&self) -> Option<&Story<'a>> {
        self.finding.map(|finding| &self.stories[finding])
    }

    fn now(&self) -> u64 {
        self.trace.timeline.span(self.cursor).time_ns
    }

    /// The cursor's.
    fn process(&self) -> usize {
        self.trace.timeline.thread_of(self.cursor).process
    }

    fn topic(&self) -> Topic {
        let (row, clue) = match self.library.filter(|_| self.listed == Pane::Libraries) {
            Some(load) => (load, None),
            None => (self.cursor, self.finding.zip(self.step)),
        };
        Topic { row, clue, shows_plumbing: self.shows_plumbing }
    }
}
