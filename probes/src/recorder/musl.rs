//! What the recorder knows of the insides of musl's loader.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};

use super::arch::Context;
use super::link_map::{Dyn, LinkMap};
use super::marks::{self, Entries, Tags};
use super::{config, doorbell, kernel, objects};
use crate::layout::{Edit, Edits, LoaderFamily, Request};

/// The thread that holds the loader's lock in `dlopen`, or zero.
static LOADING: AtomicU32 = AtomicU32::new(0);
/// The path that it is opening.
static PATH: AtomicU64 = AtomicU64::new(0);

pub fn is_the_loader() -> bool {
    config().loader.family == LoaderFamily::Musl as u64
}

/// `dlopen` passes here when it has taken its lock, and again before it gives it up.
pub fn on_link_map_hook(context: &Context, is_start_up: bool) {
    if is_start_up {
        objects::scan(context);
        objects::loading_finished();
    } else if LOADING.swap(0, Relaxed) == 0 {
        LOADING.store(kernel::tid(), Relaxed);
    } else {
        objects::scan(context);
    }
}

/// A `dlopen` that fails takes back what it has mapped before it passes the hook again.
pub fn scan_if_loading(context: &Context) {
    if LOADING.load(Relaxed) == kernel::tid() {
        objects::scan(context);
    }
}

pub fn note_path(path: u64) {
    PATH.store(path, Relaxed);
}

/// The path, and the result as the kernel gave it.
pub fn opened(result: i32) -> (u64, i32) {
    let loader = &config().loader;
    // SAFETY: `__errno_location` only adds to the thread pointer, and `open` has just used it.
    let errno = || unsafe {
        let address = loader.bias.wrapping_add(loader.errno_location);
        core::mem::transmute::<u64, Option<extern "C" fn() -> *const i32>>(address).map_or(0, |it| *it())
    };
    (PATH.load(Relaxed), if result < 0 { errno().wrapping_neg() } else { result })
}

/// An exit handler and its argument, with `atexit`'s wrapper taken off.
pub fn unwrapped(function: u64, argument: u64) -> [u64; 2] {
    let loader = &config().loader;
    let is_wrapper = is_the_loader() && function == loader.bias.wrapping_add(loader.exit_wrapper);
    if is_wrapper { [argument, 0] } else { [function, argument] }
}

/// The loader reads the dynamic section each time, so that is where the shadows go. It is read-only by now,
/// so the supervisor writes it.
struct Section<'a> {
    map: &'a LinkMap,
    edits: Edits,
}

impl Entries for Section<'_> {
    fn value(&self, tag: u64) -> Option<u64> {
        self.map.entry(tag).map(|entry| entry.value).filter(|&value| value != 0)
    }

    fn redirect(&mut self, tags: &Tags, [array, size]: &'static [Dyn; 2]) -> Option<()> {
        let edit = |tag, value| Some(Edit { address: &raw const self.map.entry(tag)?.value as u64, value });
        let single = edit(tags.single, 0).unwrap_or_default();
        *self.edits.get_mut(tags.index)? =
            [single, edit(array.tag, array.value)?, edit(size.tag, size.value)?];
        Some(())
    }
}

pub fn install_marks(slot: usize, map: &LinkMap) -> bool {
    // libc's own `_init` and `_fini` are empty.
    if map.bias == config().loader.bias {
        return true;
    }
    let mut section = Section { map, edits: Edits::default() };
    let is_whole = marks::install(slot, map, &mut section);
    let has_edits = section.edits.iter().any(|[_, array, _]| array.address != 0);
    (!has_edits || doorbell::ring(Request::Edit, &raw const section.edits as u64)) && is_whole
}
