//! Says which thread a record is from.
//!
//! Searches, loads, constructors and exit handlers come by the thousand, and asking the kernel is most of what
//! each costs. In an unbroken run of such records, those from one page of stack are from one thread: a fork or
//! a new thread makes a record of another kind first.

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
    use ProbeKind::{ExitHandlerCall, ExitHandlerReturn, Load, Mark, Opened, RegisterExitHandler, Unload};
    let kinds = [Opened, Load, Unload, Mark, RegisterExitHandler, ExitHandlerCall, ExitHandlerReturn];
    let comes_in_runs = kinds.into_iter().any(|kind| record.probe as u8 == kind as u8);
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
