//! Reads which definition each reference really got, and keeps those that may be a surprise.

use std::collections::BTreeMap;

use ldtrace_model::event::Binding;
use ldtrace_model::tables::LibraryId;
use ldtrace_model::words::file_name;
use ldtrace_probes::interfaces;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::collect::{AddressMap, Mapped};
use crate::elf::{Definition, Linkage, Reference};
use crate::memory::{Memory, ReadAhead};

/// Two copies of a large library give more, but no more insight.
const MAX_PER_LIBRARY: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Everything,
    /// Those to MPI and OpenMP, which is quick enough for a process that has not failed.
    Runtimes,
}

struct Object<'a> {
    mapped: &'a Mapped,
    linkage: Linkage<'a>,
}

struct Objects<'a> {
    /// In the order they were loaded.
    all: BTreeMap<LibraryId, Object<'a>>,
    by_name: FxHashMap<&'a str, LibraryId>,
}

pub fn read(map: &AddressMap, memory: &dyn Memory, scope: Scope) -> Vec<Binding> {
    let objects = Objects::of(map);
    let memory = ReadAhead::new(memory);
    let is_wanted = |name: &[u8]| {
        scope == Scope::Everything || interfaces::selects_openmp(name) || interfaces::is_mpi(name)
    };
    let mut bindings = Vec::new();
    for referrer in objects.all.values() {
        let own_scope = objects.with_dependencies(referrer);
        let has_runtime =
            |object: &&Object| interfaces::SINGLETONS.iter().any(|name| object.linkage.defines(name));
        if scope == Scope::Runtimes && !own_scope.iter().any(has_runtime) {
            continue;
        }
        let mut seen = FxHashSet::default();
        let value_in = |slot| memory.word(referrer.mapped.bias.wrapping_add(slot));
        // Most slots are still unbound, or bound to the file itself, and so point into it.
        let takes_all = scope == Scope::Runtimes || has_runtime(&referrer);
        let may_matter =
            |slot| takes_all || value_in(slot).is_some_and(|value| !referrer.mapped.holds(value));
        let found = referrer.linkage.references_in(may_matter, is_wanted).filter_map(|reference| {
            let value = value_in(reference.slot)?;
            let address = value.wrapping_sub(reference.addend as u64);
            let winner = objects.all.get(&map.loaded_at(address)?.id)?;
            binding(&reference, address, &own_scope, winner).filter(|_| seen.insert(reference.symbol.name))
        });
        bindings.extend(found.take(MAX_PER_LIBRARY));
    }
    bindings
}

/// `own_scope` starts with the referrer.
fn binding(reference: &Reference, address: u64, own_scope: &[&Object], winner: &Object) -> Option<Binding> {
    let (referrer, name) = (own_scope[0], reference.symbol.name);
    let is_runtime = interfaces::selects_openmp(name);
    // Bound to itself, or a lazy slot that is still unbound.
    if winner.mapped.id == referrer.mapped.id && !is_runtime {
        return None;
    }
    let first =
        own_scope.iter().find_map(|object| Some((*object, object.linkage.definition(reference.symbol)?)));
    let is_surprising = first.is_some_and(|(intended, own)| {
        let is_own = intended.mapped.id == referrer.mapped.id;
        // Two vtables of different sizes are of two classes that have one name.
        let is_other_class = || {
            name.starts_with(b"_ZTV")
                && winner.linkage.definition(reference.symbol).is_some_and(|won| won.size != own.size)
        };
        let gives_way = own.is_weak && (is_own || name.starts_with(b"_Z")) && !is_other_class();
        // Another namespace has its own copy of each library.
        let is_same_library =
            !is_own && winner.linkage.soname().is_some_and(|name| Some(name) == intended.linkage.soname());
        intended.mapped.id != winner.mapped.id && !gives_way && !is_same_library
    });
    if !is_surprising && !is_runtime {
        return None;
    }
    // UCX and profilers point slots at functions of other names.
    let won = winner.linkage.definition(reference.symbol)?;
    let is_bound = won.is_indirect || winner.mapped.bias.wrapping_add(won.address) == address;
    (is_bound && !winner.has_copied(name, won)).then(|| Binding {
        symbol: name.into(),
        referrer: referrer.mapped.id,
        slot: reference.slot,
        winner: winner.mapped.id,
        intended: first.map_or(winner, |(intended, _)| intended).mapped.id,
    })
}

impl Object<'_> {
    /// A program that uses a library's variable may get a copy of it, which the library then uses too.
    fn has_copied(&self, name: &[u8], definition: Definition) -> bool {
        let mut references = self.linkage.references(|other| other == name);
        definition.is_data
            && self.linkage.file.interpreter.is_some()
            && (definition.is_weak || references.any(|reference| reference.slot == definition.address))
    }
}

impl<'a> Objects<'a> {
    fn of(map: &'a AddressMap) -> Self {
        let readable = map.loaded().filter_map(|mapped| {
            Some((mapped.id, Object { mapped, linkage: Linkage::of(mapped.file.as_ref()?)? }))
        });
        let all: BTreeMap<_, _> = readable.collect();
        let names = all.iter().rev().filter_map(|(&id, object)| Some((object.linkage.known_as()?, id)));
        Self { by_name: names.collect(), all }
    }

    /// Breadth first, as the loader would search them if nothing else were loaded.
    fn with_dependencies<'s>(&'s self, root: &'s Object<'a>) -> Vec<&'s Object<'a>> {
        let (mut found, mut seen) = (vec![root], FxHashSet::from_iter([root.mapped.id]));
        let mut next = 0;
        while let Some(&object) = found.get(next) {
            let needed = object.linkage.needed().filter_map(|name| self.by_name.get(file_name(name)));
            found.extend(needed.filter(|&&id| seen.insert(id)).filter_map(|id| self.all.get(id)));
            next += 1;
        }
        found
    }
}
