//! Says which thread a record is from.
//!
//! C++ libraries register and run exit handlers by the thousand, and asking the kernel is most of what each
//! costs. In an unbroken run of such records, those from one page of stack are from one thread: a fork or a
//! new thread makes a record of another kind first.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::kernel;
use crate::layout::{PAGE, RecordHeader};
use crate::probe::ProbeKind;

/// The kernel's own limit.
const TID_BITS: u32 = 22;

/// The page, and below it the thread; zero after a record of another kind.
static LAST: AtomicU64 = AtomicU64::new(0);

pub fn tid_for(record: &RecordHeader) -> u32 {
    let is_of = |kind: ProbeKind| record.probe as u8 == kind as u8;
    let comes_in_runs = is_of(ProbeKind::RegisterExitHandler)
        || is_of(ProbeKind::ExitHandlerCall)
        || is_of(ProbeKind::ExitHandlerReturn);
    let (last, page) = (LAST.load(Relaxed), record.sp / PAGE as u64);
    if comes_in_runs && last >> TID_BITS == page {
        return (last % (1 << TID_BITS)) as u32;
    }
    let tid = kernel::tid();
    let next = if comes_in_runs { page << TID_BITS | u64::from(tid) } else { 0 };
    if next != last {
        LAST.store(next, Relaxed);
    }
    tid
}
