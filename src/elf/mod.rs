//! ELF files, as the loader and the unwinder see them.

mod exports;
mod file;
mod frames;
mod store;

pub use exports::Exports;
pub use file::{ElfFile, Segment};
pub use frames::{FrameRule, FrameTables, Reader};
pub use store::{FileStore, stamp_of};
