//! Finds the file behind a mapping of a running process, which need not be the one that has its name here.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ldtrace_model::Tid;
use ldtrace_probes::layout::{FileStamp, PAGE};

use super::{ElfFile, FileStore};
use crate::memory::{LiveMemory, Memory};
use crate::procfs::{self, Mapping};

/// The high bits of an overlay's inode numbers say which layer it is, and mappings lack them.
pub fn is_same_inode(one: u64, other: u64) -> bool {
    one as u32 == other as u32
}

pub fn without_deletion_mark(name: &Path) -> PathBuf {
    let name = name.as_os_str().as_bytes();
    OsStr::from_bytes(name.strip_suffix(b" (deleted)").unwrap_or(name)).into()
}

impl FileStore {
    pub fn open_mapped_at(&self, tid: Tid, address: u64) -> Option<Arc<ElfFile>> {
        self.open_mapping(tid, &procfs::mappings(tid), address)
    }

    /// The name is the process's own if it has another mount namespace, and ours if it only has another root.
    /// A deleted file can be reached with privileges, or if it is the program or is still open.
    pub fn open_mapping(&self, tid: Tid, mappings: &[Mapping], address: u64) -> Option<Arc<ElfFile>> {
        let index = mappings.iter().position(|it| it.range.contains(&address) && it.inode != 0)?;
        let Mapping { name, range, inode, .. } = &mappings[index];
        let name = without_deletion_mark(name);
        let memory = LiveMemory::open(tid).ok()?;
        let pieces = mappings[..=index].iter().rev().filter(|it| it.inode == *inode && it.file_offset == 0);
        // Every piece of a small file may be from its first page, so any of these may be its start.
        let starts: Vec<_> = pieces.map(|piece| piece.range.start).collect();
        let is_mapped = |file: &Arc<ElfFile>| {
            starts.iter().any(|start| file.is_loaded_in(&memory, start.wrapping_sub(file.first_page())))
        };
        let open = |route: &Path, is_inode: &dyn Fn(u64) -> bool| {
            // Merely opening a device can have effects.
            route.metadata().ok().filter(|it| it.is_file() && is_inode(it.ino()))?;
            self.open(route, &name)
        };

        let named = [procfs::as_seen_by(tid, &name), name.clone()];
        let direct = [format!("map_files/{:x}-{:x}", range.start, range.end), "exe".into()];
        let descriptors = std::iter::once_with(|| procfs::path(tid, "fd").read_dir()).flatten().flatten();
        let routes = (named.iter().cloned().chain(direct.iter().map(|it| procfs::path(tid, it))))
            .chain(descriptors.flatten().map(|entry| entry.path()));
        let itself = routes.filter_map(|route| open(&route, &|found| is_same_inode(found, *inode)));
        let copies = named.iter().filter_map(|route| open(route, &|_| true)).filter(|it| it.has_build_id());
        (itself.chain(copies).find(is_mapped))
            .or_else(|| starts.iter().find_map(|&start| self.rebuild(&memory, start, *inode, name.clone())))
    }

    /// Once for all the processes that have the file.
    fn rebuild(&self, memory: &dyn Memory, start: u64, inode: u64, path: PathBuf) -> Option<Arc<ElfFile>> {
        let mut page = [0; PAGE];
        memory.read(start, &mut page);
        let stamp =
            FileStamp { device: u64::MAX, inode, writing: xxhash_rust::xxh3::xxh3_64(&page), changed_ns: 0 };
        let known =
            self.known(stamp).filter(|it| it.is_loaded_in(memory, start.wrapping_sub(it.first_page())));
        known.or_else(|| Some(self.keep(stamp, ElfFile::rebuilt(memory, start, path)?)))
    }
}
