//! What a forked child lost, and what it did before its exec.

use std::rc::Rc;

use ldtrace_model::event::{Call, Event, EventKind, ForkPhase};
use ldtrace_model::{Address, Text, Tid};

use super::callbacks::{Callbacks, Registration, Slot};
use super::moment::Moment;

const MAX_KEPT: usize = 32;

pub struct Forked {
    /// In the parent.
    pub at: Moment,
    /// The parent's other threads, which the child does not have. The first thread has no routine.
    pub lost_threads: Vec<(Tid, Option<Rc<Registration>>)>,
    pub child_handlers: Vec<Rc<Registration>>,
    pub started_threads: Vec<Rc<Registration>>,
    pub environment_changes: Vec<EnvironmentChange>,
    /// The exec that succeeded, or else the last that failed.
    pub exec: Option<Moment>,
}

pub struct EnvironmentChange {
    pub function: Text,
    pub name: Text,
    pub at: Moment,
}

/// An `execve` that failed with EFAULT.
pub struct BadExec {
    pub path: Text,
    pub bad_pointer: Option<(String, Address)>,
    pub at: Moment,
}

impl Forked {
    pub(super) fn new(event: &Event, at: Moment, parent: &Callbacks) -> Self {
        let threads = parent.threads.iter().map(|(&tid, routine)| (tid, Some(routine.clone())));
        let is_child_handler =
            |it: &&Rc<Registration>| matches!(it.slot, Slot::ForkHandler { phase: ForkPhase::Child, .. });
        let call = at.within.as_ref().filter(|open| open.call == Call::Fork);
        Self {
            lost_threads: std::iter::once((event.pid, None))
                .chain(threads)
                .filter(|(tid, _)| *tid != event.tid)
                .collect(),
            child_handlers: parent
                .all()
                .filter(|_| call.is_some())
                .filter(is_child_handler)
                .cloned()
                .collect(),
            at: call.map_or(&at, |call| &call.at).clone(),
            started_threads: Vec::new(),
            environment_changes: Vec::new(),
            exec: None,
        }
    }

    pub(super) fn apply(&mut self, event: &Event, at: &Moment, callbacks: &Callbacks) {
        match &event.kind {
            EventKind::ThreadStart { thread } if self.started_threads.len() < MAX_KEPT => {
                self.started_threads.extend(callbacks.threads.get(thread).cloned())
            }
            EventKind::ChangeEnvironment { function, name, .. } if !self.started_threads.is_empty() => {
                self.environment_changes.truncate(MAX_KEPT - 1);
                self.environment_changes.push(EnvironmentChange {
                    function: function.clone(),
                    name: name.clone(),
                    at: at.clone(),
                });
            }
            EventKind::Exec(_) | EventKind::ExecFailed { .. } => self.exec = Some(at.clone()),
            _ => {}
        }
    }
}
