//! Notices objects that enter or leave the loader's lists.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use super::arch::Context;
use super::link_map::{self, LinkMap};
use super::quarantine::Extent;
use super::ring::Record;
use super::stamps::{self, Stamped};
use super::{Zeroed, config, doorbell, glibc, kernel, musl, peek, stack};
use crate::layout::{FileStamp, LoadedObject, MAX_OBJECTS, PAGE, Request, VIEW_PATHS, Values};
use crate::probe::ProbeKind;

/// A slot that holds no object has a null `map`.
#[derive(Clone, Copy)]
struct Slot {
    map: *mut LinkMap,
    last_scan: u64,
    extent: Extent,
}

struct Known {
    scans: u64,
    slots_used: usize,
    /// Set anew by each scan, if it is needed.
    has_own_view: Option<bool>,
    /// When the process was last found in ldtrace's own mount namespace.
    shared_mounts_ns: u64,
    /// Files that the supervisor has already opened, by inode.
    opened: [FileStamp; 64],
    directory: [u8; PAGE],
    slots: [Slot; MAX_OBJECTS],
}

static KNOWN: Zeroed<Known> = Zeroed::new();
static STARTED: AtomicBool = AtomicBool::new(false);
/// The stack pointer at the latest `dlopen` that has not yet run a constructor or returned.
static OPENER: AtomicU64 = AtomicU64::new(0);

pub fn expect_loads_from(sp: u64) {
    OPENER.store(sp, Relaxed);
}

pub fn stop_expecting_loads_from(sp: u64) {
    if OPENER.load(Relaxed) == sp {
        OPENER.store(0, Relaxed);
    }
}

/// A constructor is about to run, so the program has started and the current `dlopen` loads no more.
pub fn loading_finished() {
    STARTED.store(true, Relaxed);
    OPENER.store(0, Relaxed);
}

pub fn is_starting() -> bool {
    !STARTED.load(Relaxed)
}

/// A failure before `main` ends the process before the loader announces what it had mapped.
pub fn scan_if_starting(context: &Context) {
    if is_starting() {
        scan(context);
    }
}

/// Whether there has ever been more than the program, the vDSO, libc and the loader.
pub fn has_libraries() -> bool {
    // SAFETY: one aligned word, which only grows.
    unsafe { (&raw const (*KNOWN.get()).slots_used).read_volatile() > 4 }
}

pub fn scan(context: &Context) {
    // SAFETY: the loader calls this under its lock, or while the process has one thread.
    let (known, maps) = unsafe { (&mut *KNOWN.get(), link_map::loaded_objects()) };
    known.scans += 1;
    known.has_own_view = None;
    // libc loads NSS modules and libgcc_s without passing through dlopen, so nothing else has the stack.
    let mut wants_stack = STARTED.load(Relaxed) && OPENER.load(Relaxed) == 0;
    let mut expected = 0;
    for map in maps {
        let index = known.find(map, expected).or_else(|| {
            let index = known.vacancy();
            known.announce(map, index, context, core::mem::take(&mut wants_stack));
            index
        });
        if let Some((index, slot)) = index.and_then(|index| Some((index, known.slots.get_mut(index)?))) {
            // SAFETY: as above.
            let extent = if slot.map == map { slot.extent } else { Extent::of(unsafe { (*map).bias }) };
            *slot = Slot { map, last_scan: known.scans, extent };
            expected = index + 1;
        }
    }
    for slot in known.slots.iter_mut().take(known.slots_used) {
        if !slot.map.is_null() && slot.last_scan != known.scans {
            let handle = core::mem::take(&mut slot.map) as u64;
            slot.extent.fence_off();
            Record::new(ProbeKind::Unload.into(), context.pc, context.sp(), [handle, 0, 0, 0, 0, 0, 0, 0])
                .submit();
        }
    }
}

impl Known {
    /// The lists keep their order, so the slot after the previous object's is nearly always the one.
    fn find(&self, map: *mut LinkMap, expected: usize) -> Option<usize> {
        (expected..self.slots_used)
            .chain(0..expected)
            .find(|&index| self.slots.get(index).is_some_and(|slot| slot.map == map))
    }

    fn vacancy(&mut self) -> Option<usize> {
        let index = self.slots.iter().position(|slot| slot.map.is_null())?;
        self.slots_used = self.slots_used.max(index + 1);
        Some(index)
    }

    fn announce(&mut self, pointer: *mut LinkMap, slot: Option<usize>, context: &Context, wants_stack: bool) {
        let Some(slot) = slot else { return super::ring::count_dropped() };
        // SAFETY: an object in the loader's list, which no other thread changes now.
        let map = unsafe { &*pointer };
        // glibc gives the program no name, and musl one that need not be its path.
        let is_program = musl::is_the_loader() && map.previous.is_null();
        let name_address = if is_program { 0 } else { map.name };
        let name = peek::text(name_address);
        let Stamped { stamp, is_fresh } = stamps::of_object(name, name_address);
        let mut object = LoadedObject {
            handle: pointer as u64,
            bias: map.bias,
            dynamic: map.dynamic as u64,
            name: name_address,
            stamp,
        };
        let may_get_away = || match stamp.inode {
            0 => name.contains(&b'/'),
            _ => {
                (is_fresh
                    || *self.has_own_view.get_or_insert_with(|| has_own_view(&mut self.shared_mounts_ns)))
                    && self.first_sight_of(stamp)
            }
        };
        // The supervisor corrects the stamp if the name no longer leads to the file.
        let shared = (&raw mut object).expose_provenance() as u64;
        if config().probes_every_object != 0 || map.may_define(&config().watched_names) {
            doorbell::ring(Request::Probe, shared);
        } else if { may_get_away }() || (name.is_empty() && config().program_is_unknown != 0) {
            doorbell::ring(Request::OpenFile, shared);
        }
        let has_marks = match musl::is_the_loader() {
            true => musl::install_marks(slot, map),
            // SAFETY: as above.
            false => unsafe { glibc::install_marks(slot, pointer) },
        };

        // SAFETY: both are eight plain words.
        let values = unsafe { core::mem::transmute::<LoadedObject, Values>(object) };
        let probe = crate::probe::Probe { kind: ProbeKind::Load, detail: has_marks.into() };
        let mut record = Record::new(probe, context.pc, context.sp(), values);
        record.texts[0] = name;
        if name.first().is_some_and(|&first| first != b'/') {
            record.texts[1] = kernel::working_directory(&mut self.directory);
        }
        record.stack = wants_stack.then(|| stack::whole(context));
        record.submit();
    }

    fn first_sight_of(&mut self, stamp: FileStamp) -> bool {
        let seen = &mut self.opened[stamp.inode as usize % 64];
        let words = |stamp: FileStamp| (stamp.device, stamp.inode, stamp.writing, stamp.changed_ns);
        words(core::mem::replace(seen, stamp)) != words(stamp)
    }
}

/// The supervisor can reach the files of a process with another root, or other mounts, only while that lives.
fn has_own_view(shared_mounts_ns: &mut u64) -> bool {
    // The namespace takes as long to look up as all else that is done for a load.
    const TRUSTED_NS: u64 = 20_000_000;
    let differs = |index: usize| {
        let found =
            kernel::stat(VIEW_PATHS[index].as_ptr() as u64).map_or((0, 0), |it| (it.device, it.inode));
        found != config().view[index].into()
    };
    let now = kernel::now_ns();
    let is_due = now.wrapping_sub(*shared_mounts_ns) > TRUSTED_NS;
    let has_own = differs(0) || (is_due && differs(1));
    if is_due && !has_own {
        *shared_mounts_ns = now;
    }
    has_own
}
