//! Which of the calls that a trace records a thread was in, judged by its stack.

use ldtrace_model::event::Call;
use ldtrace_model::tables::Frame;
use ldtrace_model::{Address, Text};
use ldtrace_probes::runtimes;

use super::closed::is_link_map;
use super::threads::{Remains, Walk};

/// More than the frame of `dlopen` or `dlsym` has.
const MAX_FRAME_WORDS: usize = 64;
/// For an argument that is no longer on the stack.
const UNKNOWN: &str = "?";

pub struct OpenCall {
    pub call: Call,
    /// The index of the called function's frame.
    pub frame: usize,
}

impl Remains<'_> {
    /// Outermost first.
    pub fn open_calls(&self, walk: &Walk) -> Vec<OpenCall> {
        let mut calls: Vec<OpenCall> = Vec::new();
        for (index, &frame) in walk.stack.frames.iter().enumerate().rev() {
            if self.is_in_glibc(frame) {
                calls.extend(
                    self.hook_that_jumped_to_libc(walk, index, &calls)
                        .map(|call| OpenCall { call, frame: index }),
                );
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
