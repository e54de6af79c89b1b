//! The crate root of the recorder as it runs inside a job, with no libc under it.

#![no_std]
#![no_main]
#![allow(dead_code, unused_imports, reason = "the shared modules also hold what only the supervisor uses")]

mod layout;
mod probe;
mod python;
mod recorder;

/// The recorder has no way to panic. If an edit adds one, this symbol stays undefined and the link fails.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn the_recorder_must_not_panic() -> !;
    }
    the_recorder_must_not_panic()
}

#[unsafe(no_mangle)]
extern "C" fn rust_eh_personality() {}
