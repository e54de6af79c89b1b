//! The facts that a trace records.
//!
//! These types are the stored format. A released field never changes or moves; something new is a new
//! variant at the end of its enum.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::signal::Signal;
use crate::tables::{LibraryId, Location, StackId};
use crate::{Address, Pid, Text, Tid};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// Since the job started.
    pub time_ns: u64,
    pub pid: Pid,
    pub tid: Tid,
    pub kind: EventKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EventKind {
    Exec(Arc<Program>),
    Fork {
        child: Pid,
    },
    ThreadStart {
        thread: Tid,
    },
    ThreadExit,
    Exit(Ending),
    /// The stack is there if no `dlopen` call has it.
    Load {
        library: LibraryId,
        stack: Option<StackId>,
    },
    Unload {
        library: LibraryId,
    },
    /// The loader tried to open a file; `errno` is zero if it could.
    Search {
        path: Text,
        errno: i32,
    },
    /// Calls nest, and each is closed by a `Return` or an `Abandon` on its thread.
    Enter {
        call: Call,
        stack: Option<StackId>,
    },
    Return {
        result: Option<u64>,
        error: Option<Text>,
    },
    /// The innermost call is over, but was not seen to return: an exception or `longjmp` left it.
    Abandon,
    /// The thread's last call was made this many more times, with the same stack and result.
    Repeat {
        count: u64,
    },
    /// The loader raised an error that no `dlopen` or `dlsym` call returns.
    LoaderError {
        message: Text,
        stack: Option<StackId>,
    },
    SetHandler {
        signal: Signal,
        action: Action,
        stack: Option<StackId>,
    },
    /// `target` is as `kill` takes it: negative for a process group.
    Kill {
        target: i32,
        signal: Signal,
    },
    /// Recorded before any handler runs.
    Signal(Arc<Delivery>),
    /// Where a thread that had taken a fault was when it ended.
    LastStack(Arc<Snapshot>),
    Gap(Gap),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program {
    /// As it was passed to `execve`.
    pub path: Text,
    pub arguments: Vec<Text>,
    pub directory: Text,
    /// A value is kept only if it steers loaders and runtimes, and is no credential.
    pub environment: Vec<(Text, Option<Text>)>,
}

impl Program {
    pub fn variable(&self, name: &str) -> Option<&Text> {
        self.environment.iter().find(|(candidate, _)| candidate.as_bytes() == name.as_bytes())?.1.as_ref()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Status(u8),
    Signal(Signal),
}

impl Ending {
    pub fn is_success(self) -> bool {
        self == Self::Status(0)
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Status(status) => write!(formatter, "exited with status {status}"),
            Self::Signal(signal) => write!(formatter, "died of {signal}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Call {
    /// An empty path opens the program itself. With a namespace, this is `dlmopen`.
    Dlopen {
        path: Text,
        flags: i32,
        namespace: Option<i64>,
    },
    /// With a version, this is `dlvsym`.
    Dlsym {
        handle: Address,
        symbol: Text,
        version: Option<Text>,
    },
    Dlclose {
        handle: Address,
    },
    Constructor {
        library: LibraryId,
        function: Location,
    },
    Destructor {
        library: LibraryId,
        function: Location,
    },
    /// An `atexit` function or C++ static destructor. Its owner registered it, and need not contain it.
    ExitHandler {
        owner: Option<LibraryId>,
        function: Location,
    },
    /// `exit`, or `_exit` if no handlers run. It never returns.
    Exit {
        status: i32,
        runs_handlers: bool,
    },
    /// The init or finalize call of a parallel runtime, with its first two arguments.
    Runtime {
        function: Text,
        library: LibraryId,
        arguments: [u64; 2],
    },
}

impl Call {
    pub fn name(&self) -> std::borrow::Cow<'_, str> {
        match self {
            Self::Dlopen { namespace: None, .. } => "dlopen",
            Self::Dlopen { .. } => "dlmopen",
            Self::Dlsym { version: None, .. } => "dlsym",
            Self::Dlsym { .. } => "dlvsym",
            Self::Dlclose { .. } => "dlclose",
            Self::Constructor { .. } => "constructor",
            Self::Destructor { .. } => "destructor",
            Self::ExitHandler { .. } => "exit handler",
            Self::Exit { runs_handlers: true, .. } => "exit",
            Self::Exit { .. } => "_exit",
            Self::Runtime { function, .. } => return function.to_str(),
        }
        .into()
    }
}

/// The flags of a `dlopen` call, as in `NOW|GLOBAL`.
pub fn dlopen_flag_names(flags: i32) -> String {
    const NAMES: [(i32, &str); 6] =
        [(1, "LAZY"), (2, "NOW"), (4, "NOLOAD"), (8, "DEEPBIND"), (0x100, "GLOBAL"), (0x1000, "NODELETE")];
    let names: Vec<_> = NAMES.iter().filter(|(bit, _)| flags & bit != 0).map(|(_, name)| *name).collect();
    if names.is_empty() { flags.to_string() } else { names.join("|") }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Default,
    Ignore,
    Handler(Location),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    pub signal: Signal,
    /// `si_code`.
    pub code: i32,
    /// The process that sent it, if the kernel did not.
    pub sender: Option<Pid>,
    /// Taken for the signals that faults raise.
    pub snapshot: Option<Snapshot>,
    pub fault: Option<Box<FaultDetail>>,
}

/// Where a stopped thread was.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub stack: StackId,
    /// The thread's own position, then each at which a signal whose handler is still running arrived.
    pub positions: Vec<Position>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub pc: Address,
    pub sp: Address,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FaultDetail {
    /// By DWARF number.
    pub registers: Vec<Address>,
    pub instruction: Option<String>,
    pub access: Option<Access>,
    /// What libc printed before it aborted.
    pub abort_message: Option<Text>,
}

/// The memory access that faulted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    pub kind: AccessKind,
    /// From the kernel, or from the instruction where the kernel gives none.
    pub address: Address,
    pub location: Location,
    pub region: Region,
    /// The DWARF number of the register that held the pointer.
    pub base_register: Option<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AccessKind {
    Unknown,
    Read,
    Write,
    Execute,
}

/// What the process had mapped at an address.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Region {
    NotLookedUp,
    Unmapped,
    /// Unmapped, but only just past the end of a mapping.
    PastMapping,
    Mapped {
        permissions: String,
        name: Text,
    },
}

/// Something that could not be seen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Gap {
    StaticProgram,
    ForeignArchitecture,
    UnknownLoader,
    RecorderNotInstalled {
        reason: String,
    },
    /// ldtrace let go of the process, so as not to change what it does.
    Released {
        reason: String,
    },
    /// No probe could be placed safely.
    Unprobed {
        library: Text,
        what: String,
    },
    UnreadableFile {
        library: Text,
    },
    DroppedRecords {
        count: u64,
    },
}

impl fmt::Display for Gap {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        const BLIND: &str = "so only its signals, forks and exit were seen";
        match self {
            Self::StaticProgram => write!(formatter, "is statically linked, {BLIND}"),
            Self::ForeignArchitecture => write!(formatter, "is a 32-bit program, {BLIND}, without stacks"),
            Self::UnknownLoader => {
                write!(formatter, "does not use a glibc loader that ldtrace knows, {BLIND}")
            }
            Self::RecorderNotInstalled { reason } => {
                write!(formatter, "did not take the recorder ({reason}), {BLIND}")
            }
            Self::Released { reason } => write!(formatter, "ran on untraced because {reason}"),
            Self::Unprobed { library, what } => {
                write!(formatter, "was not watched at {what} in {}: no probe fits there", library.file_name())
            }
            Self::UnreadableFile { library } => {
                write!(formatter, "loaded {library}, which could not be read, so its frames have no names")
            }
            Self::DroppedRecords { count } => write!(formatter, "lost {count} events"),
        }
    }
}

