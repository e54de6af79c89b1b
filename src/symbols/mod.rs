//! Gives addresses their names, files and lines. Nothing is read until a name is asked for.

mod arguments;
mod debug_files;
mod debuginfod;
mod demangle;
mod downloads;
mod dwarf;
mod notebook;
mod table;

pub use arguments::FrameState;
pub use debug_files::MAX_XZ_WINDOW_KB;
pub use debuginfod::Debuginfod;
pub use demangle::demangle;
pub use ldtrace_model::names::{SourceFrame, Symbol};
pub use notebook::Notebook;

use std::cell::{OnceCell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use ldtrace_model::names::{Links, StoredFile};
use ldtrace_model::tables::{FileIdentity, Library};
use ldtrace_model::trace::Head;
use rustc_hash::FxHashMap;
use typed_arena::Arena;

use self::debug_files::DebugPlaces;
use self::dwarf::Lines;
use self::table::SymbolTable;
use crate::elf::{ElfFile, FileStore, Linkage};
use crate::inspect::python;

/// How rules and listings learn names, without doing any I/O themselves.
pub trait Names {
    /// The function or variable around an address in the library's file.
    fn symbol(&self, library: &Library, address: u64) -> Option<Symbol>;
    /// From DWARF, innermost first. Empty without it.
    fn source(&self, library: &Library, address: u64) -> Vec<SourceFrame>;
    /// The file as it was loaded, if it is still to be had.
    fn file(&self, library: &Library) -> Option<&ElfFile>;
    fn links(&self, library: &Library) -> Option<Arc<Links>> {
        links_of(self.file(library)?).map(Arc::new)
    }
    /// Whatever file is at this path now.
    fn open(&self, path: &Path) -> Option<&ElfFile>;
    fn exists(&self, path: &Path) -> bool;
    fn list(&self, folder: &Path) -> Vec<PathBuf>;
}

pub fn links_of(file: &ElfFile) -> Option<Links> {
    let linkage = Linkage::of(file)?;
    Some(Links {
        soname: linkage.soname().map(str::to_owned),
        needed: linkage.needed().map(str::to_owned).collect(),
        rpath: linkage.rpath().map(str::to_owned),
        runpath: linkage.runpath().map(str::to_owned),
        is_python: linkage.defines(python::TELLTALE_NAME),
    })
}

/// Owns what a [`Symbolizer`] borrows.
#[derive(Default)]
pub struct Storage {
    files: Arena<Arc<ElfFile>>,
    decompressed: Arena<Vec<u8>>,
}

pub struct Symbolizer<'a> {
    storage: &'a Storage,
    store: FileStore,
    debug_roots: DebugPlaces<'a>,
    by_identity: RefCell<FxHashMap<FileIdentity, Option<Rc<FileSymbols<'a>>>>>,
    stored: FxHashMap<FileIdentity, &'a StoredFile>,
}

struct FileSymbols<'a> {
    file: &'a ElfFile,
    debug_file: OnceCell<Option<&'a ElfFile>>,
    table: OnceCell<SymbolTable<'a>>,
    /// Stacks pass the same few places over and over, and demangling is dear.
    named: RefCell<FxHashMap<u64, Option<Symbol>>>,
    lines: OnceCell<Option<Lines<'a>>>,
    links: OnceCell<Option<Arc<Links>>>,
}

impl<'a> Symbolizer<'a> {
    /// `debug_roots` are searched for separate debug files before the system's directory.
    pub fn new(storage: &'a Storage, debug_roots: &[PathBuf]) -> Self {
        let debug_roots =
            DebugPlaces { roots: [debug_roots, &["/usr/lib/debug".into()]].concat(), servers: None };
        let (store, by_identity, stored) = Default::default();
        let symbolizer = Self { storage, store, debug_roots, by_identity, stored };
        symbolizer.use_files(FileStore::vdso());
        symbolizer
    }

    /// They are asked for the debug files that are not on this machine.
    pub fn with_servers(mut self, servers: Option<&'a Debuginfod>) -> Self {
        self.debug_roots.servers = servers;
        self
    }

    /// The names in a self-contained trace come before those on this machine.
    pub fn with_stored(mut self, head: &'a Head) -> Self {
        self.stored.extend(head.files.iter().map(|file| (file.identity, file)));
        self
    }

