//! The life of each library of a process, and of its handle.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use ldtrace_model::event::Call;
use ldtrace_model::tables::{LibraryId, Tables};
use ldtrace_model::{Address, Text};
use rustc_hash::{FxHashMap, FxHashSet};

use super::moment::{Invocation, Moment};

const MAX_UNLOADED: usize = 1024;
const MAX_LOOKUPS: usize = 256;
const MAX_TEARDOWN: usize = 16;
const MAX_MISUSES: usize = 32;
const MAX_WRAPPED: usize = 4096;
pub const RTLD_NEXT: Address = Address(u64::MAX);

#[derive(Clone, Debug)]
pub struct LibraryState {
    pub id: LibraryId,
    pub loaded: Moment,
    /// The `dlopen` that last took its count from zero to one. A dependency has none.
    pub opened: Option<Rc<Invocation>>,
    /// Counted here, because the loader's own count says nothing once a library is pinned or freed.
    pub open_count: u32,
    /// The `dlclose` that took the count to zero, while it stays there.
    pub closed: Option<Rc<Invocation>>,
    pub unloaded: Option<Moment>,
    /// Its first destructors and exit handlers to have started.
    pub teardown: Vec<Rc<Invocation>>,
    pub finished_teardowns: usize,
    /// Its first constructor has started.
    pub is_constructed: bool,
    /// The first `dlsym` calls on its handle that found something.
    pub lookups: Vec<Lookup>,
}

#[derive(Clone, Debug)]
pub struct Lookup {
    pub call: Rc<Invocation>,
    pub result: Address,
}

/// Calls on a handle that had no `dlopen` left.
#[derive(Clone, Debug)]
pub struct ClosedHandleUse {
    /// As it was at the first of them.
    pub library: Rc<LibraryState>,
    pub calls: Vec<Rc<Invocation>>,
}

#[derive(Clone, Default)]
struct Known {
    states: BTreeMap<LibraryId, Rc<LibraryState>>,
    /// The latest library to have had each handle.
    handles: FxHashMap<Address, LibraryId>,
    /// Oldest first.
    unloaded: VecDeque<LibraryId>,
    /// Some `dlopen` calls may have gone unseen.
    counts_are_unsure: bool,
    /// Looked up with `RTLD_NEXT`.
    wrapped: FxHashSet<Text>,
}

#[derive(Default)]
pub struct Libraries {
    /// Shared with forked children until one of them changes it.
    known: Rc<Known>,
    pub closed_handle_uses: Vec<ClosedHandleUse>,
}

impl Libraries {
    pub fn get(&self, id: LibraryId) -> Option<&LibraryState> {
        self.known.states.get(&id).map(Rc::as_ref)
    }

    /// In the order they were loaded, unloaded ones included.
    pub fn all(&self) -> impl DoubleEndedIterator<Item = &LibraryState> {
        self.known.states.values().map(Rc::as_ref)
    }

    pub fn loaded(&self) -> impl Iterator<Item = &LibraryState> {
        self.all().filter(|library| library.unloaded.is_none())
    }

    pub fn by_handle(&self, handle: Address) -> Option<LibraryId> {
        self.known.handles.get(&handle).copied()
    }

    pub fn is_wrapped(&self, symbol: &Text) -> bool {
        self.known.wrapped.contains(symbol)
    }

    pub(super) fn has_misuse(&self) -> bool {
        !self.closed_handle_uses.is_empty()
    }

    pub(super) fn inherited(&self) -> Self {
        Self { known: self.known.clone(), closed_handle_uses: Vec::new() }
    }

    pub(super) fn after_exec(&mut self) -> Self {
        Self { known: Rc::default(), closed_handle_uses: std::mem::take(&mut self.closed_handle_uses) }
    }

    pub(super) fn distrust_counts(&mut self) {
        Rc::make_mut(&mut self.known).counts_are_unsure = true;
    }

    fn change(&mut self, id: Option<LibraryId>) -> Option<&mut LibraryState> {
        Rc::make_mut(&mut self.known).states.get_mut(&id?).map(Rc::make_mut)
    }

