//! Everything that depends on the instruction set.
//!
//! The files here hold the logic that machines share. Each machine's folder fills in a [`Machine`], by which
//! its stacks, cores and code are read on any host. The `host` folder in it is what tracing needs on that
//! machine: a thread's registers, and the encoding of patches and stubs.

mod aarch64;
mod ppc64le;
mod x86_64;

const MACHINES: [&Machine; 3] = [&x86_64::MACHINE, &aarch64::MACHINE, &ppc64le::MACHINE];

#[cfg_attr(target_arch = "aarch64", path = "aarch64/host/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/host/mod.rs")]
mod host;

mod disassembly;
mod fault;
mod flow;
mod instructions;
mod machine;
mod registers;
mod stubs;
mod tableless;
mod thread;
mod values;

pub use disassembly::{Disassembly, Exit, IndirectCall, find_system_calls};
pub use fault::{FaultingInstruction, SignalFrame, decode_fault};
pub use flow::{Fate, Flow};
pub use host::{JUMP_REACH, MACHINE, OPEN_CALLS, ThreadRegisters, VDSO_CLOCK_GETTIME, Windows, mark_thunk};
pub use instructions::CodeSource;
pub use machine::Machine;
pub use registers::{PC, Registers, SP};
pub use stubs::{Patch, Stubs};
pub use tableless::{Move, Outline, Step, inferred_rule};
pub use thread::{Bootstrapped, Transfer};
pub use values::{Origin, Place};

pub const NAME: &str = MACHINE.name;
pub const CALL_PUSH_BYTES: u64 = MACHINE.call_push_bytes();