    fn stored(&self, library: &Library) -> Option<&'a StoredFile> {
        self.stored.get(&library.identity?).copied()
    }

    /// Files that are open already, and need not still be at their paths.
    pub fn use_files(&self, files: impl IntoIterator<Item = Arc<ElfFile>>) {
        for file in files {
            self.by_identity.borrow_mut().entry(file.identity).or_insert_with(|| Some(self.adopt(file)));
        }
    }

    /// Their frames are better left without names than given another file's.
    pub fn forget_overwritten_files(&self) {
        for symbols in self.by_identity.borrow_mut().values_mut() {
            symbols.take_if(|symbols| symbols.file.is_overwritten());
        }
    }

    fn keep(&self, file: Arc<ElfFile>) -> &'a ElfFile {
        self.storage.files.alloc(file)
    }

    fn adopt(&self, file: Arc<ElfFile>) -> Rc<FileSymbols<'a>> {
        Rc::new(FileSymbols {
            file: self.keep(file),
            debug_file: OnceCell::new(),
            table: OnceCell::new(),
            named: RefCell::default(),
            lines: OnceCell::new(),
            links: OnceCell::new(),
        })
    }

    /// A file that differs from the one that was traced is never used.
    fn symbols_of(&self, library: &Library) -> Option<Rc<FileSymbols<'a>>> {
        let (identity, path) = (library.identity?, library.path.as_path());
        let open = || {
            self.store.open(path, path).filter(|file| file.identity == identity).map(|file| self.adopt(file))
        };
        self.by_identity.borrow_mut().entry(identity).or_insert_with(open).clone()
    }

    fn debug_file(&self, symbols: &FileSymbols<'a>) -> Option<&'a ElfFile> {
        let find = || {
            debug_files::separate(symbols.file, &self.debug_roots, &self.store).map(|file| self.keep(file))
        };
        *symbols.debug_file.get_or_init(find)
    }

    fn with_lines<T>(&self, library: &Library, read: impl FnOnce(&Lines) -> Option<T>) -> Option<T> {
        let symbols = self.symbols_of(library)?;
        let lines = symbols.lines.get_or_init(|| {
            let file = self.debug_file(&symbols).unwrap_or(symbols.file);
            let shared =
                debug_files::supplementary(file, &self.debug_roots, &self.store).map(|file| self.keep(file));
            Lines::load(file, shared, &self.storage.decompressed)
        });
        read(lines.as_ref()?)
    }

    /// One list for the frame's function, then one for each that is inlined there.
    pub fn arguments(&self, library: &Library, frame: &FrameState) -> Vec<Vec<(String, String)>> {
        self.with_lines(library, |lines| lines.arguments(frame)).unwrap_or_default()
    }
}

impl Names for Symbolizer<'_> {
    fn symbol(&self, library: &Library, address: u64) -> Option<Symbol> {
        if let Some(symbol) = self.stored(library).and_then(|file| file.symbols.get(&address)) {
            return symbol.clone();
        }
        let symbols = self.symbols_of(library)?;
        let table = symbols.table.get_or_init(|| {
            let embedded =
                || debug_files::mini_debug_info(symbols.file).map(|file| self.keep(Arc::new(file)));
            SymbolTable::new(
                [Some(symbols.file), self.debug_file(&symbols).or_else(embedded)].into_iter().flatten(),
            )
        });
        symbols.named.borrow_mut().entry(address).or_insert_with(|| table.at(address, symbols.file)).clone()
    }

    fn source(&self, library: &Library, address: u64) -> Vec<SourceFrame> {
        let stored = self.stored(library).and_then(|file| file.sources.get(&address).cloned());
        stored.or_else(|| self.with_lines(library, |lines| Some(lines.at(address)))).unwrap_or_default()
    }

    fn file(&self, library: &Library) -> Option<&ElfFile> {
        Some(self.symbols_of(library)?.file)
    }

    fn links(&self, library: &Library) -> Option<Arc<Links>> {
        self.stored(library).map(|file| file.links.clone()).or_else(|| {
            let symbols = self.symbols_of(library)?;
            symbols.links.get_or_init(|| links_of(symbols.file).map(Arc::new)).clone()
        })
    }

    fn open(&self, path: &Path) -> Option<&ElfFile> {
        self.store.open(path, path).map(|file| self.keep(file))
    }

    fn exists(&self, path: &Path) -> bool {
        path.exists()
    }

    fn list(&self, folder: &Path) -> Vec<PathBuf> {
        let mut paths: Vec<_> =
            folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        paths.sort();
        paths
    }
}
