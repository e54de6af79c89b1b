//! The folder of downloaded files, laid out as gdb and elfutils have it. Nothing found there is taken on trust.

use std::fs::{self, DirBuilder, Metadata};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::unistd::geteuid;
use tempfile::NamedTempFile;

use super::debug_files::{build_id, hex};
use crate::elf::FileStore;

pub const DEBUG_FILE: &str = "debuginfo";
pub const EXECUTABLE: &str = "executable";
const MAX_BYTES: u64 = 8 << 30;
/// An empty file says for this long that no server has it.
const MISS_LIFE: Duration = Duration::from_secs(600);

pub struct Downloads(pub PathBuf);

pub enum Cached {
    File,
    Miss,
    Nothing,
}

/// What another user could have written might give a frame any name.
fn own_metadata(path: &Path) -> Option<Metadata> {
    let is_own = |it: &Metadata| it.uid() == geteuid().as_raw() && it.mode() & libc::S_IWOTH == 0;
    path.symlink_metadata().ok().filter(is_own)
}

/// A file that is cut short has lost its section headers, and fails too.
pub fn has_build_id(path: &Path, id: &[u8]) -> bool {
    FileStore::default().open(path, path).is_some_and(|file| build_id(&file) == Some(id))
}

impl Downloads {
    pub fn path_of(&self, id: &[u8], kind: &str) -> PathBuf {
        self.0.join(hex(id)).join(kind)
    }

    pub fn look_up(&self, id: &[u8], kind: &str) -> Cached {
        let path = self.path_of(id, kind);
        let age = |metadata: &Metadata| metadata.modified().ok()?.elapsed().ok();
        match path.parent().and_then(own_metadata).and_then(|_| own_metadata(&path)) {
            Some(miss) if miss.len() == 0 && age(&miss).is_some_and(|age| age < MISS_LIFE) => Cached::Miss,
            Some(_) if has_build_id(&path, id) => Cached::File,
            _ => Cached::Nothing,
        }
    }

    /// It gets its name once it is whole, since many ranks may share the cache.
    pub fn new_file_for(&self, path: &Path) -> io::Result<NamedTempFile> {
        let folder = path.parent().unwrap_or(&self.0);
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        own_metadata(folder).ok_or_else(|| io::Error::other("its folder is not yours alone"))?;
        NamedTempFile::new_in(folder)
    }

    /// Removes what was used longest ago, until the rest is within the limit.
    pub fn trim(&self) {
        let folders = fs::read_dir(&self.0).into_iter().flatten().flatten().filter(|entry| {
            entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_hexdigit)
                && own_metadata(&entry.path()).is_some()
        });
        let paths = folders.flat_map(|folder| [DEBUG_FILE, EXECUTABLE].map(|kind| folder.path().join(kind)));
        let mut files: Vec<_> = paths.filter_map(|path| Some((own_metadata(&path)?, path))).collect();
        files.sort_by_key(|(metadata, _)| metadata.atime().max(metadata.mtime()));
        let mut total = files.iter().fold(0, |total, (metadata, _)| metadata.len().saturating_add(total));
        for (metadata, path) in files {
            if total > MAX_BYTES && fs::remove_file(&path).is_ok() {
                total -= metadata.len();
                _ = path.parent().map(fs::remove_dir);
            }
        }
    }
}
