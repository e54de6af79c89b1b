//! Plans each file once: for this job in memory, and for later ones in the cache.

use std::rc::Rc;

use ldtrace_model::tables::FileIdentity;
use ldtrace_probes::layout::FileStamp;
use rustc_hash::FxHashMap;

use super::cache::Cache;
use super::{Plan, RecorderImage, Wishes};
use crate::elf::{ElfFile, own_stamp};

pub struct Plans {
    pub wishes: Wishes,
    known: FxHashMap<FileIdentity, Option<Rc<Plan>>>,
    /// With the stamp of ldtrace's own file, since a plan holds code for one build of the recorder.
    cache: Option<(Cache, FileStamp)>,
}

impl Plans {
    pub fn new(wishes: Wishes) -> Self {
        let cache = wishes.probes.is_empty().then(Cache::open).flatten();
        Self { wishes, known: FxHashMap::default(), cache: cache.zip(own_stamp()) }
    }

    pub fn for_file(&mut self, file: &ElfFile) -> Option<Rc<Plan>> {
        if !self.known.contains_key(&file.identity) {
            self.known.insert(file.identity, self.cached_or_new(file).map(Rc::new));
        }
        self.known[&file.identity].clone()
    }

    fn cached_or_new(&self, file: &ElfFile) -> Option<Plan> {
        let plan = || Plan::for_file(file, &self.wishes);
        let Some((cache, own_stamp)) = &self.cache else { return plan() };
        // An identity alone misses a rebuild that has no build id and changes only code.
        let stamps = [*own_stamp, file.stamp];
        let identities = [RecorderImage::get().file.identity, file.identity];
        cache.get_or_make(
            &(bytemuck::bytes_of(&stamps), identities, self.wishes.until.map(|place| place as u8)),
            plan,
        )
    }
}
