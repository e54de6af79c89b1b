//! Turns the supervisor's messages into trace events. It unwinds and pairs, and judges nothing.

mod address_map;
mod callbacks;
mod calls;
mod clock;
mod faults;
mod fold;
mod forget;
mod inspect;
mod last_words;
mod loads;
mod narrator;
pub mod privacy;
mod records;
mod repeats;
mod stacks;

pub use address_map::{AddressMap, Mapped};
pub use last_words::is_runtime_message;
pub use loads::VDSO_NAME;
pub use narrator::{Narrator, Struck};

use std::hash::BuildHasher;
use std::rc::Rc;
use std::sync::Arc;

use ldtrace_model::event::{Delivery, Event, EventKind, Gap, Program};
use ldtrace_model::tables::{LibraryId, Stack, StackId, Tables};
use ldtrace_model::{Pid, Tid};
use ldtrace_probes::layout::FileStamp;
use rustc_hash::{FxBuildHasher, FxHashMap};

use self::callbacks::Callbacks;
use self::calls::OpenCalls;
use self::clock::Clock;
use self::fold::Folder;
use self::last_words::Output;
use self::privacy::Secrets;
use crate::elf::{ElfFile, FileStore};
use crate::inject::{UserProbe, Writer};
use crate::supervisor::{Content, ExecFacts, Message};
use crate::symbols::Symbolizer;
use crate::unwind::Unwinder;

pub struct Collector {
    files: Arc<FileStore>,
    start_ns: u64,
    processes: FxHashMap<Pid, Process>,
    unwinder: Unwinder,
    /// By hash. Of two stacks that share one, only the later is known again.
    stack_ids: FxHashMap<u64, StackId>,
    last_stack: Option<repeats::LastStack>,
    folder: Folder,
    user_probes: Vec<UserProbe>,
    secrets: Secrets,
    /// Of each file when it was loaded.
    stamps: FxHashMap<LibraryId, FileStamp>,
    pub tables: Tables,
    /// The files as the job loaded them, whatever has happened to their paths since.
    pub library_files: FxHashMap<LibraryId, Arc<ElfFile>>,
}

/// Shared with forked children until one of them changes it.
#[derive(Clone, Default)]
struct Process {
    map: Rc<AddressMap>,
    callbacks: Rc<Callbacks>,
    clock: Clock,
    output: Output,
    /// Until it has a program of its own.
    forked_from: Option<Pid>,
    /// The libraries whose bindings were last read.
    bound: Option<Rc<AddressMap>>,
    threads: FxHashMap<Tid, OpenCalls>,
    program: Option<Arc<ElfFile>>,
    vdso: u64,
    faults: u32,
}

/// The thread and the time that an event belongs to.
#[derive(Clone, Copy)]
struct Origin {
    pid: Pid,
    tid: Tid,
    time_ns: u64,
}

impl Collector {
    pub fn new(files: Arc<FileStore>, start_ns: u64, user_probes: Vec<UserProbe>) -> Self {
        Self {
            files,
            start_ns,
            processes: FxHashMap::default(),
            unwinder: Unwinder::default(),
            stack_ids: FxHashMap::default(),
            last_stack: None,
            folder: Folder::default(),
            user_probes,
            secrets: Secrets::default(),
            stamps: FxHashMap::default(),
            tables: Tables::default(),
            library_files: FxHashMap::default(),
        }
    }

    /// The events so far, except repeats that may still be folded, unless `everything` is wanted.
    pub fn take_events(&mut self, everything: bool) -> Vec<Event> {
        self.folder.take(everything)
    }

