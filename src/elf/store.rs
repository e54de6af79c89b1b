//! Opens each file of a job once, however many processes load it.

use std::fs::{File, Metadata};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use ldtrace_model::tables::is_descriptor;
use ldtrace_probes::layout::FileStamp;
use object::Object;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{ElfFile, without_deletion_mark};
use crate::sys::mapping;

/// How much memory may go to copies of files that the job itself made.
const COPY_BUDGET_BYTES: u64 = 32 << 20;
/// A small, recent library with its DWARF is being worked on, and may be copied over while the job runs.
const SMALL_BUILD_BYTES: u64 = 256 << 10;
const RECENT_BUILD_SECONDS: i64 = 24 * 60 * 60;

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
    let modified = [metadata.mtime() as u64, metadata.mtime_nsec() as u64];
    let changed = [metadata.ctime() as u64, metadata.ctime_nsec() as u64];
    FileStamp::new(metadata.dev(), metadata.ino(), metadata.size(), modified, changed)
}

/// Of ldtrace's own program.
pub fn own_stamp() -> Option<FileStamp> {
    static OWN: LazyLock<Option<FileStamp>> =
        LazyLock::new(|| Some(stamp_of(&std::fs::metadata("/proc/self/exe").ok()?)));
    *OWN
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
        self.known(stamp).or_else(|| self.open_if(route, path, |found| found == stamp))
    }

    pub fn open(&self, route: &Path, path: &Path) -> Option<Arc<ElfFile>> {
        self.open_if(route, path, |_| true)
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
        if let Some(known) = self.known(stamp) {
            return Some(known);
        }
        // The number of a descriptor says nothing once it is closed.
        let target = is_descriptor(path).then(|| route.read_link().ok()).flatten();
        let path = without_deletion_mark(target.as_deref().unwrap_or(path));
        let mut elf = ElfFile::parse(mapping::map_file(&file).ok()?, path)?;
        if self.reserve_copy(&metadata, &elf) {
            elf.bytes = Box::new(elf.bytes().to_vec());
        }
        Some(self.keep(stamp, elf))
    }

    pub(super) fn known(&self, stamp: FileStamp) -> Option<Arc<ElfFile>> {
        self.contents().files.get(&stamp).cloned()
    }

    pub(super) fn keep(&self, stamp: FileStamp, mut file: ElfFile) -> Arc<ElfFile> {
        file.stamp = stamp;
        self.contents().files.entry(stamp).insert_entry(Arc::new(file)).get().clone()
    }

    fn reserve_copy(&self, metadata: &Metadata, file: &ElfFile) -> bool {
        let Some(start) = self.copy_if_changed_since else { return false };
        let is_in_development = || {
            metadata.size() <= SMALL_BUILD_BYTES
                && metadata.ctime() >= start - RECENT_BUILD_SECONDS
                && file.sections().is_some_and(|it| it.has_debug_symbols())
        };
        let may_change = metadata.ctime() >= start || is_in_development();
        let mut contents = self.contents();
        let copies = may_change && contents.copied_bytes + metadata.size() <= COPY_BUDGET_BYTES;
        if copies {
            contents.copied_bytes += metadata.size();
        }
        copies
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
