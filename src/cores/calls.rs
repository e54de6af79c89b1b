//! Which of the calls that a trace records a thread was in, judged by its stack.

use std::ops::Range;

use ldtrace_model::event::Call;
use ldtrace_model::tables::{Frame, FrameKind, LibraryId, Location};
use ldtrace_model::{Address, Text};
use ldtrace_probes::runtimes;
use object::elf;

use super::check::Headers;
use super::closed::is_link_map;
use super::link_map::dynamic_value;
use super::threads::{Remains, Walk};
use crate::collect::Mapped;
use crate::elf::FrameTables;
use crate::memory::MemoryCopy;

/// More than the frame of `dlopen` or `dlsym` has.
const MAX_FRAME_WORDS: usize = 64;
const MAX_HOOKS: usize = 1 << 16;
/// The compiler's own hooks have no unwind tables, so in a stripped file nothing says where they start.
const STOCK_HOOK_BYTES: u64 = 64;
/// For an argument that is no longer on the stack.
const UNKNOWN: &str = "?";

pub struct OpenCall {
    pub call: Call,
    /// The index of the called function's frame.
    pub frame: usize,
}

/// The dynamic tags of a library's constructors, or of its destructors: the single one, the array and its size.
type HookTags = [elf::DynamicTag; 3];
const CONSTRUCTORS: HookTags = [elf::DT_INIT, elf::DT_INIT_ARRAY, elf::DT_INIT_ARRAYSZ];
const DESTRUCTORS: HookTags = [elf::DT_FINI, elf::DT_FINI_ARRAY, elf::DT_FINI_ARRAYSZ];

impl Remains<'_> {
    /// Outermost first.
    pub fn open_calls(&self, walk: &Walk) -> Vec<OpenCall> {
        let mut calls: Vec<OpenCall> = Vec::new();
        for (index, &frame) in walk.stack.frames.iter().enumerate().rev() {
            if self.is_in_glibc(frame) {
                calls.extend(self.libc_call(walk, index).map(|call| OpenCall { call, frame: index }));
                continue;
            }
            let hook = self.hook(walk, index, &calls).or_else(|| self.exit_handler(walk, index, &calls));
            calls.extend(hook.map(|call| OpenCall { call, frame: index }));
            calls.extend(self.runtime_call(frame, &calls).map(|call| OpenCall { call, frame: index }));
        }
        calls
    }

    fn libc_call(&self, walk: &Walk, index: usize) -> Option<Call> {
        let name = self.function(walk.stack.frames[index])?;
        let text = |address| self.memory.text(address);
        let is_text = |address| !text(address).is_empty();
        let is_opening = |path, flags: u64| is_text(path) && flags & 3 != 0;
        Some(match name.as_str() {
            "dlopen" | "dlmopen" => {
                let found = self.arguments(walk, index, |&[_, path, flags, _]| is_opening(path, flags));
                let [namespace, path, flags, _] = found.unwrap_or_default();
                let path = if found.is_some() { text(path) } else { UNKNOWN.into() };
                Call::Dlopen {
                    path,
                    flags: flags as i32,
                    namespace: (name == "dlmopen").then_some(namespace as i64),
                }
            }
            "dlsym" => self.lookup(self.arguments(walk, index, |&[_, symbol]| is_text(symbol)), None),
            "dlvsym" => {
                let found =
                    self.arguments(walk, index, |&[_, symbol, version]| is_text(symbol) && is_text(version));
                let version = found.map_or(UNKNOWN.into(), |[.., version]| text(version));
                self.lookup(found.map(|[handle, symbol, _]| [handle, symbol]), Some(version))
            }
            "dlclose" => Call::Dlclose { handle: Address(self.closing_handle(walk, index).unwrap_or(0)) },
            // Its status is not kept anywhere that could be relied on.
            "exit" => Call::Exit { status: 0, runs_handlers: true },
            _ => return None,
        })
    }

    /// glibc gathers the arguments of each of its `dl` functions on the stack, followed by the return address.
    fn arguments<const N: usize>(
        &self,
        walk: &Walk,
        index: usize,
        fit: impl Fn(&[u64; N]) -> bool,
    ) -> Option<[u64; N]> {
        let caller = walk.registers.get(index + 1)?;
        let frame = (walk.registers[index].sp()?..caller.sp()?).step_by(8).take(MAX_FRAME_WORDS);
        let words: Vec<_> = frame.map_while(|address| self.memory.word(address)).collect();
        let mut before_return_address = (0..words.len()).filter(|&end| Some(words[end]) == caller.pc());
        before_return_address.find_map(|end| {
            let arguments =
                std::array::from_fn(|position| (end + position).checked_sub(N).map_or(0, |at| words[at]));
            fit(&arguments).then_some(arguments)
        })
    }

    fn lookup(&self, arguments: Option<[u64; 2]>, version: Option<Text>) -> Call {
        let Some([handle, symbol]) = arguments else {
            return Call::Dlsym { handle: Address(0), symbol: UNKNOWN.into(), version };
        };
        Call::Dlsym { handle: Address(handle), symbol: self.memory.text(symbol), version }
    }

    /// The first `link_map` that glibc took into a register under `dlclose`.
    fn closing_handle(&self, walk: &Walk, index: usize) -> Option<u64> {
        let inner = (0..index).rev().take_while(|&inner| self.is_in_glibc(walk.stack.frames[inner]));
        let mut taken = inner.flat_map(|inner| {
            let [own, callers] = [inner, inner + 1].map(|index| walk.registers[index].known());
            own.zip(callers).filter(|(own, callers)| own != callers).filter_map(|(own, _)| own)
        });
        taken.find(|&value| is_link_map(self.memory, value))
    }

    /// A constructor or destructor. The loader also calls `malloc` and the resolvers of indirect functions.
    fn hook(&self, walk: &Walk, index: usize, outer: &[OpenCall]) -> Option<Call> {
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

    fn owner_of_hook(&self, function: Location, tags: HookTags) -> Option<LibraryId> {
        let address = self.tables.address_of(function).0;
        let library = self.map.loaded_at(address)?;
        let (single, array) = hook_addresses(library, tags)?;
        let listed = array.step_by(8).take(MAX_HOOKS).map_while(|slot| self.memory.word(slot));
        let has_tables =
            FrameTables::of(library.file.as_ref()?).and_then(|tables| tables.function_at(function.offset));
        let reach = if has_tables.is_some() { 1 } else { STOCK_HOOK_BYTES };
        single.into_iter().chain(listed).any(|hook| address.wrapping_sub(hook) < reach).then_some(library.id)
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
    fn exit_handler(&self, walk: &Walk, index: usize, outer: &[OpenCall]) -> Option<Call> {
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

    /// Unlike a probe, a stack shows any call of MPI, and not only those that start and end it.
    fn runtime_call(&self, frame: Frame, outer: &[OpenCall]) -> Option<Call> {
        let name = self.function(frame)?;
        let is_mpi = |name: &str| {
            let rest = runtimes::public_name(name).strip_prefix("MPI_");
            rest.is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_uppercase()))
        };
        let is_in_mpi = || outer.iter().any(|open| is_mpi(&open.call.name()));
        (runtimes::function_named(&name).is_some() || (is_mpi(&name) && !is_in_mpi())).then_some(
            Call::Runtime {
                function: name.as_str().into(),
                library: frame.location.library?,
                arguments: [0; 2],
            },
        )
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
