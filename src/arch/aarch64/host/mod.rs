//! Tracing on aarch64.

mod encoding;
mod interruption;
mod stubs;
mod thread;
mod windows;

pub(super) use encoding::Field;
pub use stubs::mark_thunk;
pub use thread::ThreadRegisters;
pub use windows::Windows;

pub use super::aarch64::MACHINE;

/// How far apart a probe and its stub may be, with a margin for the stubs' own length.
pub const JUMP_REACH: u64 = (128 << 20) - (1 << 20);
pub const VDSO_CLOCK_GETTIME: &str = "__kernel_clock_gettime";
/// The system calls that open a file, with the argument that holds the path.
pub const OPEN_CALLS: &[(i64, u16)] = &[(libc::SYS_openat, 1)];
