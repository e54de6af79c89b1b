//! What the recorder knows of the insides of glibc's loader. It holds from 2.17 on.

use super::{config, peek};
use crate::probe::ProbeKind;

pub const DT_STRTAB: usize = 5;
pub const DT_INIT: usize = 12;
pub const DT_FINI: usize = 13;
pub const DT_INIT_ARRAY: usize = 25;
pub const DT_FINI_ARRAY: usize = 26;
pub const DT_INIT_ARRAYSZ: usize = 27;
pub const DT_FINI_ARRAYSZ: usize = 28;
const DT_GNU_HASH: u64 = 0x6fff_fef5;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Dyn {
    pub tag: u64,
    pub value: u64,
}

/// The start of `struct link_map`. Everything after `previous` is private to the loader.
#[repr(C)]
pub struct LinkMap {
    pub bias: u64,
    pub name: u64,
    pub dynamic: *const Dyn,
    next: *mut LinkMap,
    previous: *mut LinkMap,
    real: *mut LinkMap,
    namespace: u64,
    other_names: u64,
    /// The object's dynamic entries, by tag.
    pub info: [*const Dyn; DT_FINI_ARRAYSZ + 1],
}

/// Every object of every namespace, without the proxies that stand for the loader in later namespaces.
///
/// # Safety
/// The lists must not change meanwhile: the caller is inside the loader, which holds its lock.
pub unsafe fn loaded_objects() -> impl Iterator<Item = *mut LinkMap> {
    let loader = &config().loader;
    let non_null = |map: *mut LinkMap| (!map.is_null()).then_some(map);
    (0..loader.namespace_count).flat_map(move |namespace| {
        let head = loader
            .bias
            .wrapping_add(loader.first_namespace)
            .wrapping_add(namespace.wrapping_mul(loader.namespace_stride));
        // SAFETY: the supervisor found the heads in the loader's data, and the lists hold still.
        unsafe {
            core::iter::successors(non_null(*(head as *const *mut LinkMap)), move |&map| {
                non_null((*map).next)
            })
            .filter(move |&map| namespace == 0 || (*map).real == map)
        }
    })
}

impl LinkMap {
    /// Whether the private members are where this module expects them.
    pub fn has_known_layout(&self) -> bool {
        core::ptr::eq(self.real, self) && peek::word(self.info[DT_STRTAB] as u64) == Some(DT_STRTAB as u64)
    }

    pub fn entry(&self, tag: usize) -> Option<u64> {
        // SAFETY: a known layout holds null or a pointer into the object's dynamic section.
        unsafe { self.info.get(tag)?.as_ref() }.map(|entry| entry.value)
    }

    /// Whether the object may define a name with one of these hashes.
    pub fn may_define(&self, hashes: &[u32]) -> bool {
        let Some(table) = self.gnu_hash_table() else { return true };
        // SAFETY: the loader walks this table in the same way for every symbol it looks up.
        unsafe {
            let [bucket_count, first_symbol, bloom_words, _] = *table.cast::<[u32; 4]>();
            let buckets = table.add(4 + 2 * bloom_words as usize);
            let chains = buckets.add(bucket_count as usize);
            hashes.iter().take_while(|&&hash| hash != 0).any(|&hash| {
                let Some(bucket) = hash.checked_rem(bucket_count) else { return false };
                let symbol = *buckets.add(bucket as usize);
                if symbol == 0 || symbol < first_symbol {
                    return false;
                }
                let mut link = chains.add((symbol - first_symbol) as usize);
                while *link | 1 != hash | 1 && *link & 1 == 0 {
                    link = link.add(1);
                }
                *link | 1 == hash | 1
            })
        }
    }

    fn gnu_hash_table(&self) -> Option<*const u32> {
        let mut entry = self.dynamic;
        loop {
            // SAFETY: the loader has read this section up to its null entry.
            match unsafe { *entry.as_ref()? } {
                Dyn { tag: 0, .. } => return None,
                // The loader adds the bias in place, unless the section is read-only.
                Dyn { tag: DT_GNU_HASH, value } if value >= self.bias => return Some(value as _),
                Dyn { tag: DT_GNU_HASH, value } => return Some(value.wrapping_add(self.bias) as _),
                _ => entry = entry.wrapping_add(1),
            }
        }
    }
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
