//! The pointers that libc and the kernel hold on a process's behalf, and those that outlive their library.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use ldtrace_model::event::{Action, Call, Callback, Event, EventKind, ForkPhase};
use ldtrace_model::signal::Signal;
use ldtrace_model::tables::{LibraryId, Location, Tables};
use ldtrace_model::{Text, Tid};
use rustc_hash::FxHashMap;

use super::moment::Moment;

const MAX_LEFTOVERS: usize = 64;

/// Where a pointer is held. A later one in the same slot replaces it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slot {
    Thread(Tid),
    Signal(Signal),
    ThreadKey(u32),
    ExitHandler(Location),
    ForkHandler { phase: ForkPhase, function: Location, owner: Option<LibraryId> },
    Variable(Text),
}

#[derive(Debug)]
pub struct Registration {
    pub slot: Slot,
    pub target: Location,
    /// The library that must stay loaded for it.
    pub library: Option<LibraryId>,
    pub at: Moment,
}

#[derive(Debug)]
pub struct Leftover {
    pub registration: Rc<Registration>,
    pub library: LibraryId,
    /// Someone else took it away after the unload.
    pub was_replaced: bool,
}

#[derive(Default)]
pub struct Callbacks {
    /// Shared with forked children until one of them changes it.
    held: Rc<BTreeMap<Slot, Rc<Registration>>>,
    /// All but the first, while their routines run.
    pub threads: BTreeMap<Tid, Rc<Registration>>,
    /// The routine that each thread is about to start.
    starting: FxHashMap<Tid, (Location, Moment)>,
    pub leftovers: Vec<Leftover>,
    thread_starters: BTreeSet<LibraryId>,
}

/// `std::thread` starts every thread in the C++ library, so such a thread is its creator's.
fn thread_library(routine: Location, at: &Moment, tables: &Tables) -> Option<LibraryId> {
    let name = |library: LibraryId| tables.library(library).short_name();
    let is_cpp = |library| ["libstdc++", "libc++"].iter().any(|prefix| name(library).starts_with(prefix));
    let callers = at.stack.iter().flat_map(|&stack| &tables.stack(stack).frames).skip(1);
    let mut libraries =
        std::iter::once(routine).chain(callers.map(|frame| frame.location)).map(|location| location.library);
    libraries.find(|library| !library.is_some_and(is_cpp))?
}

impl Callbacks {
    pub fn all(&self) -> impl Iterator<Item = &Rc<Registration>> {
        self.threads.values().chain(self.held.values())
    }

    pub fn has_started_threads(&self, library: LibraryId) -> bool {
        self.thread_starters.contains(&library)
    }

    pub(super) fn inherited(&self) -> Self {
        Self { held: self.held.clone(), ..Self::default() }
    }

    pub(super) fn apply(&mut self, event: &Event, at: &Moment, tables: &Tables) {
        match &event.kind {
            &EventKind::Register { callback, target, .. } => match callback {
                Callback::ThreadRoutine => _ = self.starting.insert(event.tid, (target, at.clone())),
                Callback::ThreadKeyDestructor { key } => self.set(Slot::ThreadKey(key), Some(target), at),
                Callback::ExitHandler => self.set(Slot::ExitHandler(target), Some(target), at),
                Callback::ForkHandler { phase, owner } => {
                    self.set(Slot::ForkHandler { phase, function: target, owner }, Some(target), at)
                }
            },
            &EventKind::ThreadStart { thread } => {
                let unknown = || (Location { library: None, offset: 0 }, at.clone());
                let (target, at) = self.starting.remove(&event.tid).unwrap_or_else(unknown);
                let library = thread_library(target, &at, tables);
                self.thread_starters.extend(library);
                self.threads.insert(
                    thread,
                    Rc::new(Registration { slot: Slot::Thread(thread), target, library, at }),
                );
            }
            EventKind::RoutineEnd | EventKind::ThreadExit => _ = self.threads.remove(&event.tid),
            &EventKind::DeleteThreadKey { key } => self.set(Slot::ThreadKey(key), None, at),
            &EventKind::SetHandler { signal, action, .. } => {
                let handler = if let Action::Handler(handler) = action { Some(handler) } else { None };
                self.set(Slot::Signal(signal), handler, at);
            }
            EventKind::ChangeEnvironment { name, string, .. } => {
                self.set(Slot::Variable(name.clone()), *string, at)
            }
            EventKind::Enter { call: Call::ExitHandler { function, .. }, .. } => {
                let slot = Slot::ExitHandler(*function);
                if !self.leftovers.iter().any(|leftover| leftover.registration.slot == slot) {
                    self.set(slot, None, at);
                }
            }
            &EventKind::Unload { library } => self.on_unload(library),
            _ => {}
        }
    }

    fn set(&mut self, slot: Slot, target: Option<Location>, at: &Moment) {
        for leftover in self.leftovers.iter_mut().filter(|leftover| leftover.registration.slot == slot) {
            leftover.was_replaced = true;
        }
        match target.filter(|target| target.library.is_some()) {
            Some(target) => {
                let registration =
                    Registration { slot: slot.clone(), target, library: target.library, at: at.clone() };
                Rc::make_mut(&mut self.held).insert(slot, Rc::new(registration));
            }
            None if self.held.contains_key(&slot) => _ = Rc::make_mut(&mut self.held).remove(&slot),
            None => {}
        }
    }

    fn on_unload(&mut self, library: LibraryId) {
        let is_forgotten =
            |slot: &Slot| matches!(slot, Slot::ForkHandler { owner, .. } if *owner == Some(library));
        if self.held.keys().any(is_forgotten) {
            Rc::make_mut(&mut self.held).retain(|slot, _| !is_forgotten(slot));
        }
        let left = self.all().filter(|registration| registration.library == Some(library));
        let left: Vec<_> = left.take(MAX_LEFTOVERS - self.leftovers.len()).cloned().collect();
        self.leftovers.extend(left.into_iter().map(|registration| Leftover {
            registration,
            library,
            was_replaced: false,
        }));
    }
}
