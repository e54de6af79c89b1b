//! Writes down every name that is asked for, for a self-contained trace.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ldtrace_model::names::{Links, SourceFrame, StoredFile, Symbol};
use ldtrace_model::tables::{FileIdentity, Library};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Names;
use crate::elf::ElfFile;

pub struct Notebook<'a> {
    names: &'a dyn Names,
    /// The files that it knows, if not all.
    only: Option<FxHashSet<FileIdentity>>,
    files: RefCell<FxHashMap<FileIdentity, StoredFile>>,
}

impl<'a> Notebook<'a> {
    pub fn new(names: &'a dyn Names) -> Self {
        Self { names, only: None, files: RefCell::default() }
    }

    pub fn of_some(names: &'a dyn Names, files: FxHashSet<FileIdentity>) -> Self {
        Self { only: Some(files), ..Self::new(names) }
    }

    fn knows(&self, library: &Library) -> bool {
        self.only.as_ref().is_none_or(|only| library.identity.is_some_and(|it| only.contains(&it)))
    }

    pub fn into_files(self) -> Vec<StoredFile> {
        self.files.into_inner().into_values().collect()
    }

    /// A file that is not to be had here gets no entry, so that another machine may still read it.
    fn note(&self, library: &Library, write: impl FnOnce(&mut StoredFile)) {
        let Some((identity, links)) =
            library.identity.filter(|_| self.knows(library)).zip(self.names.links(library))
        else {
            return;
        };
        let (symbols, sources) = Default::default();
        write(self.files.borrow_mut().entry(identity).or_insert(StoredFile {
            identity,
            links,
            symbols,
            sources,
        }));
    }
}

impl Names for Notebook<'_> {
    fn symbol(&self, library: &Library, address: u64) -> Option<Symbol> {
        let symbol = self.knows(library).then(|| self.names.symbol(library, address))?;
        self.note(library, |file| _ = file.symbols.insert(address, symbol.clone()));
        symbol
    }

    fn source(&self, library: &Library, address: u64) -> Vec<SourceFrame> {
        let source = if self.knows(library) { self.names.source(library, address) } else { Vec::new() };
        self.note(library, |file| _ = file.sources.insert(address, source.clone()));
        source
    }

    fn links(&self, library: &Library) -> Option<Arc<Links>> {
        self.note(library, |_| {});
        self.names.links(library)
    }

    fn file(&self, library: &Library) -> Option<&ElfFile> {
        self.names.file(library)
    }

    fn open(&self, path: &Path) -> Option<&ElfFile> {
        self.names.open(path)
    }

    fn exists(&self, path: &Path) -> bool {
        self.names.exists(path)
    }

    fn list(&self, folder: &Path) -> Vec<PathBuf> {
        self.names.list(folder)
    }
}
