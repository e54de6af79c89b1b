//! The objects that every lookup of a namespace searches, found by name so that a lookup need not ask them all.

use std::cell::OnceCell;

use ldtrace_model::timeline::RowId;
use rustc_hash::FxHashMap;

use super::{History, Object};
use crate::elf::Linkage;

pub struct GlobalScope<'a> {
    history: &'a History<'a>,
    /// In search order, each with the row from which it is there. An index into it is a place.
    pub members: Vec<(usize, RowId)>,
    place_of_object: FxHashMap<usize, usize>,
    /// By namespace and name. Under no name are those whose files cannot be read, and so may define any.
    definers: OnceCell<FxHashMap<Key<'a>, Vec<Definer>>>,
}

type Key<'a> = (i64, Option<&'a [u8]>);

struct Definer {
    place: usize,
    /// From this row on, it and all before it in its list are unloaded.
    all_gone: RowId,
}

/// The members that may define one name for one object.
pub struct Candidates<'s> {
    objects: &'s [Object<'s>],
    members: &'s [(usize, RowId)],
    referrer: usize,
    earlier: &'s [Definer],
    later: &'s [Definer],
}

impl<'a> GlobalScope<'a> {
    pub fn of(history: &'a History<'a>) -> Self {
        let members = history.global_scope();
        let place_of_object =
            members.iter().enumerate().map(|(place, &(object, _))| (object, place)).collect();
        Self { history, members, place_of_object, definers: OnceCell::new() }
    }

    pub fn place_of(&self, object: usize) -> Option<usize> {
        self.place_of_object.get(&object).copied()
    }

    fn index(&self, linkages: &[Option<Linkage<'a>>]) -> FxHashMap<Key<'a>, Vec<Definer>> {
        let mut definers: FxHashMap<_, Vec<Definer>> = FxHashMap::default();
        for (place, &(object, _)) in self.members.iter().enumerate() {
            let namespace = self.history.loading_request(object).namespace;
            let gone = self.history.objects[object].unloaded.unwrap_or(RowId::MAX);
            let names = linkages[object].iter().flat_map(Linkage::definitions).map(|(name, _)| Some(name));
            for name in names.chain(linkages[object].is_none().then_some(None)) {
                let list = definers.entry((namespace, name)).or_insert_with(|| Vec::with_capacity(1));
                list.push(Definer {
                    place,
                    all_gone: list.last().map_or(gone, |last| last.all_gone.max(gone)),
                });
            }
        }
        definers
    }

    /// Without a name, those whose files cannot be read. `linkages` are those of all objects.
    pub(super) fn candidates<'s>(
        &'s self,
        referrer: usize,
        name: Option<&'s [u8]>,
        linkages: &[Option<Linkage<'a>>],
    ) -> Candidates<'s> {
        let (loaded, request) =
            (self.history.objects[referrer].loaded, self.history.loading_request(referrer));
        let definers: &FxHashMap<Key<'s>, _> = self.definers.get_or_init(|| self.index(linkages));
        let list = definers.get(&(request.namespace, name)).map_or(&[][..], Vec::as_slice);
        let list = &list[list.partition_point(|it| it.all_gone <= loaded)..];
        let (earlier, later) =
            list.split_at(list.partition_point(|it| self.members[it.place].1 <= request.row));
        Candidates { objects: &self.history.objects, members: &self.members, referrer, earlier, later }
    }
}

impl Candidates<'_> {
    /// Those that were global when the object was loaded, in search order.
    pub fn earlier(&self) -> impl Iterator<Item = usize> {
        self.sharing_its_life(self.earlier)
    }

    /// Those that were made global after that.
    pub fn later(&self) -> impl Iterator<Item = usize> {
        self.sharing_its_life(self.later)
    }

    fn sharing_its_life(&self, definers: &[Definer]) -> impl Iterator<Item = usize> {
        let objects = self.objects;
        let referrer = &objects[self.referrer];
        let members = definers.iter().map(|definer| self.members[definer.place]);
        members
            .take_while(|&(_, since)| referrer.is_there_at(since))
            .map(|(member, _)| member)
            .filter(|&member| objects[member].is_there_at(referrer.loaded))
    }
}
