//! Plans each file once: for this job in memory, and for later ones in the cache.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::rc::Rc;

use ldtrace_model::tables::FileIdentity;
use rustc_hash::FxHashMap;

use super::cache::Cache;
use super::{Plan, Wishes};
use crate::elf::ElfFile;

pub struct Plans {
    pub wishes: Wishes,
    known: FxHashMap<FileIdentity, Option<Rc<Plan>>>,
    /// With the version of ldtrace's own file, since a plan holds code for one build of the recorder.
    cache: Option<(Cache, Version)>,
}

/// When a file last changed. Unlike the time of modification, nobody can set it.
type Version = [i64; 2];

fn version_of(path: &Path) -> Option<Version> {
    path.metadata().ok().map(|file| [file.ctime(), file.ctime_nsec()])
}

impl Plans {
    pub fn new(wishes: Wishes) -> Self {
        let cache = wishes.probes.is_empty().then(Cache::open).flatten();
        Self { wishes, known: FxHashMap::default(), cache: cache.zip(version_of("/proc/self/exe".as_ref())) }
    }

    pub fn for_file(&mut self, file: &ElfFile) -> Option<Rc<Plan>> {
        if !self.known.contains_key(&file.identity) {
            self.known.insert(file.identity, self.cached_or_new(file).map(Rc::new));
        }
        self.known[&file.identity].clone()
    }

    fn cached_or_new(&self, file: &ElfFile) -> Option<Plan> {
        let plan = || Plan::for_file(file, &self.wishes);
        // An identity misses a rebuild that has no build id and changes only code.
        let (Some((cache, own_version)), Some(version)) = (&self.cache, version_of(&file.path)) else {
            return plan();
        };
        let build = (env!("CARGO_PKG_VERSION"), super::RecorderImage::get().file.identity, own_version);
        cache.get_or_make(&(build, file.identity, version, self.wishes.until.map(|place| place as u8)), plan)
    }
}
