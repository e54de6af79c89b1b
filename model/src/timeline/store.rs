//! The rows of a timeline while it is built, with their events packed as in a trace file.

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::span::library_of;
use super::{Class, Outcome, Span};
use crate::event::{Event, EventKind};
use crate::tables::Tables;

#[derive(Default)]
pub struct Store {
    /// In the order they were added, until a timeline sorts them.
    pub spans: Vec<Span>,
    packed: Vec<u8>,
    /// By where the event is packed. Few calls repeat.
    repeats: FxHashMap<usize, u64>,
}

impl Store {
    /// Returns the index of its span. A call is left open.
    pub fn add(&mut self, event: &Event, thread: u32, depth: u32, tables: &Tables) -> usize {
        let class = Class::of(&event.kind);
        let event_at = self.pack(&event.kind);
        self.spans.push(Span {
            time_ns: event.time_ns,
            end_ns: if class.is_call() { u64::MAX } else { event.time_ns },
            thread,
            depth,
            library: library_of(&event.kind, tables),
            class,
            failed: matches!(event.kind, EventKind::ExecFailed { .. } | EventKind::LoaderError { .. }),
            event_at,
            outcome_at: 0,
        });
        self.spans.len() - 1
    }

    pub fn set_outcome(&mut self, index: usize, outcome: &Outcome) {
        let outcome_at = self.pack(outcome);
        let span = &mut self.spans[index];
        span.end_ns = span.time_ns.saturating_add(outcome.duration_ns);
        (span.failed, span.outcome_at) = (outcome.error.is_some(), outcome_at);
    }

    pub fn repeat(&mut self, index: usize, count: u64) {
        let repeats = self.repeats.entry(self.spans[index].event_at).or_default();
        *repeats = repeats.saturating_add(count);
    }

    fn pack(&mut self, value: &impl Serialize) -> usize {
        let start = self.packed.len();
        postcard::to_io(value, &mut self.packed).expect("a vector takes any event");
        start
    }

    pub(super) fn kind(&self, span: &Span) -> EventKind {
        postcard::from_bytes(&self.packed[span.event_at..]).expect("the store packed it")
    }

    pub(super) fn outcome(&self, span: &Span) -> Option<Outcome> {
        span.has_returned().then(|| postcard::from_bytes(&self.packed[span.outcome_at..]).ok())?
    }

    pub(super) fn count(&self, span: &Span) -> u64 {
        self.repeats.get(&span.event_at).map_or(1, |repeats| repeats.saturating_add(1))
    }
}
