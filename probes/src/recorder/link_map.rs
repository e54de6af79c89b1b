//! The part of a loader's list of objects that `<link.h>` makes public, and that every libc shares.

use super::{config, glibc};

const DT_GNU_HASH: u64 = 0x6fff_fef5;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Dyn {
    pub tag: u64,
    pub value: u64,
}

#[repr(C)]
pub struct LinkMap {
    pub bias: u64,
    pub name: u64,
    pub dynamic: *const Dyn,
    next: *mut LinkMap,
    pub previous: *mut LinkMap,
}

/// Every object of every namespace.
///
/// # Safety
/// The lists must not change meanwhile: the caller is inside the loader, which holds its lock.
pub unsafe fn loaded_objects() -> impl Iterator<Item = *mut LinkMap> {
    let loader = &config().loader;
    let non_null = |map: *mut LinkMap| (!map.is_null()).then_some(map);
    let first = loader.bias.wrapping_add(loader.first_namespace);
    (0..loader.namespace_count).flat_map(move |namespace| {
        let head = first.wrapping_add(namespace.wrapping_mul(loader.namespace_stride));
        // SAFETY: the supervisor found the heads in the loader's data, and the lists hold still. Only glibc
        // has a second namespace.
        unsafe {
            core::iter::successors(non_null(*(head as *const *mut LinkMap)), move |&map| {
                non_null((*map).next)
            })
            .filter(move |&map| namespace == 0 || !glibc::is_proxy(map))
        }
    })
}

impl LinkMap {
    /// The last entry with this tag in its dynamic section, which is the one that counts.
    pub fn entry(&self, tag: u64) -> Option<&Dyn> {
        // SAFETY: the loader has read this section up to its null entry.
        let entries = (0..).map_while(|index| unsafe { self.dynamic.wrapping_add(index).as_ref() });
        entries.take_while(|entry| entry.tag != 0).filter(|entry| entry.tag == tag).last()
    }

    /// Whether the object may define a name with one of these hashes.
    pub fn may_define(&self, hashes: &[u32]) -> bool {
        let Some(table) = self.gnu_hash_table() else { return true };
        // SAFETY: the loader walks this table in the same way for every symbol it looks up.
        unsafe {
            let [bucket_count, first_symbol, bloom_words, _] = *table.cast::<[u32; 4]>();
            let bloom = table.add(4).cast::<u64>();
            let buckets = table.add(4 + 2 * bloom_words as usize);
            let chains = buckets.add(bucket_count as usize);
            let passes_filter = |&&hash: &&u32| {
                let word = (hash / u64::BITS) & bloom_words.wrapping_sub(1);
                bloom_words != 0 && bloom.add(word as usize).read_unaligned() >> (hash % u64::BITS) & 1 == 1
            };
            hashes.iter().take_while(|&&hash| hash != 0).filter(passes_filter).any(|&hash| {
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
        let value = self.entry(DT_GNU_HASH)?.value;
        // glibc adds the bias in place, unless the section is read-only.
        Some(if value >= self.bias { value } else { value.wrapping_add(self.bias) } as _)
    }
}
