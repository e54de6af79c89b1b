//! ELF files, as the loader and the unwinder see them.

mod code;
mod exports;
mod file;
mod frames;
mod headers;
mod linkage;
mod mapped;
mod rebuilt;
mod store;

pub use code::FileCode;
pub use exports::Exports;
pub use file::{ElfFile, Segment};
pub use frames::{FrameRule, FrameTables, Reader};
pub use headers::Headers;
pub use linkage::{Definition, Linkage, Reference, Wanted};
pub use mapped::{is_same_inode, without_deletion_mark};
pub use store::{FileStore, own_stamp, stamp_of};
