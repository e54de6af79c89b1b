//! Libraries that were unloaded, from what is left of their `link_map`s in freed memory.
//!
//! `free` overwrites only the first four words of one. The sixth points to the structure itself, and the
//! eighth to the name that it was opened by, which is in the same block.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ldtrace_model::Text;

use super::check::is_older_than_core;
use super::objects::{Finder, Object};
use crate::memory::{Memory, read_value};

const SELF_POINTER: u64 = 40;
const NAMES_POINTER: u64 = 56;
/// The name follows a list's node.
const NODE_BYTES: u64 = 24;
/// Fewer than any version has, but enough to reach the range and the file's number.
const LINK_MAP_WORDS: usize = 136;
const MAX_LINK_MAP_BYTES: u64 = 2048;
/// How much of the heap is searched, so that a larger core takes no longer.
const SEARCHED_BYTES: u64 = 128 << 20;
const CHUNK_WORDS: usize = 32 << 10;

pub fn is_link_map(memory: &dyn Memory, address: u64) -> bool {
    memory.word(address.wrapping_add(SELF_POINTER)) == Some(address)
        && name_address(memory, address).is_some()
}

fn name_address(memory: &dyn Memory, handle: u64) -> Option<u64> {
    let node = memory.word(handle.wrapping_add(NAMES_POINTER))?;
    let name = node.wrapping_add(NODE_BYTES);
    (node.wrapping_sub(handle) < MAX_LINK_MAP_BYTES && memory.word(node)? == name).then_some(name)
}

/// As much of the name as is left, and whether that is all. A freed block's last word is its size.
fn name_of(memory: &dyn Memory, handle: u64) -> Option<(Text, bool)> {
    let start = name_address(memory, handle)?;
    let name = memory.text(start);
    let last_word = start.wrapping_add(name.as_bytes().len() as u64) & !7;
    let is_size =
        |word: u64| word.is_multiple_of(16) && (last_word.wrapping_sub(handle)..1 << 24).contains(&word);
    Some(match name.as_bytes().get(..last_word.wrapping_sub(start) as usize) {
        Some(kept) if memory.word(last_word).is_some_and(is_size) => (kept.into(), false),
        _ => (name, true),
    })
}

pub struct Graveyard<'a> {
    finder: &'a Finder<'a>,
    loaded: &'a [Object],
    /// Which word has the start of the object's range. It varies between versions of glibc.
    range_index: usize,
}

impl<'a> Graveyard<'a> {
    pub fn new(finder: &'a Finder<'a>, loaded: &'a [Object]) -> Option<Self> {
        let range_index = loaded.iter().skip(1).filter(|object| object.handle != 0).find_map(|object| {
            let words: [u64; LINK_MAP_WORDS] = read_words(finder.dump, object.handle)?;
            words.windows(2).rposition(|pair| *pair == [object.range.start, object.range.end])
        })?;
        Some(Self { finder, loaded, range_index })
    }

    /// The library that had this handle.
    pub fn by_handle(&self, handle: u64) -> Option<Object> {
        let dump = self.finder.dump;
        if !is_link_map(dump, handle) || self.loaded.iter().any(|object| object.handle == handle) {
            return None;
        }
        let words = read_words(dump, handle)?;
        let range = words[self.range_index]..words[self.range_index + 1];
        // It may be in a namespace whose list was not found, or still on its way into one.
        if range.is_empty() || self.loaded.iter().any(|object| object.handle == 0 && object.range == range) {
            return None;
        }
        let (name, is_whole) = name_of(dump, handle).filter(|(name, _)| !name.is_empty())?;
        let found = self.path(&name, &words);
        // The core has none of its bytes, so the file must be unchanged too.
        let file = found
            .as_ref()
            .filter(|path| is_older_than_core(dump, path))
            .and_then(|path| self.finder.open(path));
        let file = file.filter(|file| file.extent() == (0..range.end - range.start));
        let path: Text = match &found {
            Some(path) => path.as_path().into(),
            None if is_whole => name.clone(),
            None => format!("{name}…").as_str().into(),
        };
        let name = if is_whole { name } else { path.clone() };
        Some(Object { name, path, handle, bias: range.start, range, file, ..Object::default() })
    }

    /// The library that was at this address, unless several were.
    pub fn by_address(&self, address: u64) -> Option<Object> {
        let candidates = self.search().into_iter().filter(|&handle| {
            let range =
                read_value::<[u64; 2]>(self.finder.dump, handle.wrapping_add(8 * self.range_index as u64));
            range.is_some_and(|[start, end]| (start..end).contains(&address))
        });
        let mut found: Vec<_> = candidates.filter_map(|handle| self.by_handle(handle)).collect();
        found.dedup_by(|one, other| (&one.name, &one.range) == (&other.name, &other.range));
        found.pop().filter(|_| found.is_empty())
    }

    /// The addresses that look like a `link_map`, first in the heaps that are known to have any.
    fn search(&self) -> Vec<u64> {
        let mut heaps = self.finder.dump.mappings();
        heaps.retain(|mapping| mapping.name.as_os_str().is_empty() && mapping.permissions.starts_with("rw"));
        heaps
            .sort_by_cached_key(|heap| !self.loaded.iter().any(|object| heap.range.contains(&object.handle)));
        let chunks = heaps.iter().flat_map(|heap| {
            let starts = heap.range.clone().step_by(8 * CHUNK_WORDS);
            starts.map(|start| (start, CHUNK_WORDS.min((heap.range.end - start) as usize / 8)))
        });
        let (mut words, mut found) = (vec![0u64; CHUNK_WORDS], Vec::new());
        for (start, length) in chunks.take(SEARCHED_BYTES as usize / (8 * CHUNK_WORDS)) {
            let length = self.finder.dump.read(start, bytemuck::cast_slice_mut(&mut words[..length])) / 8;
            let places = (0..).map(|index: u64| start.wrapping_add(8 * index).wrapping_sub(SELF_POINTER));
            found.extend(
                words[..length]
                    .iter()
                    .zip(places)
                    .filter(|(word, place)| *word == place)
                    .map(|(word, _)| *word),
            );
        }
        found
    }

    /// Of the very file that the loader opened, by the device and inode that it noted.
    fn path(&self, start_of_name: &Text, words: &[u64]) -> Option<PathBuf> {
        let named = self.finder.places(&[format!("{start_of_name}…").as_ref()]);
        let neighbours =
            named.iter().map(PathBuf::as_path).chain(self.loaded.iter().map(|object| object.path.as_path()));
        let folders: BTreeSet<_> = neighbours.filter_map(Path::parent).collect();
        let entries = folders.iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
        let alike = entries
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(&*start_of_name.file_name()));
        let is_the_file = |path: &PathBuf| {
            let number = path.metadata().map(|metadata| [metadata.dev(), metadata.ino()]);
            number.is_ok_and(|number| words.windows(2).any(|pair| *pair == number))
        };
        // Of a file and the links to it, the shortest is the likeliest to have been asked for.
        let path =
            alike.map(|entry| entry.path()).filter(is_the_file).min_by_key(|path| path.as_os_str().len())?;
        Some(path.components().collect())
    }
}

fn read_words(memory: &impl Memory, address: u64) -> Option<[u64; LINK_MAP_WORDS]> {
    let mut words = [0; LINK_MAP_WORDS];
    (memory.read(address, bytemuck::cast_slice_mut(&mut words)) == size_of_val(&words)).then_some(words)
}
