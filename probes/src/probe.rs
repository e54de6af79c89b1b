//! The kinds of place at which the recorder is called.

macro_rules! probe_kinds {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What a probe stands on, which decides what the recorder copies there.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[repr(u8)]
        pub enum ProbeKind { $($(#[$doc])* $name,)* }

        impl ProbeKind {
            fn from_number(number: u8) -> Option<Self> {
                $(if number == Self::$name as u8 { return Some(Self::$name); })*
                None
            }
        }
    };
}

probe_kinds! {
    Dlopen,
    Dlmopen,
    Dlsym,
    Dlvsym,
    Dlclose,
    /// A function of a runtime. The detail is its index in `runtimes::functions`.
    Runtime,
    /// The same, of one that asks the launcher to end the job.
    Abort,
    /// A `ret` of a watched function. The detail is not zero if its success ends the recording.
    Return,
    /// A watched function's last jump, into another library: the result is never seen.
    TailJump,
    /// The loader's list of objects has changed. On musl the detail is not zero at start-up.
    LinkMapChanged,
    /// An object that a scan of that list found new. No instruction carries this probe.
    Load,
    /// An object that a scan of that list found gone. No instruction carries this probe.
    Unload,
    /// The gap between two constructors or destructors. No instruction carries this probe.
    Mark,
    /// Just after the loader's `open` system call. The detail is the argument that holds the path.
    Opened,
    LoaderError,
    LoaderException,
    Sigaction,
    Kill,
    Ptrace,
    Prctl,
    Exec,
    ExecAt,
    ExecDescriptor,
    /// libc's `syscall`.
    SystemCall,
    Exit,
    ImmediateExit,
    RegisterExitHandler,
    /// Just before libc calls an exit handler. The detail is the DWARF register that holds it.
    ExitHandlerCall,
    ExitHandlerReturn,
    RegisterOnExit,
    RegisterForkHandlers,
    Fork,
    /// Just after the `execve` system call, which returns only if it fails.
    ExecFailed,
    CreateThread,
    RoutineEnd,
    CreateThreadKey,
    DeleteThreadKey,
    Setenv,
    Unsetenv,
    Putenv,
    Raise,
    Write,
    /// Just after the loader's `writev` system call.
    LoaderOutput,
    /// The Python frames of the stack in the thread's next record. No instruction carries this probe.
    Script,
    /// A function that the user named. The detail is its index among those.
    User,
    /// A function that libc calls just before `main`, and that others may call too; with a detail, the place of that call.
    BeforeMain,
    /// Just before musl's loader calls `open`.
    Opening,
    /// Just after that call. It is recorded as `Opened`.
    OpenReturned,
    /// musl has printed an error into the DWARF register that is the detail. It is recorded as `LoaderError`.
    ErrorPrinted,
    /// Just before a musl stream's `writev` system call. It is recorded as `Write`, or as `LoaderOutput`.
    StreamOutput,
    /// As `ExitHandlerCall`, as which it is recorded, but the detail's second byte is the argument's register.
    ExitHandlerChosen,
    /// `pthread_atfork`, which names no owner. It is recorded as `RegisterForkHandlers`.
    RegisterUnownedForkHandlers,
}

/// A probe, in the form that a stub passes to the recorder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Probe {
    pub kind: ProbeKind,
    pub detail: u16,
}

impl Probe {
    pub const fn to_word(self) -> u32 {
        (self.detail as u32) << 8 | self.kind as u32
    }

    pub fn from_word(word: u32) -> Option<Self> {
        Some(Self { kind: ProbeKind::from_number(word as u8)?, detail: (word >> 8) as u16 })
    }
}

impl From<ProbeKind> for Probe {
    fn from(kind: ProbeKind) -> Self {
        Self { kind, detail: 0 }
    }
}
