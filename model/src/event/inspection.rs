//! What is read from a stopped process.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::signal::Signal;
use crate::tables::{LibraryId, Location, StackId};
use crate::{Address, Pid, Text, Tid};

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
    /// What libc or a language's runtime printed before it aborted.
    pub abort_message: Option<Text>,
    /// The extension of the instruction set that an illegal instruction belongs to.
    pub extension: Option<String>,
    pub arguments: Vec<Arguments>,
    /// Libraries whose files have been written to since they were loaded, each with its size now.
    pub changed_files: Vec<(LibraryId, u64)>,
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
    /// Unmapped, because the parent has it marked with `MADV_DONTFORK`.
    NotInherited,
}

/// The arguments of one function on a faulting stack, as far as DWARF says where they are.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arguments {
    /// Its index in the stack, not counting tail callers.
    pub frame: u32,
    /// Zero for the frame's own function, one for a function inlined into that, and so on.
    pub inlining: u32,
    /// Names, with integers and pointers as they are shown.
    pub values: Vec<(String, String)>,
}

/// A reference that the loader has resolved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binding {
    pub symbol: Text,
    pub referrer: LibraryId,
    /// Where the referrer keeps the address, in its file.
    pub slot: u64,
    pub winner: LibraryId,
    /// The first definer among the referrer and its own dependencies.
    pub intended: LibraryId,
}

/// A thread of a job that was stopped for taking too long.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stall {
    pub stack: StackId,
    pub wait: Wait,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wait {
    Running,
    /// For input, a child, another process or the clock.
    Outside,
    /// For a mutex or for the writer of a read-write lock, with no timeout.
    Lock {
        lock: Location,
        holder: Tid,
    },
    /// For Python's global interpreter lock.
    Interpreter {
        holder: Tid,
    },
    Join {
        thread: Tid,
    },
    /// With no timeout, for something that only a thread of the same process can signal.
    Wakeup {
        word: Location,
    },
}

impl fmt::Display for Wait {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Running => write!(formatter, "is running"),
            Self::Outside => write!(formatter, "waits for input, another process or the clock"),
            Self::Lock { holder, .. } => write!(formatter, "waits for a lock that thread {holder} holds"),
            Self::Interpreter { holder } => {
                write!(formatter, "waits for the GIL, which thread {holder} holds")
            }
            Self::Join { thread } => write!(formatter, "waits for thread {thread} to end"),
            Self::Wakeup { .. } => write!(formatter, "waits for another thread to wake it"),
        }
    }
}
