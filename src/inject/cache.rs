//! A small folder of results that are dear to work out. Whatever is wrong with it only costs that work again.
//!
//! It holds code that goes into jobs, so it must be the user's alone. It lies on the node's own disk, and not
//! in a home folder, which ten thousand ranks would all ask at once.

use std::fs::{self, DirBuilder, File};
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::unistd::geteuid;
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

const PLACE_VARIABLE: &str = "LDTRACE_CACHE";
const MAX_ENTRIES: usize = 256;
const MAX_ENTRY_BYTES: u64 = 256 << 10;
/// Nothing else is ever removed, in case the user named a folder that has other files.
const PREFIX: &str = "plan-";

/// Held open, so that the folder that was checked is the one that is used.
pub struct Cache(File);

impl Cache {
    pub fn open() -> Option<Self> {
        let chosen = std::env::var_os(PLACE_VARIABLE).map(PathBuf::from);
        Self::at(&chosen.unwrap_or_else(|| format!("/tmp/ldtrace-{}", geteuid()).into()))
    }

    fn at(path: &Path) -> Option<Self> {
        _ = DirBuilder::new().mode(0o700).create(path);
        let flags = libc::O_DIRECTORY | libc::O_NOFOLLOW;
        let folder = File::options().read(true).custom_flags(flags).open(path).ok()?;
        let facts = folder.metadata().ok()?;
        (facts.uid() == geteuid().as_raw() && facts.mode() & 0o077 == 0).then_some(Self(folder))
    }

    fn folder(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }

    pub fn get_or_make<T: Serialize + DeserializeOwned>(
        &self,
        key: &impl Serialize,
        make: impl FnOnce() -> Option<T>,
    ) -> Option<T> {
        let key = xxh3_128(&postcard::to_stdvec(key).ok()?);
        let path = self.folder().join(format!("{PREFIX}{key:032x}"));
        let checksum = |content: &[u8]| xxh3_64_with_seed(content, key as u64).to_le_bytes();
        let stored = read_entry(&path).and_then(|entry| {
            let (sum, content) = entry.split_first_chunk()?;
            postcard::from_bytes(Some(content).filter(|content| checksum(content) == *sum)?).ok()
        });
        stored.or_else(|| {
            let value = make()?;
            let content = postcard::to_stdvec(&value).ok()?;
            _ = self.store(&path, &[&checksum(&content)[..], &content].concat());
            Some(value)
        })
    }

    /// It gets its name once it is whole, since ranks read while others write.
    fn store(&self, path: &Path, entry: &[u8]) -> std::io::Result<()> {
        if entry.len() as u64 <= MAX_ENTRY_BYTES {
            self.make_room()?;
            let mut file = tempfile::NamedTempFile::with_prefix_in(PREFIX, self.folder())?;
            file.write_all(entry)?;
            file.persist(path)?;
        }
        Ok(())
    }

    fn make_room(&self) -> std::io::Result<()> {
        let is_own = |entry: &fs::DirEntry| entry.file_name().to_string_lossy().starts_with(PREFIX);
        let mut entries: Vec<_> = self.folder().read_dir()?.flatten().filter(is_own).collect();
        if entries.len() >= MAX_ENTRIES {
            entries.sort_by_cached_key(|entry| entry.metadata().and_then(|facts| facts.modified()).ok());
            entries.iter().rev().skip(MAX_ENTRIES / 2).for_each(|old| _ = fs::remove_file(old.path()));
        }
        Ok(())
    }
}

fn read_entry(path: &Path) -> Option<Vec<u8>> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
    let mut entry = Vec::with_capacity(16 << 10);
    file.take(MAX_ENTRY_BYTES).read_to_end(&mut entry).ok().map(|_| entry)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn fresh() -> (tempfile::TempDir, PathBuf, Cache) {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().join("cache");
        let cache = Cache::at(&path).unwrap();
        (scratch, path, cache)
    }

    #[test]
    fn a_value_is_made_once_for_its_key() {
        let (_scratch, _, cache) = fresh();
        let values = [("a", 1), ("b", 2), ("a", 3)].map(|(key, new)| cache.get_or_make(&key, || Some(new)));
        assert_eq!(values, [Some(1), Some(2), Some(1)]);
    }

    #[test]
    fn an_entry_with_any_byte_changed_or_cut_is_made_again() {
        let (_scratch, path, cache) = fresh();
        cache.get_or_make(&0, || Some([7u8; 9]));
        let entry = path.read_dir().unwrap().next().unwrap().unwrap().path();
        let whole = fs::read(&entry).unwrap();
        for index in 0..whole.len() {
            let mut changed = whole.clone();
            changed[index] ^= 1;
            for damaged in [&changed, &whole[..index]] {
                fs::write(&entry, damaged).unwrap();
                assert_eq!(cache.get_or_make(&0, || Some([1u8; 9])), Some([1; 9]));
            }
        }
    }

    #[test]
    fn it_stays_bounded_and_spares_other_files() {
        let (_scratch, path, cache) = fresh();
        fs::write(path.join("notes"), "").unwrap();
        (0..3 * MAX_ENTRIES).for_each(|key| _ = cache.get_or_make(&key, || Some(key)));
        assert!(path.read_dir().unwrap().count() <= MAX_ENTRIES + 1 && path.join("notes").exists());
    }

    #[test]
    fn a_folder_that_others_could_change_is_not_used() {
        let (scratch, path, _) = fresh();
        std::os::unix::fs::symlink(&path, scratch.path().join("link")).unwrap();
        assert!(Cache::at(&scratch.path().join("link")).is_none());
        fs::set_permissions(&path, fs::Permissions::from_mode(0o770)).unwrap();
        assert!(Cache::at(&path).is_none());
    }

    #[test]
    fn a_value_that_cannot_be_stored_is_still_given() {
        let (_scratch, path, cache) = fresh();
        fs::remove_dir(path).unwrap();
        assert_eq!(cache.get_or_make(&0, || Some(5)), Some(5));
    }
}
