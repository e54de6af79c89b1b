//! How the recorder is entered, and how it calls the kernel. Each machine has a folder that defines the same names.

#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
mod host;

pub use host::*;

unsafe extern "C" {
    /// Sends the signal and returns the supervisor's reply, or zero.
    pub(super) safe fn ldtrace_ring_bell(
        pid: usize,
        tid: usize,
        signal: usize,
        request: u64,
        argument: u64,
    ) -> u64;
}
