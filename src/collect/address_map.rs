//! Which library is at an address now, or was there last.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use ldtrace_model::tables::{LibraryId, Location};
use ldtrace_probes::layout::PAGE;
use rustc_hash::FxHashMap;

use crate::elf::{ElfFile, Segment};
use crate::inject::RecorderImage;
use crate::unwind::{Code, CodeMap};

const MAX_UNLOADED: usize = 1024;

#[derive(Clone)]
pub struct Mapped {
    pub id: LibraryId,
    pub range: Range<u64>,
    pub bias: u64,
    pub file: Option<Arc<ElfFile>>,
}

impl Mapped {
    /// Where segments are aligned for longer pages than the machine has, anything may be mapped between them.
    pub fn holds(&self, address: u64) -> bool {
        let page = |address: u64| address / PAGE as u64;
        let own = page(address.wrapping_sub(self.bias));
        let is_in =
            |segment: &Segment| (page(segment.addresses.start)..=page(segment.addresses.end)).contains(&own);
        self.range.contains(&address) && self.file.as_ref().is_none_or(|file| file.segments.iter().any(is_in))
    }
}

#[derive(Clone, Default)]
pub struct AddressMap {
    /// Sorted by start address. Each frame of each stack is looked up here, which a tree makes much slower.
    loaded: Vec<Mapped>,
    starts_by_handle: FxHashMap<u64, u64>,
    /// Newest first.
    unloaded: VecDeque<Mapped>,
    pub recorder: Option<u64>,
}

impl AddressMap {
    pub fn load(&mut self, handle: u64, library: Mapped) {
        self.starts_by_handle.insert(handle, library.range.start);
        match self.place_of(library.range.start) {
            Ok(place) => self.loaded[place] = library,
            Err(place) => self.loaded.insert(place, library),
        }
    }

    fn place_of(&self, start: u64) -> Result<usize, usize> {
        self.loaded.binary_search_by_key(&start, |library| library.range.start)
    }

    pub fn unload(&mut self, handle: u64) -> Option<LibraryId> {
        let start = self.starts_by_handle.remove(&handle)?;
        let library = self.loaded.remove(self.place_of(start).ok()?);
        let (id, range) = (library.id, &library.range);
        self.unloaded.retain(|older| older.range.start < range.start || range.end < older.range.end);
        self.unloaded.push_front(library);
        self.unloaded.truncate(MAX_UNLOADED);
        Some(id)
    }

    /// For a range that something else, such as generated code, is known to have taken over.
    pub fn forget_unloaded_at(&mut self, address: u64) {
        self.unloaded.retain(|library| !library.range.contains(&address));
    }

    pub fn by_handle(&self, handle: u64) -> Option<&Mapped> {
        self.loaded.get(self.place_of(*self.starts_by_handle.get(&handle)?).ok()?)
    }

    pub fn loaded(&self) -> impl Iterator<Item = &Mapped> {
        self.loaded.iter()
    }

    /// Those that were unloaded too.
    pub fn ids(&self) -> impl Iterator<Item = LibraryId> {
        self.loaded().chain(&self.unloaded).map(|library| library.id)
    }

    pub fn loaded_at(&self, address: u64) -> Option<&Mapped> {
        // The vDSO may lie between the loader's segments.
        let before = &self.loaded[..self.loaded.partition_point(|library| library.range.start <= address)];
        before.iter().rev().take(2).find(|library| library.holds(address))
    }

    pub fn unloaded_at(&self, address: u64) -> Option<&Mapped> {
        self.unloaded.iter().find(|library| library.range.contains(&address))
    }

    pub fn locate(&self, address: u64) -> Location {
        self.code_at(address).location
    }
}

impl CodeMap for AddressMap {
    fn code_at(&self, address: u64) -> Code<'_> {
        if let Some(library) = self.loaded_at(address).or_else(|| self.unloaded_at(address)) {
            let location = Location { library: Some(library.id), offset: address.wrapping_sub(library.bias) };
            return Code { location, file: library.file.as_deref(), is_recorder: false };
        }
        let image = RecorderImage::get();
        match self.recorder.map(|base| address.wrapping_sub(base)).filter(|&offset| offset < image.size) {
            Some(offset) => Code {
                location: Location { library: None, offset },
                file: Some(&image.file),
                is_recorder: true,
            },
            None => {
                Code { location: Location { library: None, offset: address }, file: None, is_recorder: false }
            }
        }
    }
}
