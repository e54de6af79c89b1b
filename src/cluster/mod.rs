//! Jobs that span hosts. Each rank runs under an ldtrace of its own, which writes one file of a shared folder.

pub mod advice;
pub mod folder;
pub mod launcher;
pub mod lookup;
pub mod merge;
pub mod placement;
pub mod preload;
pub mod step;
pub mod wrap;