/// A number in an event that only the tables can explain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reference {
    Library(LibraryId),
    Stack(StackId),
}

impl EventKind {
    pub fn stack(&self) -> Option<StackId> {
        match self {
            Self::Load { stack, .. }
            | Self::Enter { stack, .. }
            | Self::LoaderError { stack, .. }
            | Self::SetHandler { stack, .. } => *stack,
            Self::Signal(delivery) => delivery.snapshot.as_ref().map(|snapshot| snapshot.stack),
            Self::LastStack(snapshot) => Some(snapshot.stack),
            _ => None,
        }
    }

    pub(crate) fn references(&self) -> impl Iterator<Item = Reference> {
        let libraries = match self {
            Self::Load { library, .. } | Self::Unload { library } => [Some(*library), None],
            Self::Enter { call, .. } => match call {
                Call::Constructor { library, function } | Call::Destructor { library, function } => {
                    [Some(*library), function.library]
                }
                Call::ExitHandler { owner, function } => [*owner, function.library],
                Call::Runtime { library, .. } => [Some(*library), None],
                _ => [None; 2],
            },
            Self::SetHandler { action: Action::Handler(handler), .. } => [handler.library, None],
            Self::Signal(delivery) => {
                [delivery.fault.as_ref().and_then(|fault| fault.access.as_ref()?.location.library), None]
            }
            _ => [None; 2],
        };
        libraries.into_iter().flatten().map(Reference::Library).chain(self.stack().map(Reference::Stack))
    }
}
