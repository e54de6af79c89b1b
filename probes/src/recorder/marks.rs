//! Times constructors and destructors without standing between them and the loader.
//!
//! The loader's pointer to an object's init array is turned to a shadow array,
//! `[mark, f0, mark, f1, ..., mark]`, and likewise for the fini array. Each mark writes a record and
//! copies the next real function, by then relocated, into the slot after it. The loader still calls every
//! function itself, so stacks, exceptions and the library's own pages are as they are untraced.

use super::link_map::{Dyn, LinkMap};
use super::ring::Record;
use super::{Zeroed, config, doorbell, objects};
use crate::layout::{MARK_BYTES, MAX_OBJECTS, MarkValues, PAGE, Request, Values};
use crate::probe::ProbeKind;

const ARENA_WORDS: usize = 1 << 19;

/// Of the dynamic entries for constructors, or for destructors.
pub struct Tags {
    /// Zero for constructors, and one for destructors.
    pub index: usize,
    pub single: u64,
    array: u64,
    array_size: u64,
}

const INIT: Tags = Tags { index: 0, single: 12, array: 25, array_size: 27 };
const FINI: Tags = Tags { index: 1, single: 13, array: 26, array_size: 28 };
pub const LAST_TAG: u64 = FINI.array_size;

pub fn marked_tags() -> impl Iterator<Item = u64> {
    [INIT, FINI].into_iter().flat_map(|tags| [tags.single, tags.array, tags.array_size])
}

/// An object's dynamic entries, where its loader reads them.
pub trait Entries {
    fn value(&self, tag: u64) -> Option<u64>;
    /// Hides the single function, and puts these in place of the array and its size.
    fn redirect(&mut self, tags: &Tags, shadow: &'static [Dyn; 2]) -> Option<()>;
}

/// One object's constructors, or its destructors.
struct Shadow {
    handle: u64,
    /// `DT_INIT` or `DT_FINI`, or zero. It counts as coming before the real array.
    single: u64,
    real_array: *const u64,
    function_count: usize,
    finished: usize,
    /// Kept for the next object in this slot, so that loading in a loop does not use up the arena.
    words: *mut u64,
    capacity: usize,
    /// For the array and its size.
    entries: [Dyn; 2],
}

struct Shadows {
    arena_used: usize,
    /// The supervisor writes the first page of thunks at start-up.
    last_thunk_page: usize,
    /// By thunk number: an object's constructors, then its destructors.
    shadows: [Shadow; 2 * MAX_OBJECTS],
    arena: [u64; ARENA_WORDS],
}

static SHADOWS: Zeroed<Shadows> = Zeroed::new();

/// Returns false if the object's functions will run unseen.
pub fn install(slot: usize, map: &LinkMap, entries: &mut impl Entries) -> bool {
    // SAFETY: called from a scan, under the loader's lock. Marks of other objects touch other shadows.
    let shadows = unsafe { &mut *SHADOWS.get() };
    shadows.has_thunk(2 * slot)
        && (shadows.install(2 * slot, map, entries, &INIT).is_some()
            & shadows.install(2 * slot + 1, map, entries, &FINI).is_some())
}

impl Shadows {
    fn has_thunk(&mut self, number: usize) -> bool {
        let page = number * MARK_BYTES / PAGE;
        while self.last_thunk_page < page
            && doorbell::ring(Request::WriteMarks, self.last_thunk_page as u64 + 1)
        {
            self.last_thunk_page += 1;
        }
        page <= self.last_thunk_page
    }

    fn install(
        &mut self,
        number: usize,
        map: &LinkMap,
        entries: &mut impl Entries,
        tags: &Tags,
    ) -> Option<()> {
        let relocated = |tag| entries.value(tag).map(|address| address.wrapping_add(map.bias));
        let (single, real_array) = (relocated(tags.single), relocated(tags.array));
        let array_length = real_array.and(entries.value(tags.array_size)).unwrap_or(0) as usize / 8;
        let function_count = array_length + usize::from(single.is_some());
        if function_count == 0 {
            return Some(());
        }

        let length = 2 * function_count + 1;
        let shadow = self.shadows.get_mut(number)?;
        if shadow.capacity < length {
            let capacity = length.checked_next_power_of_two()?;
            shadow.words = self.arena.get_mut(self.arena_used..)?.get_mut(..capacity)?.as_mut_ptr();
            shadow.capacity = capacity;
            self.arena_used += capacity;
        }
        // SAFETY: this shadow's own part of the arena.
        unsafe { core::slice::from_raw_parts_mut(shadow.words, length) }
            .fill(config().marks + (number * MARK_BYTES) as u64);
        *shadow = Shadow {
            handle: &raw const *map as u64,
            single: single.unwrap_or(0),
            real_array: real_array.unwrap_or(0) as *const u64,
            function_count,
            finished: 0,
            entries: [
                Dyn { tag: tags.array, value: (shadow.words as u64).wrapping_sub(map.bias) },
                Dyn { tag: tags.array_size, value: 8 * length as u64 },
            ],
            ..*shadow
        };
        // SAFETY: it is in a static, and changes only once the object is gone.
        entries.redirect(tags, unsafe { &*core::ptr::from_ref(&shadow.entries) })
    }
}

impl Shadow {
    /// Puts the next real function where the loader reads next, and returns it.
    fn advance(&mut self, backwards: bool) -> Option<u64> {
        let left = self.function_count.checked_sub(self.finished + 1)?;
        let index = if backwards { left } else { self.finished };
        self.finished += 1;
        // SAFETY: the loader would read this element of the real array now; the shadow has room for it.
        unsafe {
            let function = match index.checked_sub(usize::from(self.single != 0)) {
                Some(element) => self.real_array.add(element).read_unaligned(),
                None => self.single,
            };
            self.words.add(2 * index + 1).write_volatile(function);
            Some(function)
        }
    }
}

/// Must go on passing the functions along even when recording is over.
pub(super) extern "C" fn on_mark(number: u32, sp: u64) {
    // SAFETY: the loader runs one object's constructors, or destructors, once and on one thread.
    let shadow = unsafe { &mut (*SHADOWS.get()).shadows[number as usize % (2 * MAX_OBJECTS)] };
    let is_destructor = number % 2 == 1;
    let mark = MarkValues {
        handle: shadow.handle,
        is_destructor: is_destructor.into(),
        finished: shadow.finished as u64,
        next: shadow.advance(is_destructor).unwrap_or(0),
        unused: [0; 4],
    };
    objects::loading_finished();
    // SAFETY: both are eight plain words.
    let values = unsafe { core::mem::transmute::<MarkValues, Values>(mark) };
    Record::new(ProbeKind::Mark.into(), 0, sp, values).submit();
}
