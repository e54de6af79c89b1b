//! The terminal: taken over, and given back however the view ends.

use std::collections::VecDeque;
use std::io::{self, BufWriter, IsTerminal, Stdout};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use ldtrace_model::report::Report;
use ldtrace_model::trace::Head;
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers, MouseEventKind};
use ratatui::crossterm::{cursor, execute, terminal};
use ratatui::layout::Rect;
use ratatui::style::Color;
use ratatui::{Frame, Terminal, TerminalOptions, Viewport};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use super::{Request, View, editor, panes};

/// How often progress is redrawn.
const FRAME: Duration = Duration::from_millis(50);
/// A whole frame goes out in one write, so that it does not tear.
const FRAME_BYTES: usize = 256 << 10;

static IS_TAKEN: AtomicBool = AtomicBool::new(false);
static IS_EDITING: AtomicBool = AtomicBool::new(false);

pub struct Screen {
    terminal: Terminal<CrosstermBackend<BufWriter<Stdout>>>,
    has_colour: bool,
    /// What was typed while the trace was loading.
    typed_ahead: VecDeque<Event>,
    next_progress: Instant,
}

impl Screen {
    pub fn is_available() -> bool {
        io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
    }

    /// For a process that is about to exit from another thread.
    pub fn give_back() {
        give_back();
    }

    pub fn open() -> io::Result<Self> {
        give_back_on_signals_and_panics()?;
        let backend = CrosstermBackend::new(BufWriter::with_capacity(FRAME_BYTES, io::stdout()));
        // A serial console, or a container's terminal, may not know its size.
        let has_size = terminal::size().is_ok_and(|(columns, rows)| columns > 0 && rows > 0);
        let viewport = if has_size { Viewport::Fullscreen } else { Viewport::Fixed(Rect::new(0, 0, 80, 24)) };
        let screen = Self {
            terminal: Terminal::with_options(backend, TerminalOptions { viewport })?,
            has_colour: std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
            typed_ahead: VecDeque::new(),
            next_progress: Instant::now(),
        };
        take().map(|()| screen)
    }

    /// Shows the diagnosis while the events are read. It may be called often. Breaks if the user quits.
    pub fn show_progress(
        &mut self,
        head: &Head,
        report: Option<&Report>,
        share: f64,
    ) -> io::Result<ControlFlow<()>> {
        if Instant::now() < self.next_progress {
            return Ok(ControlFlow::Continue(()));
        }
        self.draw(|frame| panes::draw_loading(frame, head, report, share))?;
        self.next_progress = Instant::now() + FRAME;
        while event::poll(Duration::ZERO)? {
            let event = event::read()?;
            let key = event.as_key_press_event().map(|key| (key.code, key.modifiers));
            let is_first_key = !self.typed_ahead.iter().any(Event::is_key_press);
            if key == Some((KeyCode::Char('c'), KeyModifiers::CONTROL))
                || is_first_key && key == Some((KeyCode::Char('q'), KeyModifiers::NONE))
            {
                return Ok(ControlFlow::Break(()));
            }
            self.typed_ahead.extend(key.map(|_| event));
        }
        Ok(ControlFlow::Continue(()))
    }

    pub fn run(mut self, mut view: View) -> io::Result<()> {
        loop {
            self.draw(|frame| view.draw(frame))?;
            let Some(event) = self.next_event(&mut view)? else { continue };
            match view.handle(&event) {
                Some(Request::Quit) => return Ok(()),
                Some(Request::Repaint) => self.forget_contents()?,
                Some(Request::Suspend) => self.lend(|| emulate_default_handler(SIGTSTP))??,
                Some(Request::Edit(place)) => {
                    IS_EDITING.store(true, SeqCst);
                    let edited = self.lend(|| editor::edit(&place));
                    IS_EDITING.store(false, SeqCst);
                    edited?.unwrap_or_else(|reason| view.tell(reason));
                }
                None => {}
            }
        }
    }

    /// Lets the view work while it waits. `None` if there is progress to show.
    fn next_event(&mut self, view: &mut View) -> io::Result<Option<Event>> {
        let redraw_at = Instant::now() + FRAME;
        while view.is_busy() && (!event::poll(Duration::ZERO)? || !self.typed_ahead.is_empty()) {
            view.work();
            if !view.is_busy() || Instant::now() >= redraw_at {
                return Ok(None);
            }
        }
        loop {
            match self.typed_ahead.pop_front().map_or_else(event::read, Ok)? {
                Event::Mouse(mouse) if mouse.kind == MouseEventKind::Moved && !view.is_busy() => {}
                event => return Ok(Some(event)),
            }
        }
    }

    fn draw(&mut self, paint: impl FnOnce(&mut Frame)) -> io::Result<()> {
        let drawn = self.terminal.draw(|frame| {
            paint(frame);
            if !self.has_colour {
                frame.buffer_mut().content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
            }
        });
        drawn.map(drop)
    }

    fn lend<T>(&mut self, borrower: impl FnOnce() -> T) -> io::Result<T> {
        give_back();
        let result = borrower();
        take()?;
        self.forget_contents().map(|()| result)
    }

    /// Unlike `Terminal::clear`, this does not wait for the terminal to say where its cursor is.
    fn forget_contents(&mut self) -> io::Result<()> {
        let area = self.terminal.get_frame().area();
        self.terminal.resize(area)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
    }
}

fn take() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    IS_TAKEN.store(true, SeqCst);
    execute!(io::stdout(), terminal::EnterAlternateScreen, event::EnableMouseCapture)
}

fn give_back() {
    if IS_TAKEN.swap(false, SeqCst) {
        _ = execute!(io::stdout(), event::DisableMouseCapture, terminal::LeaveAlternateScreen, cursor::Show);
        _ = terminal::disable_raw_mode();
    }
}

fn give_back_on_signals_and_panics() -> io::Result<()> {
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        give_back();
        report_panic(panic);
    }));
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    let watch = move || {
        // An editor's Ctrl-C reaches its whole process group.
        for signal in signals
            .forever()
            .filter(|&signal| !(IS_EDITING.load(SeqCst) && [SIGINT, SIGQUIT].contains(&signal)))
        {
            let _no_more_frames = io::stdout().lock();
            give_back();
            _ = emulate_default_handler(signal);
        }
    };
    std::thread::Builder::new().name("signals".into()).spawn(watch).map(drop)
}
