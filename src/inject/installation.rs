//! The recorder and the probes of one address space.

use std::cell::RefCell;
use std::io;
use std::mem::offset_of;
use std::ops::Range;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};

use ldtrace_model::event::Gap;
use ldtrace_model::tables::FileIdentity;
use ldtrace_probes::layout::{Config, Edits, MARKS_BYTES, PAGE, STUB_AREA_BYTES, VIEW_PATHS};

use super::{Plan, RecorderImage, Ring};
use crate::arch::{self, Registers};
use crate::elf::ElfFile;
use crate::inspect::python;
use crate::memory::{LiveMemory, Memory};
use crate::procfs::Mapping;

pub(super) static OWN_VIEW: LazyLock<[[u64; 2]; VIEW_PATHS.len()]> = LazyLock::new(|| {
    VIEW_PATHS.map(|path| nix::sys::stat::stat(path).map_or([0; 2], |it| [it.st_dev, it.st_ino]))
});

/// A plan, for one load of its file.
#[derive(Clone)]
pub struct Probing {
    pub file: Arc<ElfFile>,
    pub plan: Rc<Plan>,
    pub bias: u64,
}

/// A forked child gets a clone: it has a copy of the probes, and writes to the same ring.
#[derive(Clone)]
pub struct Installation {
    pub base: u64,
    pub ring: Rc<RefCell<Ring>>,
    pub may_have_shadow_stack: bool,
    free_stub_space: Vec<Range<u64>>,
    /// With the place of each one's stubs, which serve again if the file returns to the same address.
    placed: Vec<(Probing, u64)>,
    /// Where the list of Python's interpreters is.
    interpreters: u64,
    singletons: Vec<(usize, FileIdentity)>,
}

impl Probing {
    pub fn gap(&self, what: impl Into<String>) -> Gap {
        Gap::Unprobed { library: self.file.path.as_path().into(), what: what.into() }
    }

    /// A free range for stubs, as near to the library as there is one.
    pub fn nearest_free_range(&self, mappings: &[Mapping]) -> Option<u64> {
        let library = self.bias.wrapping_add(self.file.extent().start);
        // The space below the stack and above the heap is theirs to grow into.
        let below =
            mappings.windows(2).filter(|pair| pair[1].name.as_os_str() != "[stack]").filter_map(|pair| {
                pair[1]
                    .range
                    .start
                    .checked_sub(STUB_AREA_BYTES as u64)
                    .filter(|&start| start >= pair[0].range.end)
            });
        let lowest = mappings.first().and_then(|first| first.range.start.checked_sub(STUB_AREA_BYTES as u64));
        below
            .chain(lowest)
            .min_by_key(|start| start.abs_diff(library))
            .filter(|start| start.abs_diff(library) < arch::JUMP_REACH)
    }
}

/// In one write, so that the job has all of them or none if ldtrace is killed.
pub fn apply_edits(edits: &Edits, memory: &LiveMemory) -> Option<()> {
    const MAX_SPAN: u64 = 1 << 20;
    let edits = || edits.as_flattened().iter().filter(|edit| edit.address != 0);
    let first = edits().map(|edit| edit.address).min()?;
    let last = edits().map(|edit| edit.address - first).max().filter(|&last| last < MAX_SPAN)?;
    let mut span = vec![0; last as usize + size_of::<u64>()];
    (memory.read(first, &mut span) == span.len()).then_some(())?;
    for edit in edits() {
        span[(edit.address - first) as usize..][..size_of::<u64>()]
            .copy_from_slice(&edit.value.to_le_bytes());
    }
    memory.write(first, &span).ok()
}

impl Installation {
    pub(super) fn new(base: u64, ring: Ring) -> Self {
        let stubs = &RecorderImage::get().stubs;
        let own_space = base + stubs.start..base + stubs.end;
        Self {
            base,
            ring: Rc::new(RefCell::new(ring)),
            may_have_shadow_stack: false,
            free_stub_space: vec![own_space],
            placed: Vec::new(),
            interpreters: 0,
            singletons: Vec::new(),
        }
    }

    pub fn is_doorbell(&self, pc: u64) -> bool {
        pc == self.base + RecorderImage::get().bell_rung
    }

