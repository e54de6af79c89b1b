//! The reading side of the ring. The job can scribble on it, so nothing in it is trusted.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use ldtrace_model::{Pid, Tid};
use ldtrace_probes::layout::{Config, LANES, PRESERVED_REGISTERS, RecordHeader};
use ldtrace_probes::probe::Probe;
use rustc_hash::FxHashMap;

use super::RecorderImage;
use crate::arch::Registers;
use crate::memory::{LiveMemory, MemoryCopy};
use crate::sys::mapping::RingMapping;

#[cfg(test)]
mod tests;

/// More than a job can drop between two readings.
const MAX_DROPPED: u64 = 1 << 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Writer {
    pub pid: Pid,
    pub tid: Tid,
}

pub struct Ring {
    mapping: RingMapping,
    /// By the id that each thread sees itself as having, which differs in a pid namespace.
    writers: FxHashMap<Tid, Writer>,
    /// How far each lane has been read. The ring has a copy, for the writers.
    read: [u64; LANES],
}

/// Records in the order in which they were written.
#[derive(Default)]
pub struct Batch {
    pub(super) bytes: Vec<u8>,
    pub(super) entries: Vec<(u64, Writer, Range<usize>)>,
    pub dropped: u64,
    /// The ring held something that the recorder cannot have written.
    pub is_damaged: bool,
}

pub struct Record<'a> {
    pub writer: Writer,
    pub probe: Probe,
    pub header: RecordHeader,
    pub texts: [&'a [u8]; 2],
    stack: &'a [u8],
}

impl Ring {
    pub fn new(memory_file: &File) -> io::Result<Self> {
        Ok(Self { mapping: RingMapping::new(memory_file)?, writers: FxHashMap::default(), read: [0; LANES] })
    }

    /// Makes one address space write to it no more, though others may.
    pub fn disconnect(recorder: u64, memory: &LiveMemory) {
        let pointer = recorder + RecorderImage::get().config + std::mem::offset_of!(Config, ring) as u64;
        _ = memory.write(pointer, &0u64.to_ne_bytes());
    }

    pub fn add_writer(&mut self, own_tid: Tid, writer: Writer) {
        self.writers.insert(own_tid, writer);
    }

    /// A thread that has ended gives up the lane that it may have been killed in.
    pub fn remove_writer(&mut self, own_tid: Tid, has_ended: bool) {
        self.writers.remove(&own_tid);
        for lane in self.mapping.header().lanes.iter().filter(|_| has_ended) {
            _ = lane.owner.compare_exchange(own_tid, 0, Relaxed, Relaxed);
        }
    }

    /// Takes the records that were numbered before this call. Taking a later one could put it ahead of an
    /// earlier one of the same thread, in a lane that was already passed.
    pub fn drain(&mut self) -> Batch {
        let ring = self.mapping.header();
        let horizon = ring.sequence.load(SeqCst);
        let mut batch = Batch { dropped: ring.dropped.swap(0, Relaxed), ..Batch::default() };
        batch.is_damaged = self.reopen() || batch.dropped > MAX_DROPPED;
        for (index, (lane, read)) in ring.lanes.iter().zip(&mut self.read).enumerate() {
            let written = lane.written.load(Acquire);
            let is_intact = lane.read.load(Relaxed) == *read;
            if is_intact && written == *read {
                continue;
            }
            let start = batch.bytes.len();
            let (offset, length) = (read.wrapping_sub(lane.base.load(Relaxed)), written.wrapping_sub(*read));
            self.mapping.copy_lane(index, offset as usize, length as usize, &mut batch.bytes);
            let taken = batch.index_from(start, horizon..ring.sequence.load(SeqCst), &self.writers);
            batch.is_damaged |= !is_intact || taken.is_none();
            *read = taken.map_or(written, |taken| read.wrapping_add(taken as u64));
            lane.read.store(*read, Release);
        }
        if batch.is_damaged {
            batch.dropped = 0;
        }
        batch.entries.sort_by_key(|&(sequence, ..)| sequence);
        batch
    }

    /// Undoes what would keep every writer out for good. Returns whether there was any of that.
    fn reopen(&self) -> bool {
        let ring = self.mapping.header();
        let is_jammed = ring.lanes.iter().all(|lane| lane.owner.load(Relaxed) != 0);
        let mut was_shut = ring.closed.load(Relaxed) != 0 && ring.closed.swap(0, Relaxed) != 0;
        for lane in ring.lanes.iter().filter(|_| is_jammed) {
            let is_stranger = |owner| owner != 0 && !self.writers.contains_key(&owner);
            was_shut |= lane.owner.fetch_update(Relaxed, Relaxed, |it| is_stranger(it).then_some(0)).is_ok();
        }
        was_shut
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        self.mapping.header().closed.store(1, Relaxed);
    }
}

pub(super) fn header_of(bytes: &[u8]) -> Option<RecordHeader> {
    bytes.get(..size_of::<RecordHeader>()).map(bytemuck::pod_read_unaligned)
}

impl Batch {
    /// Returns how many bytes it took, or `None` if they are not records.
    fn index_from(
        &mut self,
        start: usize,
        too_new: Range<u64>,
        writers: &FxHashMap<Tid, Writer>,
    ) -> Option<usize> {
        let mut position = start;
        loop {
            let header = header_of(&self.bytes[position..])
                .filter(|header| header.sequence < too_new.end && Probe::from_word(header.probe).is_some())?;
            if too_new.contains(&header.sequence) {
                return Some(position - start);
            }
            let end = Some(position + header.record_bytes()).filter(|&end| end <= self.bytes.len())?;
            // A process that was released still writes here until it notices.
            self.entries
                .extend(writers.get(&header.tid).map(|&writer| (header.sequence, writer, position..end)));
            position = end;
            if end == self.bytes.len() {
                return Some(end - start);
            }
        }
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.dropped == 0 && !self.is_damaged
    }

    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        self.entries.iter().filter_map(|(_, writer, range)| {
            let bytes = &self.bytes[range.clone()];
            let header = header_of(bytes)?;
            let (first, rest) = bytes[size_of::<RecordHeader>()..].split_at(header.text_bytes[0].into());
            Some(Record {
                writer: *writer,
                probe: Probe::from_word(header.probe)?,
                texts: [first, &rest[..header.text_bytes[1].into()]],
                stack: &bytes[header.stack_offset()..][..header.stack_bytes as usize],
                header,
            })
        })
    }
}

impl<'a> Record<'a> {
    pub fn stack(&self) -> Option<(Registers, MemoryCopy<'a>)> {
        let (saved, bytes) = self.stack.split_at_checked(8 * PRESERVED_REGISTERS.len())?;
        let mut registers = Registers::at(self.header.pc, self.header.sp);
        for (&number, &value) in PRESERVED_REGISTERS.iter().zip(saved.as_chunks().0) {
            registers.set(number, Some(u64::from_le_bytes(value)));
        }
        Some((registers, MemoryCopy { start: self.header.sp, bytes }))
    }
}
