//! What the supervisor tells the collector.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use ldtrace_model::event::{Ending, Gap, MissingInterpreter};
use ldtrace_model::{Pid, Text, Tid};
use nix::time::ClockId;

use crate::arch::Registers;
use crate::elf::ElfFile;
use crate::inject::{Batch, Writer};
use crate::inspect::waits::{Activity, ThreadIdentity};
use crate::memory::LiveMemory;
use crate::sys::signals::SignalInfo;

pub struct Message {
    pub writer: Writer,
    pub time_ns: u64,
    pub content: Content,
}

pub enum Content {
    Records(Batch),
    Exec(Box<ExecFacts>),
    RecorderInstalled {
        base: u64,
    },
    /// The file of the object that has no name in the loader's list.
    Program(Arc<ElfFile>),
    Fork {
        child: Pid,
    },
    ThreadStart {
        thread: Tid,
    },
    ThreadExit,
    Exit(Ending),
    Signal(SignalInfo),
    Inspect(Box<Inspection>),
    Gap(Gap),
    MissingInterpreter(MissingInterpreter),
    OomKills {
        count: u64,
    },
}

/// As `/proc` gave it, secrets and all.
pub struct ExecFacts {
    pub path: Text,
    pub command_line: Vec<u8>,
    pub environment: Vec<u8>,
    pub directory: PathBuf,
    pub vdso: u64,
}

/// A thread that stays stopped until this is dropped.
pub struct Inspection {
    pub occasion: Occasion,
    /// As they are, which may be inside a stub.
    pub registers: Registers,
    /// As they would be without probes.
    pub unpatched_registers: Registers,
    pub thread_pointer: u64,
    pub activity: Activity,
    pub memory: Arc<LiveMemory>,
    pub(super) _until_dropped: Sender<()>,
}

pub enum Occasion {
    Fault(SignalInfo),
    ThreadExit,
    ProcessExit {
        has_failed: bool,
    },
    /// With every stopped thread of the job, this process's first.
    Timeout(Arc<[ThreadIdentity]>),
}

/// The recorder's clock.
pub fn now_ns() -> u64 {
    ClockId::CLOCK_MONOTONIC.now().map_or(0, |time| std::time::Duration::from(time).as_nanos() as u64)
}