    pub fn accept(&mut self, message: Message, symbolizer: &Symbolizer) {
        let at = self.origin(message.writer, message.time_ns);
        match message.content {
            Content::Records(batch) => {
                batch.records().for_each(|record| self.on_record(&record, message.time_ns));
                self.last_stack = None;
                if batch.dropped > 0 {
                    self.emit(at, EventKind::Gap(Gap::DroppedRecords { count: batch.dropped }));
                }
            }
            Content::Exec(facts) => {
                let clock = Clock::started_at(message.time_ns);
                self.processes.insert(at.pid, Process { vdso: facts.vdso, clock, ..Process::default() });
                let program = program(&facts, &mut self.secrets);
                self.emit(at, EventKind::Exec(Arc::new(program)));
            }
            Content::Program(file) => self.process(at).program = Some(file),
            Content::RecorderInstalled { base } => {
                Rc::make_mut(&mut self.process(at).map).recorder = Some(base)
            }
            Content::Fork { child } => {
                let calls = self.calls(at).clone();
                let parent = self.process(at);
                let (threads, output) =
                    (std::mem::take(&mut parent.threads), std::mem::take(&mut parent.output));
                let copy = Process {
                    threads: [(child, calls)].into_iter().collect(),
                    clock: Clock::started_at(message.time_ns),
                    faults: 0,
                    bound: None,
                    forked_from: Some(at.pid),
                    ..parent.clone()
                };
                (parent.threads, parent.output) = (threads, output);
                self.processes.insert(child, copy);
                self.emit(at, EventKind::Fork { child });
            }
            Content::ThreadStart { thread } => {
                self.calls(Origin { tid: thread, ..at }).routine = self.calls(at).starting.take();
                self.emit(at, EventKind::ThreadStart { thread });
            }
            Content::ThreadExit => {
                self.process(at).threads.remove(&at.tid);
                self.emit(at, EventKind::ThreadExit);
            }
            Content::Exit(ending) => {
                if !ending.is_success() {
                    self.report_last_words(at);
                }
                self.processes.remove(&at.pid);
                self.emit(at, EventKind::Exit(ending));
            }
            Content::Signal(info) => {
                let delivery = Delivery {
                    signal: info.signal,
                    code: info.code,
                    sender: info.sender,
                    snapshot: None,
                    fault: None,
                };
                self.emit(at, EventKind::Signal(Arc::new(delivery)));
            }
            Content::Inspect(inspection) => self.on_inspection(at, &inspection, symbolizer),
            Content::MissingInterpreter(missing) => {
                self.emit(at, EventKind::MissingInterpreter(Arc::new(missing)))
            }
            Content::OomKills { count } => self.emit(at, EventKind::OomKills { count }),
            Content::Gap(gap) => self.emit(at, EventKind::Gap(gap)),
        }
    }

    fn origin(&self, Writer { pid, tid }: Writer, clock_ns: u64) -> Origin {
        Origin { pid, tid, time_ns: clock_ns.saturating_sub(self.start_ns) }
    }

    fn process(&mut self, at: Origin) -> &mut Process {
        self.processes.entry(at.pid).or_default()
    }

    fn calls(&mut self, at: Origin) -> &mut OpenCalls {
        self.process(at).threads.entry(at.tid).or_default()
    }

    fn emit(&mut self, Origin { pid, tid, time_ns }: Origin, mut kind: EventKind) {
        self.secrets.hide_in(&mut kind);
        self.folder.push(Event { time_ns, pid, tid, kind });
    }

    /// Also called as the process starts to fail, since its handlers and its runtime may say more after that.
    fn report_last_words(&mut self, at: Origin) {
        let output = &mut self.process(at).output;
        if let Some(words) = output.last_words() {
            output.forget_text();
            self.emit(at, EventKind::LastWords(Arc::new(words)));
        }
    }

    fn intern(&mut self, stack: Stack) -> StackId {
        let hash = FxBuildHasher.hash_one(&stack);
        if let Some(&id) = self.stack_ids.get(&hash).filter(|&&id| *self.tables.stack(id) == stack) {
            return id;
        }
        // The copy has no spare room.
        let id = self.tables.add_stack(stack.clone());
        self.stack_ids.insert(hash, id);
        id
    }
}

fn program(facts: &ExecFacts, secrets: &mut Secrets) -> Program {
    fn strings(block: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
        block.split_inclusive(|&byte| byte == 0).map(|string| string.strip_suffix(b"\0").unwrap_or(string))
    }
    secrets.learn(strings(&facts.environment));
    Program {
        path: facts.path.clone(),
        arguments: secrets.command_line(strings(&facts.command_line)),
        directory: facts.directory.as_path().into(),
        environment: strings(&facts.environment).filter_map(|entry| secrets.variable(entry)).collect(),
    }
}
