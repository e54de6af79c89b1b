//! The loader's list of objects, by the part of it that is public.

use ldtrace_model::Text;
use object::elf;
use rustc_hash::FxHashSet;

use crate::memory::{Memory, read_value};

const MAX_OBJECTS: usize = 1 << 14;
const MAX_NAMESPACES: usize = 16;
const MAX_DYNAMIC_ENTRIES: u64 = 4096;

pub struct LinkMapEntry {
    pub handle: u64,
    pub bias: u64,
    /// Empty for the program.
    pub name: Text,
    pub dynamic: u64,
}

/// The tags and values of the dynamic section at this address.
pub fn dynamic_entries(memory: &impl Memory, address: u64) -> impl Iterator<Item = [u64; 2]> {
    let entries =
        (0..MAX_DYNAMIC_ENTRIES).map_while(move |index| read_value(memory, address.wrapping_add(16 * index)));
    entries.take_while(|&[tag, _]: &[u64; 2]| tag != 0)
}

pub fn dynamic_value(memory: &impl Memory, address: u64, wanted: elf::DynamicTag) -> Option<u64> {
    dynamic_entries(memory, address).find(|[tag, _]| *tag == wanted.0 as u64).map(|[_, value]| value)
}

/// In the order of loading, given the address of `r_debug`. From glibc 2.35 each namespace has one.
pub fn entries(memory: &impl Memory, debug: u64) -> Vec<LinkMapEntry> {
    let next_namespace = |&debug: &u64| {
        read_value::<u32>(memory, debug).filter(|&version| version >= 2)?;
        memory.word(debug.wrapping_add(40))
    };
    let mut seen = FxHashSet::default();
    let mut entries = Vec::new();
    for debug in std::iter::successors(Some(debug), next_namespace).take(MAX_NAMESPACES) {
        let mut handle = memory.word(debug.wrapping_add(8)).unwrap_or(0);
        while let Some([bias, name, dynamic, next]) = read_value::<[u64; 4]>(memory, handle)
            && seen.len() < MAX_OBJECTS
            && seen.insert(handle)
        {
            entries.push(LinkMapEntry { handle, bias, name: memory.text(name), dynamic });
            handle = next;
        }
    }
    entries
}
