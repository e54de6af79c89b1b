//! Where the file of an object is now: under a sysroot, at its old path, beside the core, or on a server.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::check::{Verdict, check};
use super::objects::{Finder, Object};
use crate::elf::{ElfFile, Headers};
use crate::memory::page_start;

impl Finder<'_> {
    /// Where a file that the process knew by these names may be now.
    pub fn places(&self, names: &[&Path]) -> Vec<PathBuf> {
        let absolute = names.iter().map(|name| self.facts.directory.join(name));
        let rooted =
            self.search.sysroot.into_iter().flat_map(|root| {
                absolute.clone().map(|path| root.join(path.strip_prefix("/").unwrap_or(&path)))
            });
        let folders = [Some(self.core_path), self.search.exe].into_iter().flatten().filter_map(Path::parent);
        let nearby =
            folders.flat_map(|folder| names.iter().filter_map(|name| Some(folder.join(name.file_name()?))));
        rooted.chain(absolute.clone()).chain(nearby).collect()
    }

    /// A process also maps devices, and merely opening one can have effects.
    pub fn open(&self, path: &Path) -> Option<Arc<ElfFile>> {
        path.is_file().then(|| self.search.store.open(path, path)).flatten()
    }

    pub fn find_file(&self, object: &mut Object, bias_of: impl Fn(&ElfFile) -> u64) {
        // A running process still has a file that was deleted or replaced, or is in its container.
        if let Some(tid) = self.dump.live {
            let file = self.search.store.open_mapping(tid, &self.dump.notes.files, object.range.start);
            return file.into_iter().for_each(|file| self.consider(object, file, &bias_of));
        }
        for path in self.places(&[object.path.as_path(), object.name.as_path()]) {
            if let Some(file) = self.open(&path) {
                self.consider(object, file, &bias_of);
            }
            if object.file.is_some() {
                return;
            }
        }
        let page = self.dump.page_at(object.range.start);
        let id = Headers::parse(&page).and_then(|headers| headers.build_id());
        if let Some(path) = id.and_then(|id| self.search.servers?.executable(id, &object.name.file_name()))
            && let Some(file) = self.open(&path)
        {
            self.consider(object, file, bias_of);
        }
    }

    /// Gives the object this file, if the core does not contradict it.
    pub fn consider(&self, object: &mut Object, file: Arc<ElfFile>, bias_of: impl Fn(&ElfFile) -> u64) {
        let bias = bias_of(&file);
        let was_named =
            [self.search.exe, self.search.sysroot].into_iter().flatten().any(|it| file.path.starts_with(it));
        object.verdict = Some(check(self.dump, &file, bias, was_named));
        if matches!(object.verdict, Some(Verdict::Same | Verdict::Plausible)) {
            let extent = file.extent();
            object.range = bias.wrapping_add(page_start(extent.start))..bias.wrapping_add(extent.end);
            (object.bias, object.file) = (bias, Some(file));
        }
    }
}
