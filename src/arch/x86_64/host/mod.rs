//! Tracing on x86-64.

mod listing;
mod stubs;
mod thread;
mod windows;

pub(super) use stubs::Field;
pub use stubs::mark_thunk;
pub use thread::ThreadRegisters;
pub use windows::Windows;

pub use super::x86_64::MACHINE;

/// How far apart a probe and its stub may be, with a margin for the stubs' own length.
pub const JUMP_REACH: u64 = (1 << 31) - (1 << 20);
pub const VDSO_CLOCK_GETTIME: &str = "__vdso_clock_gettime";
/// The system calls that open a file, with the argument that holds the path.
pub const OPEN_CALLS: &[(i64, u16)] = &[(libc::SYS_open, 0), (libc::SYS_openat, 1)];
