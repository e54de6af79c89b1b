//! Signal handlers, and the faults of a process with all that followed from each.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use ldtrace_model::Tid;
use ldtrace_model::event::{
    Access, AccessKind, Action, Delivery, Ending, FaultDetail, Position, Region, Snapshot,
};
use ldtrace_model::signal::Signal;
use ldtrace_model::tables::Location;

use super::moment::Moment;
use super::{Libraries, Process};

const MAX_ECHOES: usize = 8;

#[derive(Clone, Debug)]
pub struct Handler {
    pub function: Location,
    pub installed: Moment,
}

#[derive(Clone, Debug)]
pub struct Received {
    pub delivery: Arc<Delivery>,
    pub at: Moment,
    pub handler: Option<Handler>,
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub first: Received,
    /// Signals that its handlers raised, or that the same instruction raised again.
    pub echoes: Vec<Received>,
    /// Whether the thread was still at the fault, or in a handler for it, when it ended.
    held_to_the_end: Option<bool>,
}

#[derive(Default)]
pub struct Signals {
    handlers: Rc<BTreeMap<Signal, Handler>>,
    /// The handler that each signal had before, which a crash reporter puts back as it hands over.
    displaced: BTreeMap<Signal, Handler>,
    /// Each thread's latest. It evidently survived the earlier ones.
    faults: BTreeMap<Tid, Fault>,
    /// The last of those earlier ones to have reached for an unloaded library.
    outlived: Option<Fault>,
    /// The latest of each signal that another process sent.
    pub sent: BTreeMap<Signal, Received>,
}

impl Received {
    pub fn position(&self) -> Option<Position> {
        self.delivery.snapshot.as_ref()?.positions.first().copied()
    }

    pub fn detail(&self) -> Option<&FaultDetail> {
        self.delivery.fault.as_deref()
    }

    /// A virtual machine's guard page may lie where a library was, but it is mapped, and is not called.
    fn reaches_unloaded(&self, libraries: &Libraries) -> bool {
        let access =
            self.access().filter(|it| it.kind == AccessKind::Execute || it.region == Region::Unmapped);
        let library = access.and_then(|access| libraries.get(access.location.library?));
        library.is_some_and(|library| library.unloaded.is_some())
    }

    pub fn access(&self) -> Option<&Access> {
        self.detail()?.access.as_ref()
    }
}

impl Fault {
    fn is_open_in(&self, snapshot: &Snapshot) -> bool {
        self.first.position().is_some_and(|position| snapshot.positions.contains(&position))
    }

    /// A loop that faults on page after page is at the same instruction each time, but not the same fault.
    fn is_echoed_by(&self, later: &Received) -> bool {
        let address = |received: &Received| received.access().map(|access| access.address);
        let is_next_round = later.position() == self.first.position()
            && address(later).is_some()
            && address(later) != address(&self.first);
        !is_next_round && later.delivery.snapshot.as_ref().is_some_and(|snapshot| self.is_open_in(snapshot))
    }

    fn last(&self) -> &Received {
        self.echoes.last().unwrap_or(&self.first)
    }
}

impl Signals {
    pub(super) fn inherited(&self) -> Self {
        Self { handlers: self.handlers.clone(), ..Self::default() }
    }

    pub(super) fn has_faults(&self) -> bool {
        !self.faults.is_empty()
    }

    pub fn faults(&self) -> impl Iterator<Item = &Fault> {
        self.faults.values()
    }

    /// Also one that its thread has followed with another, if an unloaded library may explain it.
    pub fn remembered_faults(&self) -> impl Iterator<Item = &Fault> {
        self.outlived.iter().chain(self.faults())
    }

    pub(super) fn set_action(&mut self, signal: Signal, action: Action, installed: Moment) {
        match action {
            Action::Handler(function) => {
                let restored = self.displaced.remove(&signal).filter(|handler| handler.function == function);
                let handler = restored.unwrap_or(Handler { function, installed });
                self.displaced.extend(
                    Rc::make_mut(&mut self.handlers).insert(signal, handler).map(|old| (signal, old)),
                );
            }
            _ if self.handlers.contains_key(&signal) => _ = Rc::make_mut(&mut self.handlers).remove(&signal),
            _ => {}
        }
    }

    pub(super) fn receive(&mut self, delivery: &Arc<Delivery>, at: Moment, libraries: &Libraries) {
        let received = Received {
            delivery: delivery.clone(),
            handler: self.handlers.get(&delivery.signal).cloned(),
            at,
        };
        if delivery.sender.is_some() {
            self.sent.insert(delivery.signal, received.clone());
        }
        if !delivery.signal.is_fault() {
            return;
        }
        match self.faults.get_mut(&received.at.tid).filter(|fault| fault.is_echoed_by(&received)) {
            Some(fault) => {
                fault.echoes.truncate(MAX_ECHOES - 1);
                fault.echoes.push(received);
            }
            None => {
                let fault = Fault { first: received, echoes: Vec::new(), held_to_the_end: None };
                let earlier = self.faults.insert(fault.first.at.tid, fault);
                self.outlived =
                    earlier.filter(|it| it.first.reaches_unloaded(libraries)).or(self.outlived.take());
            }
        }
    }

    pub(super) fn thread_ended(&mut self, tid: Tid, snapshot: &Snapshot) {
        if let Some(fault) = self.faults.get_mut(&tid) {
            fault.held_to_the_end = Some(fault.is_open_in(snapshot));
        }
    }
}

impl Process {
    /// The first fault that the process did not get over, whatever its handlers made of the exit status.
    pub fn fatal_fault(&self) -> Option<&Fault> {
        let made_the_exit =
            |fault: &Fault| self.image.exit.as_ref().is_none_or(|exit| exit.at.tid == fault.first.at.tid);
        let is_fatal = |fault: &&Fault| match (fault.held_to_the_end, self.ending()) {
            // A healthy process may exit while another thread happens to be in a handler.
            (Some(held), _) => held && (self.has_failed() || made_the_exit(fault)),
            (None, Some(ending)) => ending == Ending::Signal(fault.last().delivery.signal),
            (None, None) => fault.last().handler.is_none() && self.gaps.is_empty(),
        };
        self.image.signals.faults().filter(is_fatal).min_by_key(|fault| fault.first.at.time_ns)
    }
}
