//! The folder of downloaded files, laid out as gdb and elfutils have it. Nothing found there is taken on trust.

use std::fs::{self, DirBuilder, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::unistd::geteuid;
use tempfile::NamedTempFile;

use super::debug_files::{build_id, hex};
use crate::elf::FileStore;

pub const DEBUG_FILE: &str = "debuginfo";
pub const EXECUTABLE: &str = "executable";
/// The folder with a file for each of ldtrace's own downloads. The rest of the cache is gdb's to remove.
const RECEIPTS: &str = "ldtrace-downloads";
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

/// It changes if another client fetches the file again.
fn stamp(metadata: &Metadata) -> String {
    format!("{} {}", metadata.ino(), metadata.mtime())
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

    /// Another client's file is left alone, even if ldtrace cannot use it.
    pub fn note_miss(&self, path: &Path) -> io::Result<()> {
        if path.metadata().is_ok_and(|metadata| metadata.len() > 0) {
            return Ok(());
        }
        Ok(self.new_file_for(path)?.persist(path).map(drop)?)
    }

    pub fn keep(&self, file: NamedTempFile, id: &[u8], kind: &str) -> io::Result<()> {
        let receipt_path = self.0.join(RECEIPTS).join(format!("{}.{kind}", hex(id)));
        let mut receipt = self.new_file_for(&receipt_path)?;
        receipt.write_all(stamp(&file.as_file().metadata()?).as_bytes())?;
        file.persist(self.path_of(id, kind))?;
        receipt.persist(receipt_path)?;
        self.trim();
        Ok(())
    }

    /// The file that a receipt is for, if that is still the one that ldtrace fetched.
    fn fetched(&self, receipt: &Path) -> Option<(Metadata, PathBuf)> {
        own_metadata(receipt).filter(Metadata::is_file)?;
        let path = self.0.join(receipt.file_stem()?).join(receipt.extension()?);
        let metadata = path.parent().and_then(own_metadata).and_then(|_| own_metadata(&path))?;
        (fs::read_to_string(receipt).ok()?.trim_end() == stamp(&metadata)).then_some((metadata, path))
    }

    /// Removes the downloads that were used longest ago, until the rest are within the limit.
    fn trim(&self) {
        let receipts = fs::read_dir(self.0.join(RECEIPTS)).into_iter().flatten().flatten();
        let mut files = Vec::new();
        // One without an extension is still being written.
        for receipt in receipts.map(|entry| entry.path()).filter(|path| path.extension().is_some()) {
            match self.fetched(&receipt) {
                Some((metadata, path)) => files.push((metadata, path, receipt)),
                None => _ = fs::remove_file(receipt),
            }
        }
        files.sort_by_key(|(metadata, ..)| metadata.atime().max(metadata.mtime()));
        let mut total = files.iter().fold(0, |total, (metadata, ..)| metadata.len().saturating_add(total));
        for (metadata, path, receipt) in files {
            if total > MAX_BYTES && fs::remove_file(&path).is_ok() {
                total -= metadata.len();
                _ = (fs::remove_file(receipt), path.parent().map(fs::remove_dir));
            }
        }
    }
}
