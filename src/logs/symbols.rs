//! Names frames from files on this machine. A log holds no build id, so a file can be ruled out but
//! never proven to be the job's.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use ldtrace_model::Address;
use ldtrace_model::tables::Library;
use ldtrace_probes::runtimes;
use object::read::elf::FileHeader;
use rustc_hash::FxHashMap;

use super::facts::Crash;
use super::frame::{Frame, PAGE_MASK};
use crate::arch::Machine;
use crate::elf::{ElfFile, Exports, FileStore};
use crate::symbols::{Names, SourceFrame, Storage, Symbolizer};

pub struct LocalFiles<'a> {
    symbolizer: Symbolizer<'a>,
    store: FileStore,
    files: RefCell<FxHashMap<String, Option<Rc<LocalFile>>>>,
}

struct LocalFile {
    elf: Arc<ElfFile>,
    library: Library,
    machine: &'static Machine,
    /// Every version of each exported function.
    exports: FxHashMap<String, Vec<u64>>,
    sources: RefCell<FxHashMap<u64, Arc<[SourceFrame]>>>,
}

/// A frame's place in its stack, and its address in the file.
type Placed = (usize, u64);

impl<'a> LocalFiles<'a> {
    pub fn new(storage: &'a Storage, debug_roots: &[PathBuf]) -> Self {
        Self {
            symbolizer: Symbolizer::new(storage, debug_roots),
            store: FileStore::default(),
            files: RefCell::default(),
        }
    }

    pub(super) fn name_frames(&self, crash: &mut Crash) {
        let mut by_path: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (index, frame) in crash.frames.iter().enumerate() {
            // gdb has read the right file already, and gives no offsets.
            let is_placed = frame.offset.is_some() || frame.anchor.is_some();
            if let Some(path) = frame.path.clone().filter(|_| is_placed) {
                by_path.entry(path).or_default().push(index);
            }
        }
        let mut fitting = Vec::new();
        for (path, indices) in by_path {
            let Some(file) = self.open(&path) else { continue };
            match indices.iter().map(|&index| file.place(&crash.frames, index)).collect::<Option<Vec<_>>>() {
                Some(placed) => fitting.push((path, file, placed)),
                None => crash.files_refused.push(path),
            }
        }
        for (path, file, placed) in fitting {
            // A faulting instruction may be anywhere, so that alone tests nothing.
            let is_tested = placed
                .iter()
                .any(|&(index, _)| !is_exact(&crash.frames, index) || crash.frames[index].anchor.is_some());
            if (is_tested || crash.files_refused.is_empty()) && self.name(&file, &placed, &mut crash.frames) {
                crash.files_used.push(path);
            }
        }
    }

    /// Returns whether the file had anything to add.
    fn name(&self, file: &LocalFile, placed: &[Placed], frames: &mut [Frame]) -> bool {
        let mut adds = false;
        for &(index, offset) in placed {
            let address = offset.saturating_sub((!is_exact(frames, index)).into());
            let frame = &mut frames[index];
            frame.offset = Some(offset);
            if frame.function.is_none() {
                let symbol = self.symbolizer.symbol(&file.library, address);
                frame.function = symbol.map(|symbol| runtimes::public_name(&symbol.name).to_owned());
                adds |= frame.function.is_some();
            }
            if !frame.is_glibc() {
                let look_up = || self.symbolizer.source(&file.library, address).into();
                frame.source = file.sources.borrow_mut().entry(address).or_insert_with(look_up).clone();
                adds |= !frame.source.is_empty();
            }
        }
        adds
    }

    fn open(&self, path: &str) -> Option<Rc<LocalFile>> {
        let open = || {
            // A bare name was found through the job's PATH. Merely opening a device may act on it.
            let route = Some(Path::new(path)).filter(|route| path.contains('/') && route.is_file())?;
            let elf = self.store.open(route, &route.canonicalize().ok()?)?;
            self.symbolizer.use_files([elf.clone()]);
            LocalFile::new(elf, path).map(Rc::new)
        };
        self.files.borrow_mut().entry(path.to_owned()).or_insert_with(open).clone()
    }
}

/// Whether the frame's address is of the instruction itself, and not a return address.
fn is_exact(frames: &[Frame], index: usize) -> bool {
    index == 0 || frames[index].interrupted
}

impl LocalFile {
    fn new(elf: Arc<ElfFile>, path: &str) -> Option<Self> {
        let machine = Machine::with_elf_code(elf.sections()?.elf_header().e_machine(object::LittleEndian))?;
        let mut exports: FxHashMap<String, Vec<u64>> = FxHashMap::default();
        for (name, address) in Exports::of(&elf)?.functions() {
            exports.entry(name.to_owned()).or_default().push(address);
        }
        let library = Library {
            name: path.into(),
            path: path.into(),
            identity: Some(elf.identity),
            bias: 0,
            range: Address(0)..Address(0),
            handle: Address(0),
        };
        Some(Self { elf, library, machine, exports, sources: RefCell::default() })
    }

    /// `None` if this file cannot have printed that frame.
    fn place(&self, frames: &[Frame], index: usize) -> Option<Placed> {
        let frame = &frames[index];
        let offset = match &frame.anchor {
            Some((symbol, distance)) => {
                let mut offsets = self.exports.get(symbol)?.iter().map(|start| start.wrapping_add(*distance));
                offsets
                    .find(|offset| frame.address.is_none_or(|address| (address ^ offset) & PAGE_MASK == 0))?
            }
            None => frame.offset?,
        };
        let is_code = self.elf.segment_at(offset).is_some_and(|segment| segment.is_executable);
        (is_code && (is_exact(frames, index) || self.machine.follows_call(&self.elf, offset)))
            .then_some((index, offset))
    }
}