    pub(super) fn load(&mut self, id: LibraryId, loaded: Moment, tables: &Tables) -> &mut LibraryState {
        let known = Rc::make_mut(&mut self.known);
        known.handles.extend(Some((tables.library(id).handle, id)).filter(|(handle, _)| handle.0 != 0));
        let (opened, closed, unloaded, teardown, lookups) = Default::default();
        let state = LibraryState {
            id,
            loaded,
            opened,
            open_count: 0,
            closed,
            unloaded,
            teardown,
            finished_teardowns: 0,
            is_constructed: false,
            lookups,
        };
        Rc::make_mut(known.states.entry(id).or_insert(Rc::new(state)))
    }

    pub(super) fn unload(&mut self, id: LibraryId, moment: Moment) {
        let Some(library) = self.change(Some(id)) else { return };
        library.unloaded = Some(moment);
        let known = Rc::make_mut(&mut self.known);
        known.unloaded.push_back(id);
        if known.unloaded.len() > MAX_UNLOADED
            && let Some(oldest) = known.unloaded.pop_front()
        {
            known.states.remove(&oldest);
        }
    }

    /// A handle is open from the return of `dlopen` to the entry of `dlclose`, which no race between
    /// threads that each hold their own count can upset.
    pub(super) fn enter(&mut self, invocation: &Rc<Invocation>) {
        match invocation.call {
            Call::Dlsym { handle: RTLD_NEXT, ref symbol, .. } if self.known.wrapped.len() < MAX_WRAPPED => {
                Rc::make_mut(&mut self.known).wrapped.insert(symbol.clone());
            }
            Call::Dlsym { handle, .. } => self.check_handle(handle, invocation),
            Call::Constructor { library, .. } => {
                self.change(Some(library)).into_iter().for_each(|it| it.is_constructed = true)
            }
            Call::Dlclose { handle } => {
                self.check_handle(handle, invocation);
                if let Some(library) =
                    self.change(self.by_handle(handle)).filter(|library| library.open_count > 0)
                {
                    library.open_count -= 1;
                    library.closed = (library.open_count == 0).then(|| invocation.clone());
                }
            }
            Call::Destructor { library: owner, .. } | Call::ExitHandler { owner: Some(owner), .. } => {
                if let Some(library) =
                    self.change(Some(owner)).filter(|library| library.teardown.len() < MAX_TEARDOWN)
                {
                    library.teardown.push(invocation.clone());
                }
            }
            _ => {}
        }
    }

    pub(super) fn leave(&mut self, invocation: &Rc<Invocation>, result: Option<u64>) {
        if let Call::Destructor { library: owner, .. } | Call::ExitHandler { owner: Some(owner), .. } =
            invocation.call
            && let Some(library) = self.change(Some(owner))
        {
            library.finished_teardowns = library.teardown.len();
        }
        let Some(result) = result.map(Address) else { return };
        match invocation.call {
            Call::Dlopen { .. } => {
                if let Some(library) = self.change(self.by_handle(result)) {
                    library.open_count = library.open_count.saturating_add(1);
                    library.closed = None;
                    if library.open_count == 1 {
                        library.opened = Some(invocation.clone());
                    }
                }
            }
            Call::Dlsym { handle, .. } if result.0 != 0 => {
                if let Some(library) =
                    self.change(self.by_handle(handle)).filter(|library| library.lookups.len() < MAX_LOOKUPS)
                {
                    library.lookups.push(Lookup { call: invocation.clone(), result });
                }
            }
            _ => {}
        }
    }

    fn check_handle(&mut self, handle: Address, invocation: &Rc<Invocation>) {
        let Some(library) = self.by_handle(handle).and_then(|id| self.known.states.get(&id)) else { return };
        // Its own destructors may still use the handle that is being closed.
        let is_closed = library.closed.as_ref().is_some_and(|close| !invocation.at.is_inside(close));
        if !is_closed || (self.known.counts_are_unsure && library.unloaded.is_none()) {
            return;
        }
        let uses = &mut self.closed_handle_uses;
        match uses.iter().position(|earlier| earlier.library.id == library.id) {
            Some(index) if uses[index].calls.len() < MAX_MISUSES => {
                uses[index].calls.push(invocation.clone())
            }
            None if uses.len() < MAX_MISUSES => {
                uses.push(ClosedHandleUse { library: library.clone(), calls: vec![invocation.clone()] })
            }
            _ => {}
        }
    }
}
