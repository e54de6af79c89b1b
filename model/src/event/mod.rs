//! The facts that a trace records.
//!
//! These types are the stored format. A released field never changes or moves; something new is a new
//! variant at the end of its enum.

mod gap;
mod inspection;
mod references;

pub use gap::Gap;
pub use inspection::*;
pub use references::Reference;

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
    /// The process gave libc a pointer to use later.
    Register {
        callback: Callback,
        target: Location,
        stack: Option<StackId>,
    },
    DeleteThreadKey {
        key: u32,
    },
    /// The thread's routine is over. The kernel reports its exit only after a join of it has returned.
    RoutineEnd,
    /// The value is never recorded. `string` is the one that `putenv` was given, and keeps.
    ChangeEnvironment {
        function: Text,
        name: Text,
        string: Option<Location>,
        stack: Option<StackId>,
    },
    ExecFailed {
        path: Text,
        errno: i32,
        /// For EFAULT: a name such as `envp[3]`, and its value.
        bad_pointer: Option<(String, Address)>,
        stack: Option<StackId>,
    },
    /// What could be recognized in a failing process's last output, which is itself not kept.
    LastWords(Arc<LastWords>),
    /// The references that are not bound to their intended definitions, and those that select a runtime.
    Bindings(Arc<[Binding]>),
    Stall(Stall),
    /// Precedes a death by SIGKILL: how many processes the cgroup has lost to the OOM killer during the job.
    OomKills {
        count: u64,
    },
    /// Follows an `ExecFailed` with ENOENT, if the program does exist.
    MissingInterpreter(Arc<MissingInterpreter>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MissingInterpreter {
    pub program: Text,
    /// The file that names it: the program, or the interpreter of a script.
    pub needer: Text,
    pub interpreter: Text,
    /// It is named after `#!`, and not as an ELF file's loader.
    pub is_script: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Callback {
    /// Of the thread that the same thread starts next.
    ThreadRoutine,
    ThreadKeyDestructor {
        key: u32,
    },
    /// One that is not run when its own library is unloaded.
    ExitHandler,
    /// libc forgets it when the owner is unloaded.
    ForkHandler {
        phase: ForkPhase,
        owner: Option<LibraryId>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ForkPhase {
    Prepare,
    Parent,
    Child,
}

impl fmt::Display for Callback {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::ThreadRoutine => "thread routine",
            Self::ThreadKeyDestructor { .. } => "thread-key destructor",
            Self::ExitHandler => "exit handler",
            Self::ForkHandler { phase: ForkPhase::Prepare, .. } => "atfork prepare handler",
            Self::ForkHandler { phase: ForkPhase::Parent, .. } => "atfork parent handler",
            Self::ForkHandler { phase: ForkPhase::Child, .. } => "atfork child handler",
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastWords {
    /// The loader's errors that they repeat.
    pub loader_errors: Vec<Text>,
    /// Those of which they only name the library or symbol.
    pub named_errors: Vec<Text>,
    /// The type of the Python exception that they are.
    pub exception: Option<Text>,
    /// They are a message, or an exception of a kind that a swallowed error leads to.
    pub may_follow_failed_load: bool,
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
        /// The variable that it destroys.
        object: Option<Location>,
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
    /// It runs the atfork handlers, and returns in both processes.
    Fork,
    /// A function that the user asked to see.
    Probed {
        function: Text,
        library: LibraryId,
        arguments: Vec<u64>,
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
            Self::Fork => "fork",
            Self::Runtime { function, .. } | Self::Probed { function, .. } => return function.to_str(),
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
