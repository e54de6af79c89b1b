//! What the recorder knows of the insides of glibc's loader. It holds from 2.17 on.

use super::link_map::{Dyn, LinkMap};
use super::marks::{self, Entries, Tags};
use super::peek;
use crate::probe::ProbeKind;

const DT_STRTAB: u64 = 5;

/// The start of `struct link_map`, as the loader has it.
#[repr(C)]
struct PrivateLinkMap {
    public: LinkMap,
    real: *const LinkMap,
    namespace: u64,
    other_names: u64,
    /// The object's dynamic entries, by tag.
    info: Info,
}

#[repr(transparent)]
struct Info([*const Dyn; marks::LAST_TAG as usize + 1]);

/// Whether it only stands for the loader, in a later namespace.
///
/// # Safety
/// The object must be in one of glibc's lists.
pub unsafe fn is_proxy(map: *const LinkMap) -> bool {
    // SAFETY: the caller's promise.
    unsafe { (*map.cast::<PrivateLinkMap>()).real != map }
}

impl Entries for Info {
    fn value(&self, tag: u64) -> Option<u64> {
        // SAFETY: a known layout holds null or a pointer into the object's dynamic section.
        unsafe { self.0.get(tag as usize)?.as_ref() }.map(|entry| entry.value)
    }

    fn redirect(&mut self, tags: &Tags, [array, size]: &'static [Dyn; 2]) -> Option<()> {
        *self.0.get_mut(tags.single as usize)? = core::ptr::null();
        *self.0.get_mut(array.tag as usize)? = array;
        *self.0.get_mut(size.tag as usize)? = size;
        Some(())
    }
}

/// # Safety
/// The object must be in one of glibc's lists, and no other thread may use it meanwhile.
pub unsafe fn install_marks(slot: usize, map: *mut LinkMap) -> bool {
    // SAFETY: the caller's promise; every release's `link_map` is far longer than this.
    let PrivateLinkMap { public, real, info, .. } = unsafe { &mut *map.cast() };
    // Old releases point to copies of the vDSO's entries.
    let is_where_expected = |tag: u64| {
        let found = info.0.get(tag as usize).map_or(0, |&entry| entry as u64);
        public.entry(tag).map_or(found == 0, |own| {
            found == core::ptr::from_ref(own) as u64 || peek::word(found) == Some(tag)
        })
    };
    let has_known_layout = core::ptr::eq(*real, map)
        && public.entry(DT_STRTAB).is_some()
        && marks::marked_tags().chain([DT_STRTAB]).all(is_where_expected);
    has_known_layout && marks::install(slot, public, info)
}

/// The object's name and the message, from the arguments of `_dl_signal_error` or `_dl_signal_exception`.
pub fn error_strings(kind: ProbeKind, arguments: [u64; 6]) -> [u64; 2] {
    match kind {
        ProbeKind::LoaderException => {
            [0, 8].map(|member| peek::word(arguments[1].wrapping_add(member)).unwrap_or(0))
        }
        _ => [arguments[1], arguments[3]],
    }
}
