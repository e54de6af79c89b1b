//! The fuzz targets. libFuzzer and the seeded property tests in `tests/e2e/fuzzing/` run the same functions.

#![allow(clippy::unwrap_used, reason = "a target fails by panicking")]

pub mod core;
mod log;
mod plan;
mod python;
mod render;
pub mod ring;
pub mod trace;

use ldtrace::symbols::{Storage, Symbolizer};

/// Panics if ldtrace mishandles the input. Returns whether the input got past the first checks.
pub type Target = fn(&[u8]) -> bool;

pub fn target(name: &str) -> Option<Target> {
    Some(match name {
        "core" => core::read_sparse,
        "log" => log::explain,
        "notes" => core::read,
        "plan" => plan::plan,
        "python" => python::read_frames,
        "ring" => ring::drain,
        "trace" => trace::read,
        _ => return None,
    })
}

/// One serves all inputs, since reading libc's debug information takes longer than a thousand of them.
fn symbolizer() -> &'static Symbolizer<'static> {
    thread_local! {
        static SHARED: &'static Symbolizer<'static> =
            Box::leak(Box::new(Symbolizer::new(Box::leak(Box::<Storage>::default()), &[])));
    }
    SHARED.with(|shared| *shared)
}
