//! What a trace admits that it lacks.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Text;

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
    /// One that the user asked to see.
    NoSuchFunction {
        library: Text,
        function: String,
    },
    /// Recording stopped before the process did, or only its end is left.
    EndsInCore,
    /// The process is still traced, but recording in it could have changed what it does.
    RecorderStopped {
        reason: String,
    },
    OverwrittenRing,
    UnreadableMemory {
        reason: String,
    },
    /// Its file was deleted or replaced before ldtrace could open it.
    ReadFromMemory {
        library: Text,
    },
}

impl fmt::Display for Gap {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        const BLIND: &str = "so only its signals, forks and exit were seen";
        match self {
            Self::StaticProgram => write!(formatter, "is statically linked, {BLIND}"),
            Self::ForeignArchitecture => write!(formatter, "is a 32-bit program, {BLIND}, without stacks"),
            Self::UnknownLoader => {
                write!(formatter, "uses a loader whose layout ldtrace does not know, {BLIND}")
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
            Self::NoSuchFunction { library, function } => {
                write!(
                    formatter,
                    "loaded {}, which has no function {function}, or picks it at run time, so it was not probed",
                    library.file_name()
                )
            }
            Self::EndsInCore => {
                write!(formatter, "was not traced to its end, so its last events come from its core")
            }
            Self::DroppedRecords { count } => write!(formatter, "lost {count} events"),
            Self::RecorderStopped { reason } => write!(formatter, "{reason}, {BLIND} from then on"),
            Self::ReadFromMemory { library } => write!(
                formatter,
                "loaded {library}, which could be read only from memory, so nothing there has a name unless it is exported"
            ),
            Self::OverwrittenRing => {
                write!(formatter, "wrote over the recorder's memory, so some events are lost or wrong")
            }
            Self::UnreadableMemory { reason } => write!(
                formatter,
                "could not be read ({reason}), so its faults have no stacks, and what it loaded has no probes"
            ),
        }
    }
}
