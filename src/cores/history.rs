//! Tells how the process came by its libraries: from a trace, from the recorder's ring, or failing those at once.

use ldtrace_model::event::{Event, EventKind, Gap};
use ldtrace_model::tables::{Library, LibraryId, Tables};
use ldtrace_model::{Address, Tid};
use ldtrace_probes::layout::LoadedObject;
use ldtrace_probes::probe::ProbeKind;
use rustc_hash::{FxHashMap, FxHashSet};

use super::closed::Graveyard;
use super::objects::{Finder, Object};
use crate::collect::Narrator;
use crate::inject::{Leftover, Record};

/// What a trace knows of a process that it did not see to the end.
pub struct Past {
    pub time_ns: u64,
    /// In the order they were loaded, each with whether it was unloaded again.
    pub libraries: Vec<(LibraryId, bool)>,
    /// The thread of each call that was still open.
    pub open_calls: Vec<Tid>,
}

pub struct History<'a> {
    pub finder: &'a Finder<'a>,
    /// The program is first.
    pub objects: &'a [Object],
    pub past: Option<&'a Past>,
    pub tables: &'a Tables,
    pub ring: Option<&'a Leftover>,
}

/// The events up to the ring's first, and the ring's own with what the core adds to those.
pub struct Told {
    pub narrator: Narrator,
    pub earlier: Vec<Event>,
    pub recent: Vec<Event>,
}

impl Object {
    fn is(&self, library: &Library) -> bool {
        (library.bias, library.handle.0) == (self.bias, self.handle)
            && library.range.contains(&Address(self.range.start))
    }

    fn tell(&self, narrator: &mut Narrator, tid: Tid) {
        let library = Library {
            name: self.name.clone(),
            path: self.path.clone(),
            identity: None,
            bias: self.bias,
            range: Address(self.range.start)..Address(self.range.end),
            handle: Address(self.handle),
        };
        narrator.load(tid, library, self.file.clone());
    }
}

/// The handle and bias of the object, if this is the record of a load.
fn loaded_by(record: &Record) -> Option<(u64, u64)> {
    let loaded: LoadedObject = bytemuck::cast(record.header.values);
    (record.probe.kind == ProbeKind::Load).then_some((loaded.handle, loaded.bias))
}

impl History<'_> {
    /// `closed` are libraries that are known to have been unloaded at some time.
    pub fn tell(&self, closed: &[Object]) -> Told {
        let notes = &self.finder.dump.notes;
        let mut narrator = Narrator::new(notes.pid, self.tables.clone());
        // Forked processes share a ring.
        let is_own = |record: &Record| notes.threads.iter().any(|thread| thread.tid == record.writer.tid);
        let records: Vec<_> = self.ring.iter().flat_map(|ring| ring.batch.records()).filter(is_own).collect();
        self.ring.iter().for_each(|ring| narrator.set_recorder(ring.recorder));
        let last_loads: FxHashMap<_, _> =
            records.iter().zip(0..).filter_map(|(record, index)| Some((loaded_by(record)?, index))).collect();
        let last_load = |object: &Object| last_loads.get(&(object.handle, object.bias)).copied();

        match self.past {
            Some(past) => self.recall(&mut narrator, past),
            None => {
                let mut old = self.objects.iter().filter(|object| last_load(object).is_none());
                narrator.exec(self.finder.facts);
                // Others may have taken the places of those that have gone, but the program is always first.
                old.next().into_iter().for_each(|program| program.tell(&mut narrator, notes.pid));
                for object in closed {
                    object.tell(&mut narrator, notes.pid);
                    narrator.unload(object.handle);
                }
                self.closed_in_ring(&records).iter().for_each(|object| object.tell(&mut narrator, notes.pid));
                old.for_each(|object| object.tell(&mut narrator, notes.pid));
            }
        }
        if self.past.is_some() || self.ring.is_some_and(|ring| ring.batch.dropped > 0) {
            narrator.tell(notes.pid, EventKind::Gap(Gap::EndsInCore));
        }
        let earlier = narrator.take_events();

        let loaded_at: FxHashMap<usize, _> =
            self.objects.iter().rev().filter_map(|object| Some((last_load(object)?, object))).collect();
        for (index, record) in records.iter().enumerate() {
            match loaded_at.get(&index) {
                Some(object) => object.tell(&mut narrator, record.writer.tid),
                None => narrator.record(record),
            }
        }
        if self.past.is_some() || self.ring.is_some() {
            self.catch_up(&mut narrator);
        }
        Told { recent: narrator.take_events(), narrator, earlier }
    }

    fn recall(&self, narrator: &mut Narrator, past: &Past) {
        let unloaded_first =
            [true, false].map(|wanted| past.libraries.iter().filter(move |(_, is_gone)| *is_gone == wanted));
        for &(id, is_gone) in unloaded_first.into_iter().flatten() {
            let library = self.tables.library(id);
            let mapped =
                self.objects.iter().find(|object| object.is(library)).and_then(|object| object.file.clone());
            let file = mapped.or_else(|| self.finder.open(library.path.as_path()));
            narrator.recall(id, file.filter(|file| Some(file.identity) == library.identity));
            if is_gone {
                narrator.recall_unload(library.handle.0);
            }
        }
        past.open_calls.iter().for_each(|&tid| narrator.tell(tid, EventKind::Abandon));
    }

    /// Those whose unloading is in the ring, but not their loading.
    fn closed_in_ring(&self, records: &[Record]) -> Vec<Object> {
        let changes =
            records.iter().filter(|record| [ProbeKind::Load, ProbeKind::Unload].contains(&record.probe.kind));
        let mut seen = FxHashSet::default();
        let first_changes = changes.filter(|record| seen.insert(record.header.values[0]));
        let unloads = first_changes.filter(|record| record.probe.kind == ProbeKind::Unload);
        unloads
            .filter_map(|record| {
                Graveyard::new(self.finder, self.objects)?.by_handle(record.header.values[0])
            })
            .collect()
    }

    /// Whatever was not recorded, the core has the last word on what was loaded.
    fn catch_up(&self, narrator: &mut Narrator) {
        let map = narrator.map();
        let loaded: Vec<_> =
            map.loaded().map(|mapped| narrator.tables().library(mapped.id).clone()).collect();
        let is_still_there = |library: &&Library| {
            self.objects.iter().any(|object| object.range.start == library.range.start.0)
        };
        if self.finder.dump.truncation().is_none() {
            loaded
                .iter()
                .filter(|library| !is_still_there(library))
                .for_each(|library| narrator.unload(library.handle.0));
        }
        let is_new =
            |object: &&Object| !loaded.iter().any(|library| library.range.start.0 == object.range.start);
        self.objects
            .iter()
            .filter(is_new)
            .for_each(|object| object.tell(narrator, self.finder.dump.notes.pid));
    }
}
