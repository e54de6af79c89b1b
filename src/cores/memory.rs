//! The memory of the dead process: the core, with code and constants filled in from the files.

use super::dump::{Dump, read_in_pieces};

use crate::collect::AddressMap;
use crate::memory::{Memory, MemoryCopy, page_start};

pub struct CoreMemory<'a> {
    pub dump: &'a Dump,
    pub map: &'a AddressMap,
}

impl CoreMemory<'_> {
    fn read_file(&self, address: u64, buffer: &mut [u8]) -> Option<usize> {
        let library = self.map.loaded_at(address)?;
        let (file, offset) = (library.file.as_ref()?, address.wrapping_sub(library.bias));
        // Whole pages are mapped, even if a segment starts in the middle of one.
        let segment = file.segments.iter().rfind(|segment| page_start(segment.addresses.start) <= offset)?;
        let start = library.bias.wrapping_add(segment.addresses.start).wrapping_sub(segment.file_offset);
        let bytes = file.bytes().get(..segment.file_offset.saturating_add(segment.file_bytes) as usize)?;
        // Data that was cut off with the end of the core had changed from what the file has.
        let is_unchanged = segment.is_executable || !self.dump.was_dumped(address);
        is_unchanged.then(|| MemoryCopy { start, bytes }.read(address, buffer))
    }
}

impl Memory for CoreMemory<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        read_in_pieces(address, buffer, |address, buffer| match self.dump.read(address, buffer) {
            0 => self.read_file(address, buffer).unwrap_or(0),
            length => length,
        })
    }
}
