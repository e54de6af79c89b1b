//! Builds a trace event by event, so that its screens are the same on every run.

use std::sync::Arc;

use ldtrace::replay::TimelineBuilder;
use ldtrace::rules;
use ldtrace::symbols::{Storage, Symbolizer};
use ldtrace_model::event::{Call, Event, EventKind, Program};
use ldtrace_model::report::{Finding, Frame};
use ldtrace_model::tables::{self, Library, LibraryId, Location, Stack, StackId, Tables};
use ldtrace_model::trace::{Entry, Head};
use ldtrace_model::{Address, Pid};
use ldtrace_ui::Lookup;
use ldtrace_ui::Trace;
use ldtrace_ui::view::View;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::{self, KeyCode, KeyModifiers, MouseEvent, MouseEventKind};
use ratatui::layout::Rect;
use ratatui::text::Span;
use serde_json::{Value, json};

pub const ROOT_PID: Pid = 100;

#[derive(Default)]
pub struct Script {
    pub tables: Tables,
    pub events: Vec<Event>,
    /// In place of those of the rules, whose wording is tested elsewhere.
    pub findings: Vec<Finding>,
    pub pid: Pid,
    pub time_ns: u64,
}

impl Script {
    pub fn new(program: &str) -> Self {
        let mut script = Self { pid: ROOT_PID, ..Self::default() };
        script.exec(program, None);
        script
    }

    /// Every event takes ten microseconds. Returns its time.
    pub fn emit(&mut self, kind: EventKind) -> u64 {
        self.time_ns += 10_000;
        self.events.push(Event { time_ns: self.time_ns, pid: self.pid, tid: self.pid, kind });
        self.time_ns
    }

    pub fn wait(&mut self, milliseconds: u64) {
        self.time_ns += milliseconds * 1_000_000;
    }

    pub fn exec(&mut self, path: &str, rank: Option<u32>) {
        let environment =
            rank.iter().map(|rank| ("PMI_RANK".into(), Some((*rank.to_string()).into()))).collect();
        let program =
            Program { path: path.into(), arguments: vec![path.into()], environment, ..Program::default() };
        self.emit(EventKind::Exec(Arc::new(program)));
    }

    pub fn load(&mut self, name: &str) -> LibraryId {
        let handle = Address(0x1000 * (self.events.len() as u64 + 1));
        let library = self.tables.add_library(Library {
            name: name.into(),
            path: name.into(),
            handle,
            ..Library::default()
        });
        self.emit(EventKind::Load { library, stack: None });
        library
    }

    pub fn enter(&mut self, call: Call, caller: LibraryId) -> u64 {
        let frames = vec![tables::Frame::at(Location { library: Some(caller), offset: 0x10 })];
        let stack = Some(self.tables.add_stack(Stack { frames, ..Stack::default() }));
        self.emit(EventKind::Enter { call, stack })
    }

    pub fn leave(&mut self, result: u64) {
        self.emit(EventKind::Return { result: Some(result), error: None });
    }

    /// Returns its time, and the first of the libraries, which needs the others.
    pub fn dlopen(&mut self, names: &[&str], caller: LibraryId) -> (u64, LibraryId) {
        let time_ns = self.enter(Call::Dlopen { path: names[0].into(), flags: 2, namespace: None }, caller);
        self.emit(EventKind::Search {
            path: (*format!("/missing/{}", names[0])).into(),
            errno: libc::ENOENT,
        });
        let libraries: Vec<_> = names.iter().map(|name| self.load(name)).collect();
        let function = Location { library: Some(libraries[0]), offset: 0x20 };
        self.emit(EventKind::Enter {
            call: Call::Constructor { library: libraries[0], function },
            stack: None,
        });
        self.wait(1);
        self.leave(0);
        self.leave(self.handle(libraries[0]).0);
        (time_ns, libraries[0])
    }

    pub fn dlclose(&mut self, library: LibraryId, caller: LibraryId) -> u64 {
        let time_ns = self.enter(Call::Dlclose { handle: self.handle(library) }, caller);
        self.emit(EventKind::Unload { library });
        self.leave(0);
        time_ns
    }

    pub fn handle(&self, library: LibraryId) -> Address {
        self.tables.library(library).handle
    }

    /// Each step is a label, a text and a time.
    pub fn find(&mut self, kind: &str, severity: &str, summary: &str, steps: &[(&str, &str, u64)]) {
        let step = |&(label, text, time_ns): &(&str, &str, u64)| {
            let stack = json!([{"function": format!("{label}_here"), "library": "app"}]);
            json!({"label": label, "text": text, "time_ns": time_ns, "tid": self.pid, "stack": stack})
        };
        let finding = json!({
            "kind": kind, "severity": severity, "confidence": "proven", "summary": summary, "ranks": [],
            "pids": [self.pid], "evidence": steps.iter().map(step).collect::<Value>(), "notes": [], "advice": ["Keep it open."],
        });
        self.findings.push(serde_json::from_value(finding).unwrap());
    }

