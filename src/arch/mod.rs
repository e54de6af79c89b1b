//! Everything that depends on the instruction set.
//!
//! Stacks and cores of every [`Machine`] are read on any host. Tracing needs the host's own module.

mod aarch64;
mod fault;
mod machine;
mod ppc64le;
mod registers;
mod x86_64;

pub use fault::{FaultingInstruction, SignalFrame, decode_fault};
pub use machine::Machine;
pub use registers::{PC, Registers, SP};
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("ldtrace runs on x86-64 Linux");
