//! What the recorder left in the core of a traced process.
//!
//! A lane starts again from its beginning whenever it has been read, so it holds the newest records and,
//! after those, the ends of older runs.

use std::ops::Range;

use ldtrace_model::Pid;
use ldtrace_probes::layout::{LANE_BYTES, LANES, Lane, PAGE, RecordHeader, RingHeader};
use ldtrace_probes::probe::Probe;

use super::RecorderImage;
use super::ring::{Batch, Writer, header_of};
use crate::memory::Memory;
use crate::procfs::Mapping;

const RING_NAME: &str = "/memfd:ldtrace";

pub struct Leftover {
    pub recorder: u64,
    /// The last records with none missing between them, of every process that shared the ring.
    pub batch: Batch,
}

/// Only the build of ldtrace that traced the process knows the layout of its ring.
pub fn leftover(memory: &dyn Memory, mappings: &[Mapping], pid: Pid, only_unread: bool) -> Option<Leftover> {
    let ring = mappings.iter().find(|mapping| mapping.name.as_os_str() == RING_NAME)?.range.start;
    let mut generated = mappings.iter().filter(|it| it.is_executable() && it.name.as_os_str().is_empty());
    let recorder =
        generated.find(|mapping| RecorderImage::get().is_at(memory, mapping.range.start))?.range.start;
    let next_sequence = memory.word(ring.wrapping_add(std::mem::offset_of!(RingHeader, sequence) as u64))?;

    let mut batch = Batch { bytes: vec![0; LANES * LANE_BYTES], ..Batch::default() };
    memory.read(ring.wrapping_add(PAGE as u64), &mut batch.bytes);
    for lane in 0..LANES {
        let place = std::mem::offset_of!(RingHeader, lanes) + lane * size_of::<Lane>();
        let counter = |field: usize| memory.word(ring.wrapping_add((place + field) as u64));
        let [base, read, written] = [
            std::mem::offset_of!(Lane, base),
            std::mem::offset_of!(Lane, read),
            std::mem::offset_of!(Lane, written),
        ]
        .map(counter);
        let offset = |counter: Option<u64>| Some((counter?.wrapping_sub(base?) as usize).min(LANE_BYTES));
        let wanted = if only_unread { offset(read)?..offset(written)? } else { 0..LANE_BYTES };
        let start = lane * LANE_BYTES;
        let found = records(&batch.bytes, start + wanted.start..start + wanted.end, next_sequence);
        batch.entries.extend(
            found
                .into_iter()
                .map(|(header, range)| (header.sequence, Writer { pid, tid: header.tid }, range)),
        );
    }
    batch.entries.sort_by_key(|&(sequence, ..)| sequence);
    let unbroken = batch.entries.chunk_by(|one, next| one.0 + 1 == next.0).next_back().map_or(0, <[_]>::len);
    batch.entries.drain(..batch.entries.len() - unbroken);
    batch.dropped = batch.entries.first().map_or(0, |&(sequence, ..)| sequence);
    Some(Leftover { recorder, batch })
}

fn records(bytes: &[u8], range: Range<usize>, next_sequence: u64) -> Vec<(RecordHeader, Range<usize>)> {
    let record_at = |start: usize| {
        let header = header_of(bytes.get(start..range.end)?)?;
        let is_plausible = header.sequence < next_sequence && header.tid != 0 && header.time_ns != 0;
        let end = start + header.record_bytes();
        (is_plausible && end <= range.end && Probe::from_word(header.probe).is_some())
            .then_some((header, start..end))
    };
    let following = |(earlier, range): &(RecordHeader, Range<usize>)| {
        record_at(range.end).filter(|(later, _)| later.sequence > earlier.sequence)
    };
    let (mut found, mut position) = (Vec::new(), range.start);
    while position < range.end {
        let run: Vec<_> = std::iter::successors(record_at(position), following).collect();
        // A copied stack may hold a header that the recorder once built there, but no record after that.
        match run.last().filter(|_| run.len() > 1 || position == range.start) {
            Some((_, last)) => {
                position = last.end;
                found.extend(run);
            }
            None => position += 8,
        }
    }
    found
}
