mod code;
mod fault;
mod flow;
mod frames;
mod registers;
mod stubs;
mod thread;
mod windows;

pub use code::{CodeSource, Disassembly, Exit, IndirectCall, find_system_calls};
pub(super) use fault::decode_instruction;
pub use flow::{Fate, Flow, Origin, Place, first_variable_read};
pub use registers::{MACHINE, REGISTER_NAMES};
pub use stubs::{JUMP_REACH, Patch, Stubs, mark_thunks};
pub use thread::ThreadRegisters;
pub use windows::Windows;

pub const NAME: &str = "x86-64";
pub const CALL_PUSH_BYTES: u64 = 8;
pub const VDSO_CLOCK_GETTIME: &str = "__vdso_clock_gettime";