    pub fn with_trace<T>(&self, test: impl FnOnce(Trace) -> T) -> T {
        let mut builder = TimelineBuilder::default();
        self.events.iter().for_each(|event| builder.add(&Entry::Event(event.clone()), &self.tables));
        let (timeline, job) = builder.finish();
        let head = Head { command: vec!["./job".into()], root_pid: ROOT_PID, ..Head::default() };
        let mut report =
            rules::diagnose(&head, &job, &self.tables, &Symbolizer::new(&Storage::default(), &[]));
        (report.findings, report.failures) = (self.findings.clone(), Vec::new());
        test(Trace { head: &head, report: &report, timeline: &timeline, lookup: self, is_timed: true })
    }

    pub fn with_view<T>(&self, columns: u16, rows: u16, test: impl FnOnce(&mut User) -> T) -> T {
        self.with_trace(|trace| {
            let terminal = Terminal::new(TestBackend::new(columns, rows)).unwrap();
            let mut user = User { view: View::new(trace).unwrap(), terminal };
            user.screen();
            test(&mut user)
        })
    }

    pub fn screen_after(&self, columns: u16, rows: u16, keys: &str) -> String {
        self.with_view(columns, rows, |user| user.types(keys))
    }
}

impl Lookup for Script {
    fn tables(&self) -> &Tables {
        &self.tables
    }

    fn function(&self, location: Location) -> Option<String> {
        Some(format!("function_{:x}", location.offset))
    }

    fn stack(&self, stack: StackId) -> Vec<Frame> {
        let named = |frame: &tables::Frame| Frame {
            function: self.function(frame.location),
            library: frame.location.library.map(|library| self.tables.library(library).short_name()),
            ..Frame::default()
        };
        self.tables.stack(stack).frames.iter().map(named).collect()
    }

    fn needed(&self, _: &Library) -> Vec<String> {
        Vec::new()
    }

    fn is_plumbing(&self, _: &Library) -> bool {
        false
    }

    fn register_names(&self, _: usize) -> &'static [&'static str] {
        &["rax", "rdx"]
    }
}

pub struct User<'a> {
    pub view: View<'a>,
    pub terminal: Terminal<TestBackend>,
}

impl User<'_> {
    pub fn screen(&mut self) -> String {
        while self.view.is_busy() {
            self.view.work();
        }
        self.terminal.draw(|frame| self.view.draw(frame)).unwrap();
        let buffer = self.terminal.backend().buffer();
        let line = |row: Rect| {
            let mut text = String::new();
            let mut column = 0;
            while column < row.width {
                let symbol = buffer[(column, row.y)].symbol();
                text += symbol;
                // A wide character hides the cell after it.
                column += Span::raw(symbol).width().max(1) as u16;
            }
            format!("{}\n", text.trim_end())
        };
        buffer.area.rows().map(line).collect()
    }

    /// Returns the screen after the last key.
    pub fn types(&mut self, keys: &str) -> String {
        for key in keys.chars() {
            let code = match key {
                '\n' => KeyCode::Enter,
                '\t' => KeyCode::Tab,
                '\x1b' => KeyCode::Esc,
                '\x08' => KeyCode::Backspace,
                _ => KeyCode::Char(key),
            };
            self.view.handle(&event::Event::Key(code.into()));
            self.screen();
        }
        self.screen()
    }

    pub fn points(&mut self, kind: MouseEventKind, (column, row): (u16, u16)) -> String {
        self.view.handle(&event::Event::Mouse(MouseEvent {
            kind,
            column,
            row,
            modifiers: KeyModifiers::NONE,
        }));
        self.screen()
    }
}

/// The column and row of the first occurrence.
#[track_caller]
pub fn place_of(screen: &str, text: &str) -> (u16, u16) {
    let found = screen
        .lines()
        .zip(0..)
        .find_map(|(line, row)| Some((line[..line.find(text)?].chars().count() as u16, row)));
    found.unwrap_or_else(|| panic!("no {text:?} in\n{screen}"))
}

#[track_caller]
pub fn assert_shows(screen: &str, texts: &[&str]) {
    texts.iter().for_each(|text| _ = place_of(screen, text));
}

#[track_caller]
pub fn assert_lacks(screen: &str, text: &str) {
    assert!(!screen.contains(text), "{text:?} is in\n{screen}");
}
