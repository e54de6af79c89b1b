//! Finds the file of each object that a process loads.

use std::rc::Rc;
use std::sync::Arc;

use ldtrace_model::event::{EventKind, Gap};
use ldtrace_model::tables::{Library, LibraryId, StackId, is_descriptor};
use ldtrace_model::{Address, Text};
use ldtrace_probes::layout::{LoadedObject, PAGE};

use super::address_map::Mapped;
use super::{Collector, Origin};
use crate::elf::{ElfFile, FileStore, is_same_inode, without_deletion_mark};
use crate::inject::Record;
use crate::memory::page_start;
use crate::procfs::{self, Mapping};

pub const VDSO_NAME: &str = "linux-vdso.so.1";

impl Collector {
    pub(super) fn on_load(&mut self, at: Origin, record: &Record) {
        let object: LoadedObject = bytemuck::cast(record.header.values);
        let [name, directory] = record.texts.map(Text::from);
        let process = self.process(at);
        let (name, path, file) = if object.bias == process.vdso && object.bias != 0 {
            (VDSO_NAME.into(), Text::default(), FileStore::vdso())
        } else if name.is_empty() {
            let path: Text =
                process.program.as_ref().map(|file| file.path.as_path().into()).unwrap_or_default();
            (path.clone(), path, process.program.clone())
        } else {
            let path: std::path::PathBuf = directory.as_path().join(name.as_path()).components().collect();
            let file = (self.files.find(object.stamp, &path, &path))
                .or_else(|| self.files.find(object.stamp, &procfs::as_seen_by(at.pid, &path), &path))
                .or_else(|| self.still_mapped(at, &object));
            let target = file.as_ref().filter(|_| is_descriptor(&path)).map(|file| file.path.as_path());
            (name, target.unwrap_or(&path).into(), file)
        };

        if file.is_none() {
            self.emit(at, EventKind::Gap(Gap::UnreadableFile { library: name.clone() }));
        }
        if file.as_ref().is_some_and(|file| file.is_rebuilt) {
            self.emit(at, EventKind::Gap(Gap::ReadFromMemory { library: name.clone() }));
        }
        if record.probe.detail == 0 {
            self.emit(
                at,
                EventKind::Gap(Gap::Unprobed {
                    library: name.clone(),
                    what: "constructors and destructors".into(),
                }),
            );
        }
        // Without its file, an object is known to reach at least to its dynamic section, which follows its code.
        let range = Address(object.bias)..Address(object.dynamic);
        let library =
            Library { name, path, identity: None, bias: object.bias, range, handle: Address(object.handle) };
        let stack = self.stack_of(at, record);
        let id = self.add_library(at, library, file, stack);
        self.stamps.insert(id, object.stamp);
    }

    /// The process has run on since, and may have something else at that address.
    fn still_mapped(&self, at: Origin, object: &LoadedObject) -> Option<Arc<ElfFile>> {
        let mappings = procfs::mappings(at.pid);
        let is_it =
            |it: &Mapping| it.range.contains(&object.dynamic) && is_same_inode(it.inode, object.stamp.inode);
        mappings.iter().any(is_it).then(|| self.files.open_mapping(at.pid, &mappings, object.dynamic))?
    }

    pub(super) fn on_unload(&mut self, at: Origin, handle: u64) {
        if let Some(library) = Rc::make_mut(&mut self.process(at).map).unload(handle) {
            self.emit(at, EventKind::Unload { library });
        }
    }

    /// For code that the loader has not announced: it is still relocating, or there is no recorder.
    pub(super) fn load_from_mappings(&mut self, at: Origin, mappings: &[Mapping]) {
        for mapping in mappings.iter().filter(|mapping| mapping.is_executable()) {
            if self.process(at).map.loaded_at(mapping.range.start).is_some() {
                continue;
            }
            let is_vdso = mapping.range.start == self.process(at).vdso;
            let file = if is_vdso {
                FileStore::vdso()
            } else {
                self.files.open_mapping(at.tid, mappings, mapping.range.start)
            };
            if let Some(bias) =
                file.as_ref().and_then(|file| file.bias_of_code(mapping.range.start, mapping.file_offset))
            {
                let path = Text::from(without_deletion_mark(&mapping.name).as_path());
                let name = if is_vdso { VDSO_NAME.into() } else { path.clone() };
                self.add_library(at, Library { name, path, bias, ..Library::default() }, file, None);
            }
        }
    }

    pub(super) fn add_library(
        &mut self,
        at: Origin,
        mut library: Library,
        file: Option<Arc<ElfFile>>,
        stack: Option<StackId>,
    ) -> LibraryId {
        if let Some(file) = &file {
            let [start, end] =
                [file.extent().start, file.extent().end].map(|address| library.bias.wrapping_add(address));

            library.range =
                Address(page_start(start))..Address(page_start(end.saturating_add(PAGE as u64 - 1)));
            library.identity = Some(file.identity);
        }
        let (handle, bias, range) =
            (library.handle.0, library.bias, library.range.start.0..library.range.end.0);
        let id = self.tables.add_library(library);
        self.library_files.extend(file.clone().map(|file| (id, file)));
        Rc::make_mut(&mut self.process(at).map).load(handle, Mapped { id, range, bias, file });
        self.emit(at, EventKind::Load { library: id, stack });
        id
    }
}
