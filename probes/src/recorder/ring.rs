//! The writing side of the ring.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::stack::StackCopy;
use super::{config, doorbell, kernel, script, writer};
use crate::layout::{LANE_BYTES, Lane, PAGE, RecordHeader, Request, RingHeader, Values};
use crate::probe::{Probe, ProbeKind};
use crate::python::SCRIPT_BYTES;

/// With the pause below, about ten seconds of every lane being held by other threads.
const MAX_ATTEMPTS: u32 = 100_000;
const PAUSE_NS: u64 = 50_000;
/// Before a thread stops to have them emptied. Each costs page faults once, and a stop costs more every time.
const LANES_TRIED: usize = 4;

/// The last record waited in vain, so the next does not wait.
static IS_JAMMED: AtomicBool = AtomicBool::new(false);

/// A record on its way into the ring.
pub struct Record<'call> {
    pub header: RecordHeader,
    pub texts: [&'call [u8]; 2],
    pub stack: Option<StackCopy<'call>>,
}

enum Obstacle {
    LaneFull,
    LanesBusy,
}

impl Record<'_> {
    pub fn new(probe: Probe, pc: u64, sp: u64, values: Values) -> Self {
        let header = RecordHeader {
            probe: probe.to_word(),
            tid: 0,
            text_bytes: [0; 2],
            stack_bytes: 0,
            sequence: 0,
            time_ns: 0,
            pc,
            sp,
            caller: 0,
            values,
        };
        Self { header, texts: [&[]; 2], stack: None }
    }

    /// Waits for room rather than lose the record.
    #[inline(never)]
    pub(super) fn submit(&mut self) {
        let Some(ring) = Ring::open() else { return };
        self.header.tid = writer::tid_for(&self.header);
        self.header.time_ns = kernel::now_ns();
        for _ in 0..if IS_JAMMED.load(Relaxed) { 1 } else { MAX_ATTEMPTS } {
            match ring.append(self) {
                Ok(()) if IS_JAMMED.load(Relaxed) => return IS_JAMMED.store(false, Relaxed),
                Ok(()) => return,
                Err(Obstacle::LanesBusy) => kernel::sleep(PAUSE_NS),
                Err(Obstacle::LaneFull) if doorbell::ring(Request::Drain, 0) => {}
                Err(Obstacle::LaneFull) => return,
            }
        }
        IS_JAMMED.store(true, Relaxed);
        count_dropped();
    }
}

pub(super) fn count_dropped() {
    if let Some(ring) = Ring::open() {
        ring.header().dropped.fetch_add(1, Relaxed);
    }
}

#[derive(Clone, Copy)]
pub struct Ring(*mut u8);

impl Ring {
    /// The process's ring, unless recording is over.
    pub(super) fn open() -> Option<Self> {
        let ring = Self(config().ring as *mut u8);
        (!ring.0.is_null() && ring.header().closed.load(Relaxed) == 0).then_some(ring)
    }

    fn header(&self) -> &RingHeader {
        // SAFETY: the ring stays mapped for the life of the process, and its header is all atomics.
        unsafe { &*self.0.cast() }
    }

    fn append(self, record: &mut Record) -> Result<(), Obstacle> {
        let tid = record.header.tid;
        let take = |lane: &Lane| lane.owner.compare_exchange(0, tid, Acquire, Relaxed).is_ok();
        let mut outcome = Err(Obstacle::LanesBusy);
        for (index, lane) in
            self.header().lanes.iter().enumerate().filter(|(_, lane)| take(lane)).take(LANES_TRIED)
        {
            outcome = self.append_to(index, lane, record);
            lane.owner.store(0, Release);
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    fn append_to(self, index: usize, lane: &Lane, record: &mut Record) -> Result<(), Obstacle> {
        let Record { header, texts, stack } = record;
        header.text_bytes = texts.map(|text| text.len() as u16);
        header.stack_bytes =
            stack.as_ref().map_or(0, |stack| size_of_val(&stack.registers) + stack.memory.len()) as u32;
        let wants_script = stack.as_ref().is_some_and(|stack| stack.wants_script);
        let script_room = if wants_script { size_of::<RecordHeader>() + SCRIPT_BYTES } else { 0 };

        let written = lane.written.load(Relaxed);
        if lane.read.load(Acquire) == written {
            lane.base.store(written, Relaxed);
        }
        let offset = written.wrapping_sub(lane.base.load(Relaxed)) as usize;
        if offset.saturating_add(script_room + header.record_bytes()) > LANE_BYTES {
            return Err(Obstacle::LaneFull);
        }

        // SAFETY: this thread owns the lane, and the script and the record fit in it from `offset`.
        let length = unsafe {
            let place = self.0.add(PAGE + index * LANE_BYTES + offset);
            let script_bytes = if wants_script { self.put_script(place, header) } else { 0 };
            let start = place.add(script_bytes);
            let put = |at: *mut u8, bytes: &[u8]| {
                at.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
                at.add(bytes.len())
            };
            put(put(start.add(size_of::<RecordHeader>()), texts[0]), texts[1]);
            if let Some(StackCopy { registers, memory, .. }) = stack {
                let at = start.add(header.stack_offset());
                at.cast::<[u64; _]>().write_unaligned(*registers);
                put(at.add(size_of_val(registers)), memory);
            }
            script_bytes + self.put_header(start, header)
        };
        lane.written.store(written.wrapping_add(length as u64), Release);
        Ok(())
    }

    /// Encodes Python's frames straight into the lane: a signal stack may have no room for a buffer.
    ///
    /// # Safety
    /// The caller owns a header and [`SCRIPT_BYTES`] at `start`.
    unsafe fn put_script(self, start: *mut u8, next: &RecordHeader) -> usize {
        // SAFETY: see above.
        unsafe {
            let length = script::encode(&mut *start.add(size_of::<RecordHeader>()).cast());
            let probe = Probe::from(ProbeKind::Script).to_word();
            let header = &mut RecordHeader { probe, text_bytes: [length as u16, 0], stack_bytes: 0, ..*next };
            if length == 0 { 0 } else { self.put_header(start, header) }
        }
    }

    /// Numbers a record that is otherwise complete, and returns its length.
    ///
    /// # Safety
    /// The caller owns a header at `start`.
    unsafe fn put_header(self, start: *mut u8, header: &mut RecordHeader) -> usize {
        header.sequence = self.header().sequence.fetch_add(1, SeqCst);
        // SAFETY: see above.
        unsafe { start.cast::<RecordHeader>().write_unaligned(*header) };
        header.record_bytes()
    }
}
