//! The same programs on each libc.

mod inferred_frames;
mod musl;
mod samples;
mod unknown_loaders;

use std::sync::Mutex;

use crate::support::{ROOT, Scratch, cache};

pub const MUSL_GCC: &str = "musl-gcc";

/// A release of glibc from conda-forge.
pub fn sysroot(version: &str) -> String {
    static INSTALLING: Mutex<()> = Mutex::new(());
    let _turn = INSTALLING.lock();
    Scratch::new()
        .sh(&format!("'{ROOT}/scripts/fetch-glibc' {version} '{}'", cache().display()))
        .trim()
        .into()
}
