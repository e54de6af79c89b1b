//! What events refer to by number: files, loaded libraries and stacks.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::event::Reference;
use crate::{Address, Text};

/// One load of one object. Loading the same file again gives a new id, even at the same address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LibraryId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StackId(pub u32);

/// Tells builds apart. A build id is not enough: conda's libraries have none, and a patched copy in a
/// wheel keeps the original's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileIdentity {
    pub size: u64,
    /// Of the headers, notes, dynamic symbols and the table of functions.
    pub hash: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Library {
    /// As the loader names it.
    pub name: Text,
    /// Absolute, for reading it later.
    pub path: Text,
    /// `None` if the file was gone before it could be read.
    pub identity: Option<FileIdentity>,
    /// What the loader added to the file's addresses.
    pub bias: u64,
    pub range: Range<Address>,
    /// Its `link_map`; zero for an object that was only seen in the process's mappings.
    pub handle: Address,
}

impl Library {
    pub fn short_name(&self) -> String {
        let name = if is_descriptor(self.name.as_path()) { &self.path } else { &self.name };
        name.file_name().into_owned()
    }
}

/// Such as `/proc/self/fd/3`, by which a library in a memfd is loaded.
pub fn is_descriptor(path: &std::path::Path) -> bool {
    (path.starts_with("/proc") || path.starts_with("/dev"))
        && path.parent().is_some_and(|it| it.ends_with("fd"))
}

/// An address, resolved against the libraries of its own moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Location {
    /// The library that is there, or else the last that was.
    pub library: Option<LibraryId>,
    /// The address in the library's file, or in the process if there is no library.
    pub offset: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FrameKind {
    /// The location is the instruction that was about to run.
    Innermost,
    /// The location is a return address.
    Caller,
    /// The location is the instruction at which a signal arrived.
    Interrupted,
    /// A return address that was found without unwind tables.
    Guessed,
    /// The location is the start of a function that is known to be running, but ended in a jump and left no frame.
    TailCaller,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub location: Location,
    pub kind: FrameKind,
}

impl Frame {
    pub fn at(location: Location) -> Self {
        Self { location, kind: FrameKind::Innermost }
    }

    /// A return address may already belong to the next line, or the next function.
    pub fn lookup_offset(&self) -> u64 {
        match self.kind {
            FrameKind::Innermost | FrameKind::Interrupted | FrameKind::TailCaller => self.location.offset,
            FrameKind::Caller | FrameKind::Guessed => self.location.offset.wrapping_sub(1),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stack {
    /// Innermost first.
    pub frames: Vec<Frame>,
    /// Of a runaway recursion only the two ends are kept.
    pub omitted: Option<Omission>,
    /// Whether unwinding reached the thread's first function.
    pub complete: bool,
    /// The Python code that the thread was running, innermost first, without the import machinery.
    pub script: Vec<ScriptFrame>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ScriptFrame {
    pub file: Text,
    pub function: Text,
    pub line: u32,
    /// Which native call of the interpreter's loop runs it, counted from the innermost.
    pub evaluation: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Omission {
    pub before_frame: u32,
    pub count: u32,
}

/// A number that a damaged trace never defined reads as an empty entry.
#[derive(Clone, Debug, Default)]
pub struct Tables {
    libraries: FxHashMap<LibraryId, Library>,
    stacks: FxHashMap<StackId, Stack>,
    /// Numbers are not used again, even if their entries are gone.
    next_library: u32,
    next_stack: u32,
    unknown_library: Library,
    unknown_stack: Stack,
}

impl Tables {
    pub fn library(&self, id: LibraryId) -> &Library {
        self.libraries.get(&id).unwrap_or(&self.unknown_library)
    }

    pub fn libraries(&self) -> impl Iterator<Item = &Library> {
        self.libraries.values()
    }

    pub fn stack(&self, id: StackId) -> &Stack {
        self.stacks.get(&id).unwrap_or(&self.unknown_stack)
    }

    pub fn address_of(&self, location: Location) -> Address {
        Address(location.offset.wrapping_add(location.library.map_or(0, |id| self.library(id).bias)))
    }

    pub fn add_library(&mut self, library: Library) -> LibraryId {
        let id = LibraryId(self.next_library);
        self.define_library(id, library);
        id
    }

    pub fn add_stack(&mut self, stack: Stack) -> StackId {
        let id = StackId(self.next_stack);
        self.define_stack(id, stack);
        id
    }

    pub fn find_library(&self, is_wanted: impl Fn(&Library) -> bool) -> Option<LibraryId> {
        self.libraries.iter().find(|(_, library)| is_wanted(library)).map(|(&id, _)| id)
    }

    pub fn entries(&self) -> usize {
        self.libraries.len() + self.stacks.len()
    }

    /// Adds to `kept` the libraries that its stacks pass through, and drops all else.
    pub fn retain(&mut self, kept: &mut FxHashSet<Reference>) {
        self.stacks.retain(|&id, _| kept.contains(&Reference::Stack(id)));
        let frames = self.stacks.values().flat_map(|stack| &stack.frames);
        kept.extend(frames.filter_map(|frame| frame.location.library).map(Reference::Library));
        self.libraries.retain(|&id, _| kept.contains(&Reference::Library(id)));
    }

    /// Empty tables whose numbers follow these, so that they can be absorbed later.
    pub fn sequel(&self) -> Self {
        Self { next_library: self.next_library, next_stack: self.next_stack, ..Self::default() }
    }

    pub fn absorb(&mut self, sequel: Self) {
        sequel.libraries.into_iter().for_each(|(id, library)| self.define_library(id, library));
        sequel.stacks.into_iter().for_each(|(id, stack)| self.define_stack(id, stack));
    }

    /// Also returns how many numbers of each kind were in use.
    pub(crate) fn renumbered(
        mut self,
        library: impl Fn(LibraryId) -> LibraryId,
        stack: impl Fn(StackId) -> StackId,
    ) -> (Self, (u32, u32)) {
        let counts = (self.next_library, self.next_stack);
        let frames = self.stacks.values_mut().flat_map(|stack| &mut stack.frames);
        frames.for_each(|frame| frame.location.library = frame.location.library.map(&library));
        self.libraries = self.libraries.into_iter().map(|(id, entry)| (library(id), entry)).collect();
        self.stacks = self.stacks.into_iter().map(|(id, entry)| (stack(id), entry)).collect();
        (self, counts)
    }

    pub(crate) fn define_library(&mut self, id: LibraryId, library: Library) {
        self.next_library = self.next_library.max(id.0.saturating_add(1));
        self.libraries.insert(id, library);
    }

    pub(crate) fn define_stack(&mut self, id: StackId, stack: Stack) {
        self.next_stack = self.next_stack.max(id.0.saturating_add(1));
        self.stacks.insert(id, stack);
    }
}
