//! Memory that someone else can change: library files, and a job's ring.

use std::fs::File;
use std::io;

use ldtrace_probes::layout::{LANE_BYTES, LANES, PAGE, RING_BYTES, RingHeader};
use memmap2::{Mmap, MmapRaw};

pub fn map_file(file: &File) -> io::Result<Mmap> {
    // SAFETY: the bytes are only parsed, with bounds checks, so a rewritten file gives wrong names at worst.
    // If the file shrinks, `signals::survive_truncated_files` turns the missing pages into zeroes.
    unsafe { Mmap::map(file) }
}

/// The kernel's own library, which is the same in every 64-bit process.
pub fn vdso() -> Option<&'static [u8]> {
    // SAFETY: the kernel maps a whole ELF file there for good, and its section headers end it.
    unsafe {
        let header = (libc::getauxval(libc::AT_SYSINFO_EHDR) as *const libc::Elf64_Ehdr).as_ref()?;
        let length = header.e_shoff as usize + usize::from(header.e_shnum) * usize::from(header.e_shentsize);
        Some(std::slice::from_raw_parts(std::ptr::from_ref(header).cast(), length))
    }
}

/// The job can write anything here at any time, so bytes are copied out before they are looked at.
pub struct RingMapping(MmapRaw);

impl RingMapping {
    pub fn new(memory_file: &File) -> io::Result<Self> {
        memory_file.set_len(RING_BYTES as u64)?;
        MmapRaw::map_raw(memory_file).map(Self)
    }

    pub fn header(&self) -> &RingHeader {
        // SAFETY: the mapping is page-aligned and longer than the header, which is nothing but atomics.
        unsafe { &*self.0.as_ptr().cast() }
    }

    /// Appends nothing if the range is not inside a lane.
    pub fn copy_lane(&self, lane: usize, offset: usize, length: usize, into: &mut Vec<u8>) {
        if lane >= LANES || offset.saturating_add(length) > LANE_BYTES {
            return;
        }
        into.reserve(length);
        // SAFETY: the source was checked to be inside the mapping, and the room was just reserved.
        unsafe {
            let source = self.0.as_ptr().add(PAGE + lane * LANE_BYTES + offset);
            source.copy_to_nonoverlapping(into.as_mut_ptr().add(into.len()), length);
            into.set_len(into.len() + length);
        }
    }
}
