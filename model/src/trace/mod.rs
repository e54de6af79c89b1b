//! The trace file. `docs/trace-format.md` describes its layout.

mod join;
mod read;
#[cfg(test)]
mod released;
mod trim;
mod write;

pub use join::Joiner;
pub use read::{Entry, ReadError, TraceReader};
pub use write::{TraceWriter, append_names};

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::event::{Event, Program};
use crate::names::StoredFile;
use crate::tables::{Library, LibraryId, Stack, StackId};
use crate::{Pid, Text};

pub const MAGIC: [u8; 8] = *b"ldtrace\0";
const VERSION: u32 = 1;
/// The magic and the version come first; then where the summary starts, or zero until there is one.
const SUMMARY_POINTER_OFFSET: u64 = 12;
const BLOCK_HEADER_BYTES: usize = 13;
/// Far above any block that is written: the largest, a summary, takes about 200 bytes a process.
const MAX_BLOCK_BYTES: usize = 256 << 20;

mod block {
    pub const HEAD: u8 = b'H';
    pub const CHECKPOINT: u8 = b'C';
    pub const EVENTS: u8 = b'E';
    pub const SUMMARY: u8 = b'S';
    pub const NAMES: u8 = b'N';
}

fn checksum(kind: u8, packed: &[u8]) -> u32 {
    let mut crc = crc32fast::Hasher::new_with_initial(kind.into());
    crc.update(packed);
    crc.finalize()
}

/// What the trace is of. Stored as JSON, so new fields only need a default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Head {
    pub ldtrace_version: String,
    pub host: String,
    pub architecture: String,
    pub command: Vec<Text>,
    pub root_pid: Pid,
    /// The wall-clock time at which event times are zero.
    pub start_unix_ns: u64,
    /// Set if the events were inferred from a core, and so lack what came before.
    #[serde(skip)]
    pub core: Option<CoreFacts>,
    /// Nothing could be mapped where an unloaded library had been.
    pub quarantine: bool,
    /// The `--probe` options.
    pub probes: Vec<String>,
    /// What a self-contained trace has in place of the job's files.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<StoredFile>,
    /// Such as `Linux 6.1.0`. A self-contained trace also has those of its runtimes.
    pub versions: Vec<String>,
    /// Set if the events were inferred from one look at a running job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attached: Option<Attachment>,
    /// Set if this is one rank of a job whose other ranks have files of their own.
    pub placement: Option<Placement>,
}

impl Head {
    /// Whether the events were inferred from the state of processes, and not recorded.
    pub fn is_inferred(&self) -> bool {
        self.core.is_some() || self.attached.is_some()
    }

    /// Whether the process is known to be a forked child, though its fork was not recorded.
    pub fn is_inferred_fork(&self, pid: Pid) -> bool {
        self.core.is_some_and(|core| core.is_fork)
            || self.attached.as_ref().is_some_and(|attached| attached.forks.contains(&pid))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attachment {
    /// The processes that were forked, and had not called `exec` since.
    pub forks: Vec<Pid>,
    pub not_seen: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CoreFacts {
    /// The process was forked, and had not called `exec` since.
    pub is_fork: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    /// The same for all ranks of one launch, and fit for a file name.
    pub job: String,
    pub rank: Option<u32>,
    /// How many ranks the job has.
    pub size: Option<u32>,
}

/// Opens every segment but the first, so that a reader can do without the segments before it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub time_ns: u64,
    pub processes: Vec<LiveProcess>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LiveProcess {
    pub pid: Pid,
    pub parent: Option<Pid>,
    pub program: Arc<Program>,
    /// What is loaded, each with the number of its `dlopen` calls that are not yet closed.
    pub libraries: Vec<(LibraryId, u32)>,
}

/// What checkpoint and event blocks hold. A segment defines every number that it uses.
#[derive(Serialize, Deserialize)]
enum Item<'a> {
    Library(LibraryId, Cow<'a, Library>),
    Stack(StackId, Cow<'a, Stack>),
    Event(Cow<'a, Event>),
    Checkpoint { segment: u32, state: Cow<'a, Checkpoint> },
}
