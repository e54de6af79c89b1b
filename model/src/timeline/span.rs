//! As much of a row as it takes to place and colour it.

use super::MAX_LEVELS;
use crate::event::{Action, Call, EventKind};
use crate::tables::{LibraryId, Tables};

#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub time_ns: u64,
    /// A call that never returned lasts as long as its thread. Other rows take no time.
    pub end_ns: u64,
    /// Its index in the timeline.
    pub thread: u32,
    pub depth: u32,
    /// The library that the row is about.
    pub library: Option<LibraryId>,
    pub class: Class,
    /// It is an error, or returned one.
    pub failed: bool,
    /// Where its event and its outcome are in the store. No outcome is at zero.
    pub(super) event_at: usize,
    pub(super) outcome_at: usize,
}

impl Span {
    pub fn has_returned(&self) -> bool {
        self.outcome_at > 0
    }

    /// Which of its thread's levels has it.
    pub fn level(&self) -> usize {
        (self.depth as usize).min(MAX_LEVELS - 1)
    }
}

/// From the least to the most worth showing where several rows share a place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Other,
    Search,
    Lookup,
    Load,
    Constructor,
    OtherCall,
    Open,
    Unload,
    Destructor,
    Close,
    Fork,
    Exec,
    Runtime,
    Signal,
    Fault,
}

impl Class {
    pub fn of(kind: &EventKind) -> Self {
        match kind {
            EventKind::Exec(_) | EventKind::ExecFailed { .. } => Self::Exec,
            EventKind::Fork { .. } => Self::Fork,
            EventKind::Load { .. } => Self::Load,
            EventKind::Unload { .. } => Self::Unload,
            EventKind::Search { .. } => Self::Search,
            EventKind::Enter { call, .. } => match call {
                Call::Dlopen { .. } => Self::Open,
                Call::Dlsym { .. } => Self::Lookup,
                Call::Dlclose { .. } => Self::Close,
                Call::Constructor { .. } => Self::Constructor,
                Call::Destructor { .. } | Call::ExitHandler { .. } => Self::Destructor,
                Call::Runtime { .. } => Self::Runtime,
                _ => Self::OtherCall,
            },
            EventKind::Signal(delivery) if delivery.signal.is_fault() => Self::Fault,
            EventKind::Signal(delivery) if !delivery.signal.is_ignored_by_default() => Self::Signal,
            _ => Self::Other,
        }
    }

    pub fn is_call(self) -> bool {
        use Class::*;
        matches!(self, Open | Lookup | Close | Constructor | Destructor | Runtime | OtherCall)
    }
}

/// The library that an event itself names. A handle takes a replay to resolve.
pub(super) fn library_of(kind: &EventKind, tables: &Tables) -> Option<LibraryId> {
    match kind {
        EventKind::Load { library, .. } | EventKind::Unload { library } => Some(*library),
        EventKind::Enter { call, .. } => match call {
            Call::Constructor { library, .. }
            | Call::Destructor { library, .. }
            | Call::Runtime { library, .. }
            | Call::Probed { library, .. } => Some(*library),
            Call::ExitHandler { owner, function, .. } => owner.or(function.library),
            _ => None,
        },
        EventKind::SetHandler { action: Action::Handler(target), .. }
        | EventKind::Register { target, .. } => target.library,
        EventKind::Signal(delivery) => {
            let reached = delivery.fault.as_ref().and_then(|fault| fault.access.as_ref()?.location.library);
            let frames = &tables.stack(kind.stack()?).frames;
            reached.or_else(|| frames.iter().find_map(|frame| frame.location.library))
        }
        _ => None,
    }
}
