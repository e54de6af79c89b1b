//! A process's memory: live, or a copy of part of it.

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use bytemuck::Pod;
use ldtrace_model::{Text, Tid};
use ldtrace_probes::layout::PAGE;

use crate::procfs;

/// A process's libraries lie this close together, and randomization puts another's further away.
pub const PROCESS_REACH: u64 = 1 << 32;

pub fn page_start(address: u64) -> u64 {
    address - address % PAGE as u64
}

pub trait Memory {
    /// Fills as much of the buffer as can be read, and says how much that is.
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize;

    fn word(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        (self.read(address, &mut bytes) == bytes.len()).then(|| u64::from_le_bytes(bytes))
    }

    /// A C string, cut at a page's length.
    fn text(&self, address: u64) -> Text {
        let mut bytes = [0; PAGE];
        let length = self.read(address, &mut bytes);
        bytes[..memchr::memchr(0, &bytes[..length]).unwrap_or(length)].into()
    }
}

pub fn read_value<T: Pod>(memory: &(impl Memory + ?Sized), address: u64) -> Option<T> {
    let mut value = T::zeroed();
    (memory.read(address, bytemuck::bytes_of_mut(&mut value)) == size_of::<T>()).then_some(value)
}

pub struct MemoryCopy<'a> {
    pub start: u64,
    pub bytes: &'a [u8],
}

impl Memory for MemoryCopy<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let available = self.bytes.get(address.wrapping_sub(self.start) as usize..).unwrap_or_default();
        let length = available.len().min(buffer.len());
        buffer[..length].copy_from_slice(&available[..length]);
        length
    }

    fn word(&self, address: u64) -> Option<u64> {
        self.bytes
            .get(address.wrapping_sub(self.start) as usize..)?
            .first_chunk()
            .copied()
            .map(u64::from_le_bytes)
    }
}

/// Opened when the process starts, because it cannot be opened once the process is not dumpable.
pub struct LiveMemory(File);

impl LiveMemory {
    pub fn open(tid: Tid) -> io::Result<Self> {
        File::options().read(true).write(true).open(procfs::path(tid, "mem")).map(Self)
    }

    /// Works on read-only code too, of which the process gets a private copy.
    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all_at(bytes, address)
    }
}

impl Memory for LiveMemory {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        self.0.read_at(buffer, address).unwrap_or(0)
    }
}

/// Reads a page ahead, which suits a walk up the stack of a stopped thread.
pub struct ReadAhead<'a> {
    memory: &'a dyn Memory,
    window: RefCell<(u64, Vec<u8>)>,
}

impl<'a> ReadAhead<'a> {
    pub fn new(memory: &'a dyn Memory) -> Self {
        Self { memory, window: RefCell::default() }
    }
}

impl Memory for ReadAhead<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let (start, bytes) = &mut *self.window.borrow_mut();
        if (MemoryCopy { start: *start, bytes }).read(address, buffer) == buffer.len() {
            return buffer.len();
        }
        *start = page_start(address);
        bytes.resize(2 * PAGE + buffer.len(), 0);
        let length = self.memory.read(*start, bytes);
        bytes.truncate(length);
        MemoryCopy { start: *start, bytes }.read(address, buffer)
    }
}
