//! The input is a core: as it is, or without its zeroes, so that changes hit the words that are in use.

use std::os::unix::fs::FileExt;
use std::path::Path;

use ldtrace::cores::{self, Search};
use ldtrace::elf::FileStore;
use tempfile::NamedTempFile;

use crate::{render, symbolizer};

/// A word's index, in three bytes, and its value.
const ENTRY_BYTES: usize = 11;

thread_local! {
    static STORE: FileStore = FileStore::default();
}

pub fn sparse(core: &[u8]) -> Vec<u8> {
    let words = core.as_chunks::<8>().0.iter().zip(0u32..).filter(|(word, _)| **word != [0; 8]);
    words.flat_map(|(word, index)| [&index.to_le_bytes()[..3], word].concat()).collect()
}

pub fn read_sparse(input: &[u8]) -> bool {
    const MAX_BYTES: usize = 4 << 20;
    let mut core = Vec::new();
    for &[low, middle, high, ref word @ ..] in input.as_chunks::<ENTRY_BYTES>().0 {
        let start = 8 * u32::from_le_bytes([low, middle, high, 0]) as usize % MAX_BYTES;
        core.resize(core.len().max(start + word.len()), 0);
        core[start..][..word.len()].copy_from_slice(word);
    }
    read(&core)
}

pub fn read(core: &[u8]) -> bool {
    let file = NamedTempFile::new().unwrap();
    file.as_file().write_all_at(core, 0).unwrap();
    STORE.with(|store| diagnose(file.path(), store))
}

fn diagnose(path: &Path, store: &FileStore) -> bool {
    let search = Search { exe: None, sysroot: None, store, servers: None };
    let Ok(core) = cores::read(path, &search, symbolizer()) else { return false };
    let cores = core.diagnose(symbolizer());
    render::assert_short_summaries(&cores.report);
    render::text(|output| ldtrace_ui::cores::write(output, &cores, true));
    true
}
