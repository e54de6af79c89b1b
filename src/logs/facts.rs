//! What a log says, before any opinion.

use std::collections::BTreeMap;
use std::ops::Range;

use ldtrace_model::Pid;
use ldtrace_model::signal::Signal;
use rustc_hash::FxHashMap;

use super::frame::Frame;
use super::lines::Line;

const MAX_FRAMES: usize = 256;
/// Of a longer stack, these and the outermost are kept.
const INNER_FRAMES: usize = 192;

#[derive(Default)]
pub struct Log {
    pub crashes: Vec<Crash>,
    pub load_errors: Vec<FailedLoad>,
    pub messages: Vec<Message>,
    pub deaths: Vec<Death>,
    pub histories: Histories,
}

/// Who wrote something, and where in the log.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub line: usize,
    pub rank: Option<u32>,
    pub host: Option<String>,
    pub pid: Option<Pid>,
}

impl Origin {
    pub fn of(line: &Line) -> Self {
        Self { line: line.number, rank: line.rank, ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Printer {
    OpenMpi,
    /// Or MXM, from which it grew.
    Ucx,
    Gdb,
    Gfortran,
    Python,
    /// Any other handler in the process.
    #[default]
    Handler,
    /// The launcher, the shell or the kernel, which have no backtrace to give.
    Outsider,
}

/// One report of a signal, or one backtrace.
#[derive(Clone, Debug, Default)]
pub struct Crash {
    pub origin: Origin,
    pub printer: Printer,
    pub signal: Option<Signal>,
    /// `si_code`.
    pub code: Option<i32>,
    pub address: Option<u64>,
    /// What was printed as the failing address, but is the sender's uid and pid.
    pub false_address: Option<u64>,
    /// What was printed before an abort.
    pub message: Option<String>,
    /// Innermost first.
    pub frames: Vec<Frame>,
    pub python: Vec<Frame>,
    pub other_threads: Vec<Vec<Frame>>,
    /// The source line at which gdb stopped.
    pub statement: Option<String>,
    /// The printer marked the end of its backtrace.
    pub is_complete: bool,
    /// Files on this machine that gave names, and those that cannot be the job's.
    pub files_used: Vec<String>,
    pub files_refused: Vec<String>,
}

impl Crash {
    pub fn new(origin: Origin, printer: Printer, signal: Option<Signal>) -> Self {
        Self { origin, printer, signal, ..Self::default() }
    }

    pub fn has_stack(&self) -> bool {
        !self.frames.is_empty() || !self.python.is_empty() || self.is_complete
    }
}

pub fn push_frame(frames: &mut Vec<Frame>, frame: Frame) {
    if frames.len() == MAX_FRAMES {
        let omitted = frames.remove(INNER_FRAMES).omitted_before.saturating_add(1);
        frames[INNER_FRAMES].omitted_before = frames[INNER_FRAMES].omitted_before.saturating_add(omitted);
    }
    frames.push(frame);
}

/// A launcher's or shell's word that a process died of a signal.
pub struct Death {
    pub origin: Origin,
    pub signal: Signal,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LoadProblem {
    NotFound,
    /// The same words are for a symbol that the object needs, and for one that `dlsym` sought in it.
    Symbol {
        symbol: String,
        version: Option<String>,
        is_needed: Option<bool>,
    },
    Version {
        version: String,
        needed_by: Option<String>,
    },
    StaticTls,
    /// In the loader's words.
    Unusable(String),
}

/// What became of a failed load, as far as its line shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Consequence {
    LoaderEndedProcess,
    Exception,
    /// It is called an error, or the output ends with it.
    LooksFatal,
    Unknown,
    Ignored,
}

pub struct FailedLoad {
    pub origin: Origin,
    pub text: String,
    pub object: String,
    pub problem: LoadProblem,
    pub consequence: Consequence,
    pub python: Vec<Frame>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// The process aborts after printing it.
    Abort,
    MpiAfterFinalize {
        function: Option<String>,
        or_before_init: bool,
    },
    MpiError {
        function: String,
    },
    SecondOpenMp {
        second: String,
        first: String,
    },
    /// Python's subprocess module got EFAULT from exec.
    ExecFault,
}

pub struct Message {
    pub origin: Origin,
    pub text: String,
    pub meaning: Meaning,
    pub python: Vec<Frame>,
}

#[derive(Default)]
pub struct Histories {
    /// By their last lines.
    pub all: Vec<History>,
    first_with_pid: FxHashMap<Option<Pid>, usize>,
}

impl Histories {
    pub fn new(mut all: Vec<History>) -> Self {
        all.sort_by_key(|history| history.origin.line);
        let first_with_pid = all.iter().enumerate().rev().map(|(index, it)| (it.origin.pid, index)).collect();
        Self { all, first_with_pid }
    }

    /// That of the process that wrote a report.
    pub fn of(&self, report: &Origin) -> Option<&History> {
        /// How far the loader's last line may be from a report that has no pid to join them.
        const NEAR_LINES: usize = 12;
        if report.pid.is_some() {
            return self.all.get(*self.first_with_pid.get(&report.pid)?);
        }
        let earlier = &self.all[..self.all.partition_point(|it| it.origin.line <= report.line)];
        let mut near = earlier.iter().rev().take_while(|it| report.line < it.origin.line + NEAR_LINES);
        near.find(|it| it.origin.rank == report.rank)
    }
}

/// What LD_DEBUG printed for one process.
#[derive(Default)]
pub struct History {
    /// Of its last line.
    pub origin: Origin,
    /// The latest load of each, by file name.
    pub objects: BTreeMap<String, Object>,
    /// Its last init, fini, load or unload, and the line of that.
    pub last_event: Option<(usize, String)>,
    pub exit_line: Option<usize>,
}

/// Each `usize` is a line of the log.
#[derive(Default)]
pub struct Object {
    pub path: String,
    pub opened_by: Option<(usize, String)>,
    pub range: Range<u64>,
    pub initialized: Option<usize>,
    pub finalized: Option<usize>,
    pub unmapped: Option<usize>,
    /// Its fini came straight after another's, as a dependency's does.
    pub followed_another: bool,
}
