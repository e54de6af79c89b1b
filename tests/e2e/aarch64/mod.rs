//! ldtrace on aarch64, under an emulator.

mod faults;
mod guest;
mod samples;
mod tracing;
