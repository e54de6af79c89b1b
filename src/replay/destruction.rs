//! Variables that are destroyed by more than one library, because the loader made one of their several copies.

use std::rc::Rc;

use ldtrace_model::event::Call;
use ldtrace_model::tables::{LibraryId, Location};
use rustc_hash::FxHashMap;

use super::moment::Invocation;

const MAX_KEPT: usize = 16;

#[derive(Clone)]
pub struct Destruction {
    pub object: Location,
    pub by: LibraryId,
    pub call: Rc<Invocation>,
}

#[derive(Default)]
pub struct Destructions {
    first: FxHashMap<Location, Destruction>,
    pub twice: Vec<[Destruction; 2]>,
    /// A library that was being unloaded destroyed a variable of one that stays.
    pub foreign: Vec<Destruction>,
}

impl Destructions {
    /// Its variables are gone, and cannot be destroyed again.
    pub(super) fn unload(&mut self, library: LibraryId) {
        self.first.retain(|object, _| object.library != Some(library));
    }

    pub(super) fn enter(&mut self, call: &Rc<Invocation>) {
        let Call::ExitHandler { owner: Some(owner), object: Some(object), .. } = call.call else { return };
        // Of two identical registrations, the one that runs is that of the library being finalized.
        let by = match call.at.within.as_deref().map(|outer| &outer.call) {
            Some(&Call::Destructor { library, .. }) => library,
            _ => owner,
        };
        let this = Destruction { object, by, call: call.clone() };
        let is_unloading = call.at.open_calls().any(|open| matches!(open.call, Call::Dlclose { .. }));
        if is_unloading && object.library != Some(by) && self.foreign.len() < MAX_KEPT {
            self.foreign.push(this.clone());
        }
        let first = self.first.entry(object).or_insert_with(|| this.clone());
        if first.by != by && self.twice.len() < MAX_KEPT {
            self.twice.push([first.clone(), this]);
        }
    }
}
