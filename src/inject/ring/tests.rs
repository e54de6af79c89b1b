//! The reader, against a writer that keeps to the protocol and a job that does not.

use std::mem::offset_of;
use std::os::unix::fs::FileExt;

use bytemuck::Zeroable;
use ldtrace_probes::layout::{LANE_BYTES, PAGE, RingHeader};
use ldtrace_probes::probe::ProbeKind;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const TID: Tid = 7;

struct Job {
    file: File,
    ring: Ring,
}

/// Its lane, its text and the size of its stack.
type Entry = (usize, Vec<u8>, u32);

impl Job {
    fn new() -> Self {
        let file = tempfile::tempfile().unwrap();
        let mut ring = Ring::new(&file).unwrap();
        ring.add_writer(TID, Writer { pid: TID, tid: TID });
        Self { file, ring }
    }

    /// Does nothing if the lane has no room.
    fn write(&self, (index, text, stack_bytes): &Entry) {
        let ring = self.ring.mapping.header();
        let lane = &ring.lanes[*index];
        let written = lane.written.load(Relaxed);
        if lane.read.load(Relaxed) == written {
            lane.base.store(written, Relaxed);
        }
        let header = RecordHeader {
            probe: Probe::from(ProbeKind::Dlsym).to_word(),
            tid: TID,
            text_bytes: [text.len() as u16, 0],
            stack_bytes: *stack_bytes,
            sequence: ring.sequence.fetch_add(1, Relaxed),
            ..RecordHeader::zeroed()
        };
        let offset = written.wrapping_sub(lane.base.load(Relaxed)) as usize;
        if offset.saturating_add(header.record_bytes()) <= LANE_BYTES {
            self.put(PAGE + index * LANE_BYTES + offset, &[bytemuck::bytes_of(&header), text].concat());
            lane.written.store(written.wrapping_add(header.record_bytes() as u64), Relaxed);
        }
    }

    fn put(&self, offset: usize, bytes: &[u8]) {
        self.file.write_all_at(bytes, offset as u64).unwrap();
    }

    fn round_trips(&mut self, entries: &[Entry]) -> bool {
        entries.iter().for_each(|entry| self.write(entry));
        let batch = self.ring.drain();
        let texts = batch.records().map(|record| record.texts[0]);
        texts.eq(entries.iter().map(|(_, text, _)| &text[..])) && !batch.is_damaged && batch.dropped == 0
    }
}

fn entries() -> impl Strategy<Value = Vec<Entry>> {
    vec((0..LANES, vec(any::<u8>(), 0..40), 0..300u32), 0..40)
}

/// Where it matters: in the header, and in the lanes' first records.
fn scribbles() -> impl Strategy<Value = Vec<(usize, Vec<u8>)>> {
    let in_lane = (0..LANES, 0..600usize).prop_map(|(lane, offset)| PAGE + lane * LANE_BYTES + offset);
    let bytes = prop_oneof![vec(any::<u8>(), 1..9), vec(Just(0), 1..2000), vec(Just(0xff), 1..2000)];
    vec((prop_oneof![0..size_of::<RingHeader>(), in_lane], bytes), 1..20)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn records_come_out_whole_and_in_order(rounds in vec(entries(), 1..4)) {
        let mut job = Job::new();
        for entries in rounds {
            prop_assert!(job.round_trips(&entries));
        }
    }

    #[test]
    fn one_reading_mends_any_scribbling(before in entries(), scribbles in scribbles(), after in entries()) {
        let mut job = Job::new();
        before.iter().for_each(|entry| job.write(entry));
        scribbles.iter().for_each(|(offset, bytes)| job.put(*offset, bytes));
        // A counter that is about to wrap is beyond mending, and costs one more batch.
        job.ring.mapping.header().sequence.fetch_and(u64::MAX >> 1, Relaxed);
        let batch = job.ring.drain();
        for record in batch.records() {
            prop_assert!(record.stack().is_none_or(|(_, copy)| copy.bytes.len() < LANE_BYTES));
        }
        prop_assert!(batch.dropped <= MAX_DROPPED);
        let ring = job.ring.mapping.header();
        prop_assert!(ring.closed.load(Relaxed) == 0 && ring.lanes.iter().any(|it| it.owner.load(Relaxed) == 0));
        prop_assert!(job.round_trips(&after));
    }
}

#[test]
fn a_ring_that_was_wiped_or_shut_is_called_damaged() {
    for (offset, bytes) in [(0, &[0; PAGE][..]), (offset_of!(RingHeader, closed), &[1])] {
        let mut job = Job::new();
        assert!(job.round_trips(&[(0, b"puts".into(), 0)]));
        job.put(offset, bytes);
        assert!(job.ring.drain().is_damaged);
    }
}
