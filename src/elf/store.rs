//! Opens each file of a job once, however many processes load it.

use std::fs::{File, Metadata};
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use ldtrace_model::Tid;
use ldtrace_probes::layout::FileStamp;
use rustc_hash::{FxHashMap, FxHashSet};

use super::ElfFile;
use crate::procfs::{self, Mapping};
use crate::sys::mapping;

/// How much memory may go to copies of files that the job itself made.
const COPY_BUDGET_BYTES: u64 = 32 << 20;

#[derive(Default)]
pub struct FileStore {
    /// Files changed since then are copied, not mapped: the job may rewrite them, and on NFS a mapped
    /// file keeps its directory from being removed.
    copy_if_changed_since: Option<i64>,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    files: FxHashMap<FileStamp, Arc<ElfFile>>,
    copied_bytes: u64,
    /// The files that nobody used when that was last looked at.
    idle: FxHashSet<FileStamp>,
}

pub fn stamp_of(metadata: &Metadata) -> FileStamp {
    let modified_ns =
        (metadata.mtime() as u64).wrapping_mul(1_000_000_000).wrapping_add(metadata.mtime_nsec() as u64);
    FileStamp { device: metadata.dev(), inode: metadata.ino(), size: metadata.size(), modified_ns }
}

impl FileStore {
    pub fn for_job_started_at(unix_seconds: i64) -> Self {
        Self { copy_if_changed_since: Some(unix_seconds), ..Self::default() }
    }

    pub fn vdso() -> Option<Arc<ElfFile>> {
        static VDSO: LazyLock<Option<Arc<ElfFile>>> =
            LazyLock::new(|| ElfFile::parse(mapping::vdso()?, Default::default()).map(Arc::new));
        VDSO.clone()
    }

    /// The file with this stamp, if it is already open or is what `route` leads to. `path` is its own name.
    pub fn find(&self, stamp: FileStamp, route: &Path, path: &Path) -> Option<Arc<ElfFile>> {
        let known = self.contents().files.get(&stamp).cloned();
        known.or_else(|| self.open_if(route, path, |found| found == stamp))
    }

    pub fn open(&self, route: &Path, path: &Path) -> Option<Arc<ElfFile>> {
        self.open_if(route, path, |_| true)
    }

    pub fn open_mapped_at(&self, tid: Tid, address: u64) -> Option<Arc<ElfFile>> {
        self.open_mapping(tid, procfs::mappings(tid).iter().find(|mapping| mapping.range.contains(&address))?)
    }

    /// The name is the process's own if it has another mount namespace, and ours if it only has another
    /// root. A deleted file can be reached only with privileges, unless it is the program.
    pub fn open_mapping(&self, tid: Tid, mapping: &Mapping) -> Option<Arc<ElfFile>> {
        let Mapping { name, range, .. } = Some(mapping).filter(|mapping| mapping.inode != 0)?;
        let direct = procfs::path(tid, &format!("map_files/{:x}-{:x}", range.start, range.end));
        let program = || (procfs::link(tid, "exe") == *name).then(|| procfs::path(tid, "exe"));
        let mut routes = [procfs::as_seen_by(tid, name), name.clone(), direct].into_iter();
        routes.find_map(|route| self.open(&route, name)).or_else(|| self.open(&program()?, name))
    }

    /// A file is spared the first time, since the record of its load may still be on its way.
    pub fn close_unused(&self) {
        let Contents { files, idle, .. } = &mut *self.contents();
        let was_idle = std::mem::take(idle);
        files.retain(|&stamp, file| {
            Arc::strong_count(file) > 1 || (!was_idle.contains(&stamp) && idle.insert(stamp))
        });
    }

    fn open_if(&self, route: &Path, path: &Path, wanted: impl Fn(FileStamp) -> bool) -> Option<Arc<ElfFile>> {
        // A path from a trace may be a FIFO by now.
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(route).ok()?;
        let metadata = file.metadata().ok().filter(Metadata::is_file)?;
        let stamp = Some(stamp_of(&metadata)).filter(|&stamp| wanted(stamp))?;
        if let Some(known) = self.contents().files.get(&stamp) {
            return Some(known.clone());
        }
        let elf = if self.reserve_copy(&metadata) {
            let mut bytes = Vec::with_capacity(stamp.size as usize);
            file.take(stamp.size).read_to_end(&mut bytes).ok()?;
            ElfFile::parse(bytes, path.to_owned())?
        } else {
            ElfFile::parse(mapping::map_file(&file).ok()?, path.to_owned())?
        };
        Some(self.contents().files.entry(stamp).or_insert(Arc::new(elf)).clone())
    }

    fn reserve_copy(&self, metadata: &Metadata) -> bool {
        let mut contents = self.contents();
        let is_new = self.copy_if_changed_since.is_some_and(|start| metadata.ctime() >= start);
        let copies = is_new && contents.copied_bytes + metadata.size() <= COPY_BUDGET_BYTES;
        if copies {
            contents.copied_bytes += metadata.size();
        }
        copies
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
