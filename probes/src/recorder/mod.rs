//! The code that runs inside the job.
//!
//! It runs on the job's threads in the middle of the loader, so it allocates nothing, takes no lock that
//! it would wait for, leaves `errno` alone and cannot panic. A pointer that the program supplied is
//! checked before it is read: a bad one must fault where it would have faulted untraced.

#![allow(unsafe_code)]

pub mod arch;
mod capture;
mod doorbell;
mod exec;
mod glibc;
mod kernel;
mod link_map;
mod marks;
mod musl;
mod objects;
mod output;
mod peek;
mod quarantine;
mod ring;
mod script;
mod stack;
mod stamps;
mod writer;

pub use exec::WHOLE_ARGUMENT;
pub use marks::marked_tags;

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;

use crate::layout::Config;

/// A static that starts as zeroes, which is all that the recorder's image can hold.
#[repr(transparent)]
struct Zeroed<T>(UnsafeCell<MaybeUninit<T>>);

// SAFETY: it only hands out a raw pointer; each user says why its access is exclusive.
unsafe impl<T> Sync for Zeroed<T> {}

impl<T> Zeroed<T> {
    const fn new() -> Self {
        Self(UnsafeCell::new(MaybeUninit::zeroed()))
    }

    const fn get(&self) -> *mut T {
        self.0.get().cast()
    }
}

#[unsafe(export_name = "ldtrace_config")]
static CONFIG: Zeroed<Config> = Zeroed::new();

fn config() -> &'static Config {
    // SAFETY: zeroes are a valid `Config`, and it changes only while the thread is stopped, or in `switch_off`.
    unsafe { &*CONFIG.get() }
}

fn switch_off() {
    // SAFETY: one aligned word; a thread that still sees the old value writes to a ring that stays mapped.
    unsafe { (&raw mut (*CONFIG.get()).ring).write_volatile(0) }
}

fn ask_the_kernel_for_the_time() {
    // SAFETY: one aligned word; a thread that still sees the old value may still use it.
    unsafe { (&raw mut (*CONFIG.get()).clock_gettime).write_volatile(0) }
}
