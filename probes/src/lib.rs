//! What ldtrace watches, and the recorder that watches it from inside the job.
//!
//! The build script compiles [`layout`], [`probe`], [`python`] and [`recorder`] a second time, freestanding, into
//! [`RECORDER_ELF`]. Those modules may use nothing but `core` and each other.

#![no_std]

pub mod interfaces;
pub mod launchers;
pub mod layout;
pub mod probe;
pub mod python;
pub mod recorder;
pub mod runtimes;

/// The recorder as a position-independent ELF file that imports nothing.
pub static RECORDER_ELF: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/recorder.elf"));
