//! Recognises constructors, destructors and exit handlers on a stack. They may have no names.

use std::ops::Range;

use ldtrace_model::event::Call;
use ldtrace_model::tables::{Frame, FrameKind, LibraryId, Location};
use object::elf;

use super::calls::OpenCall;
use super::link_map::dynamic_value;
use super::threads::{Remains, Walk};
use crate::collect::Mapped;
use crate::elf::{FrameTables, Headers};
use crate::memory::MemoryCopy;

const MAX_HOOKS: usize = 1 << 16;
/// The compiler's own hooks have no unwind tables, so in a stripped file nothing says where they start.
const STOCK_HOOK_BYTES: u64 = 64;

/// The dynamic tags of a library's constructors, or of its destructors: the single one, the array and its size.
type HookTags = [elf::DynamicTag; 3];
const CONSTRUCTORS: HookTags = [elf::DT_INIT, elf::DT_INIT_ARRAY, elf::DT_INIT_ARRAYSZ];
const DESTRUCTORS: HookTags = [elf::DT_FINI, elf::DT_FINI_ARRAY, elf::DT_FINI_ARRAYSZ];

impl Remains<'_> {
    /// A constructor or destructor. The loader also calls `malloc` and the resolvers of indirect functions.
    pub fn hook(&self, walk: &Walk, index: usize, outer: &[OpenCall]) -> Option<Call> {
        let (frame, caller) = (walk.stack.frames[index], *walk.stack.frames.get(index + 1)?);
        let is_starting = || self.function(caller).is_some_and(|name| name == "__libc_csu_init");
        if caller.kind == FrameKind::Interrupted || !(self.is_in_glibc(caller) || is_starting()) {
            return None;
        }
        let is_ending = outer.iter().rev().find_map(|open| match open.call {
            Call::Dlclose { .. } | Call::Exit { .. } => Some(true),
            Call::Dlopen { .. } => Some(false),
            _ => None,
        });
        let tags = if is_ending == Some(true) { DESTRUCTORS } else { CONSTRUCTORS };
        let function = self.function_start(frame);
        // One that ended in a jump has left no frame, but the loader still points into its array.
        let by_loaders_pointer = || {
            let mut pointers =
                walk.registers[index + 1].known().flatten().filter(|_| self.is_in_loader(caller));
            pointers.find_map(|pointer| {
                let library = self.map.loaded_at(pointer)?;
                let (_, array) = hook_addresses(library, tags)?;
                (array.start..=array.end).contains(&pointer).then_some(library.id)
            })
        };
        let library = self.owner_of_hook(function, tags).or_else(by_loaders_pointer)?;
        Some(if tags == DESTRUCTORS {
            Call::Destructor { library, function }
        } else {
            Call::Constructor { library, function }
        })
    }

    /// The loader calls some of libc's functions itself, and may then still point at a hook that is further out.
    pub fn hook_that_jumped_to_libc(&self, walk: &Walk, index: usize, outer: &[OpenCall]) -> Option<Call> {
        let (frame, caller) = (walk.stack.frames[index], *walk.stack.frames.get(index + 1)?);
        let is_loaders_own = || self.function(frame).is_some_and(|name| name.starts_with("_dl_"));
        if self.is_in_loader(frame) || !self.is_in_loader(caller) || is_loaders_own() {
            return None;
        }
        let owner = |call: &Call| match *call {
            Call::Constructor { library, .. } | Call::Destructor { library, .. } => Some(library),
            _ => None,
        };
        self.hook(walk, index, outer).filter(|hook| outer.iter().all(|open| owner(&open.call) != owner(hook)))
    }

    fn owner_of_hook(&self, function: Location, tags: HookTags) -> Option<LibraryId> {
        let address = self.tables.address_of(function).0;
        let library = self.map.loaded_at(address)?;
        let has_tables =
            FrameTables::of(library.file.as_ref()?).and_then(|tables| tables.function_at(function.offset));
        let reach = if has_tables.is_some() { 1 } else { STOCK_HOOK_BYTES };
        self.hooks_of(library, tags)
            .into_iter()
            .any(|hook| address.wrapping_sub(hook) < reach)
            .then_some(library.id)
    }

    fn function_start(&self, frame: Frame) -> Location {
        let start = frame.location.library.and_then(|id| {
            let symbol = self.names.symbol(self.tables.library(id), frame.lookup_offset());
            symbol.map(|symbol| symbol.start).or_else(|| {
                let file = self.map.loaded_at(self.tables.address_of(frame.location).0)?.file.as_ref()?;
                FrameTables::of(file)?.function_at(frame.lookup_offset()).map(|function| function.start)
            })
        });
        Location { offset: start.unwrap_or(frame.location.offset), ..frame.location }
    }

    /// `exit` calls them through one function of its own, and a library's stock destructor through `__cxa_finalize`.
    pub fn exit_handler(&self, walk: &Walk, index: usize, outer: &[OpenCall]) -> Option<Call> {
        let frames = &walk.stack.frames;
        let caller = *frames.get(index + 1).filter(|&&caller| self.is_in_glibc(caller))?;
        let (function, enclosing) = (self.function_start(frames[index]), outer.last());
        let owner = match enclosing {
            Some(&OpenCall { call: Call::Exit { .. }, frame }) if frame == index + 2 => function.library,
            _ if self.function(caller)? != "__cxa_finalize" => return None,
            Some(&OpenCall { call: Call::Destructor { library, .. }, .. }) => Some(library),
            _ => function.library,
        };
        Some(Call::ExitHandler { owner, function, object: None })
    }

    /// The destructors that `exit` has already run, of the libraries that this thread is in. The loader takes
    /// them in the order of an array of handles on its stack.
    pub fn finished_destructors(&self, walk: &Walk, calls: &[OpenCall]) -> Option<Vec<Call>> {
        let (exit, current) = calls.windows(2).find_map(|pair| match (&pair[0].call, &pair[1].call) {
            (Call::Exit { .. }, Call::Destructor { library, .. }) => Some((pair[0].frame, *library)),
            _ => None,
        })?;
        let frames = &walk.stack.frames;
        let loader = (0..exit).rfind(|&index| self.is_in_loader(frames[index]))?;
        let slots =
            (walk.registers[loader].sp()?..walk.registers[loader + 1].sp()?).step_by(8).take(MAX_HOOKS);
        let owners: Vec<_> = slots
            .map_while(|slot| self.memory.word(slot))
            .map(|word| self.map.by_handle(word).filter(|_| word != 0))
            .collect();
        let order = owners.split(Option::is_none).max_by_key(|run| run.len())?;
        let earlier = &order
            [..order.iter().position(|library| library.is_some_and(|library| library.id == current))?];
        let is_entered = |library: &&&Mapped| {
            frames[..loader].iter().any(|frame| frame.location.library == Some(library.id))
        };
        let destructors = earlier.iter().flatten().filter(is_entered).flat_map(|library| {
            let functions = self.hooks_of(library, DESTRUCTORS).into_iter().rev();
            functions
                .map(|function| Call::Destructor { library: library.id, function: self.map.locate(function) })
        });
        Some(destructors.collect())
    }

    fn hooks_of(&self, library: &Mapped, tags: HookTags) -> Vec<u64> {
        let (single, array) = hook_addresses(library, tags).unwrap_or_default();
        let listed = array.step_by(8).take(MAX_HOOKS).map_while(|slot| self.memory.word(slot));
        single.into_iter().chain(listed).collect()
    }
}

/// Where the single function is, and where the array is.
fn hook_addresses(library: &Mapped, tags: HookTags) -> Option<(Option<u64>, Range<u64>)> {
    let file = library.file.as_ref()?;
    let start = Headers::parse(file.bytes())?.address_of(elf::PT_DYNAMIC)?;
    let section = MemoryCopy { start, bytes: file.bytes_at(start) };
    let [single, array, size] = tags.map(|tag| dynamic_value(&section, start, tag));
    let array = library.bias.wrapping_add(array.unwrap_or(0));
    Some((
        single.map(|single| library.bias.wrapping_add(single)),
        array..array.saturating_add(size.unwrap_or(0)),
    ))
}