    pub fn add_stub_area(&mut self, start: u64) {
        self.free_stub_space.push(start..start.saturating_add(STUB_AREA_BYTES as u64));
    }

    pub fn write_marks(&self, page: usize, memory: &LiveMemory) -> io::Result<()> {
        if page >= MARKS_BYTES / PAGE {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let image = RecorderImage::get();
        memory.write(self.base + image.marks + (page * PAGE) as u64, &image.page_of_marks(page))
    }

    /// Tells the recorder what a library that was just mapped means for it.
    pub fn configure_for(&mut self, Probing { file, plan, bias }: &Probing, memory: &LiveMemory) {
        let config = self.base + RecorderImage::get().config;
        let set = |offset: usize, value: &[u8]| _ = memory.write(config + offset as u64, value);
        if let Some(layout) = plan.python.filter(|_| memory.word(self.interpreters).is_none()) {
            let layout = python::loaded_at(layout, *bias);
            self.interpreters = layout.interpreters;
            set(offset_of!(Config, python), bytemuck::bytes_of(&layout));
        }
        if let Some(marker) =
            plan.singleton.filter(|&marker| !self.singletons.contains(&(marker, file.identity)))
        {
            if self.singletons.iter().any(|&(other, _)| other == marker) {
                set(offset_of!(Config, inspects_every_exit), &[1]);
            }
            self.singletons.push((marker, file.identity));
        }
    }

    /// Only for a library that was just mapped, so that no thread is inside it.
    ///
    /// Returns what could not be probed, or `None` if there is no room for stubs within reach.
    pub fn place_probes(&mut self, probing: &Probing, memory: &LiveMemory) -> Option<Vec<Gap>> {
        let Probing { plan, bias, .. } = probing;
        let mut gaps: Vec<_> = plan.unprobed.iter().map(|what| probing.gap(what)).collect();
        let library = || probing.file.path.as_path().into();
        gaps.extend(
            plan.missing
                .iter()
                .map(|name| Gap::NoSuchFunction { library: library(), function: name.clone() }),
        );
        if plan.stubs.patches.is_empty() {
            return Some(gaps);
        }
        if plan.stubs.imitates_a_call && self.may_have_shadow_stack {
            return Some(vec![probing.gap("any function, under a shadow stack")]);
        }
        let is_unchanged = plan.stubs.patches.iter().all(|patch| {
            let mut found = vec![0; patch.original.len()];
            memory.read(bias.wrapping_add(patch.address), &mut found) == found.len()
                && found == patch.original
        });
        if !is_unchanged {
            return Some(vec![probing.gap("code that differs from its file")]);
        }

        let earlier =
            self.placed.iter().find(|(other, _)| Rc::ptr_eq(&other.plan, plan) && other.bias == *bias);
        let earlier = earlier.map(|&(_, place)| place);
        let free = self.free_stub_space.iter().filter(|space| space.end - space.start >= plan.stubs.size());
        let trampoline = self.base + RecorderImage::get().trampoline;
        let (place, code, jumps) =
            earlier.into_iter().chain(free.map(|space| space.start)).find_map(|place| {
                let jumps: Option<Vec<_>> =
                    plan.stubs.patches.iter().map(|patch| patch.link(place, *bias)).collect();
                Some((place, plan.stubs.link(place, *bias, trampoline)?, jumps?))
            })?;
        if let Some(space) = self.free_stub_space.iter_mut().find(|space| space.start == place) {
            space.start = (place + plan.stubs.size()).next_multiple_of(16);
            self.placed.push((probing.clone(), place));
        }

        let mut jumps = plan.stubs.patches.iter().map(|patch| patch.address).zip(&jumps);
        let written = (memory.write(place, &code)).and_then(|()| {
            jumps.try_for_each(|(address, jump)| memory.write(bias.wrapping_add(address), jump))
        });
        gaps.extend(written.err().map(|error| probing.gap(format!("code that cannot be written ({error})"))));
        Some(gaps)
    }

    /// Makes a thread that stopped in a stub look as it would have in the library.
    pub fn hide_stubs(&self, registers: &mut Registers) {
        for (probing, place) in &self.placed {
            probing.plan.stubs.undo(registers, *place, probing.bias);
        }
    }
}
