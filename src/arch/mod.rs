//! Everything that depends on the instruction set. Another architecture is another module with these names.

#[cfg(target_arch = "x86_64")]
mod x86_64;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("ldtrace runs on x86-64 Linux");
