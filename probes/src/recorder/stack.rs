//! Decides how much of the calling thread's stack goes into a record. The supervisor unwinds the copy.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};

use super::arch::{self, Context};
use super::{config, kernel, peek};
use crate::layout::PRESERVED_REGISTERS;

const MAX_BYTES: u64 = 64 << 10;
/// For a stack whose top is unknown, such as a coroutine's.
const FOREIGN_BYTES: u64 = 16 << 10;
const NEAREST_BYTES: u64 = 512;
/// The kernel keeps other mappings at least this far from the main stack.
const MAIN_STACK_REACH: u64 = 1 << 20;
const THREAD_STACK_REACH: u64 = 8 << 20;

const ALLOWANCE: u32 = 2048;
const ALLOWANCE_PERIOD_NS: u64 = 100_000_000;
static SPENT: AtomicU32 = AtomicU32::new(0);
static RENEWED_NS: AtomicU64 = AtomicU64::new(0);

pub struct StackCopy<'call> {
    pub registers: [u64; PRESERVED_REGISTERS.len()],
    pub memory: &'call [u8],
    pub wants_script: bool,
}

/// For events that a diagnosis hangs on. The calls that follow one get whole stacks again.
pub fn whole(context: &Context) -> StackCopy<'_> {
    SPENT.store(0, Relaxed);
    copy(context, MAX_BYTES)
}

/// For events that can come by the million: whole, except in a flood.
pub fn rationed(context: &Context) -> StackCopy<'_> {
    let spent = SPENT.load(Relaxed);
    if spent < ALLOWANCE {
        SPENT.store(spent + 1, Relaxed);
        return copy(context, MAX_BYTES);
    }
    let now = kernel::now_ns();
    if now.wrapping_sub(RENEWED_NS.load(Relaxed)) < ALLOWANCE_PERIOD_NS {
        return nearest_callers(context);
    }
    RENEWED_NS.store(now, Relaxed);
    whole(context)
}

/// For a call that launchers make in a loop, once for each variable. In Python each may be from another line.
pub fn once_in_a_loop(context: &Context) -> StackCopy<'_> {
    static LAST_PLACE: AtomicU64 = AtomicU64::new(0);
    let place = context.return_address() ^ context.sp().rotate_left(32);
    let is_repeat = LAST_PLACE.load(Relaxed) == place && config().python.interpreters == 0;
    LAST_PLACE.store(place, Relaxed);
    if is_repeat { nearest_callers(context) } else { rationed(context) }
}

pub fn nearest_callers(context: &Context) -> StackCopy<'_> {
    copy(context, NEAREST_BYTES)
}

fn copy(context: &Context, limit: u64) -> StackCopy<'_> {
    let sp = context.sp();
    let main_depth = config().main_stack_top.wrapping_sub(sp);
    let depth = if main_depth < MAIN_STACK_REACH {
        main_depth
    } else {
        // glibc puts a thread's control block at the top of its stack.
        let thread_depth = arch::thread_pointer().wrapping_sub(sp);
        if thread_depth < THREAD_STACK_REACH { thread_depth } else { FOREIGN_BYTES }
    };
    // Even the main stack has holes, where coroutines' stacks with guard pages are carved out of it.
    let wanted = depth.min(limit);
    let in_use = peek::to_end_of_page(sp.wrapping_sub(1)).wrapping_sub(1).min(wanted);
    let length = in_use + peek::readable_bytes(sp.wrapping_add(in_use), wanted - in_use);
    StackCopy {
        wants_script: limit == MAX_BYTES && config().python.interpreters != 0,
        registers: PRESERVED_REGISTERS.map(|number| context.register(number)),
        // SAFETY: in the page that the stack is at, or found readable above.
        memory: unsafe { core::slice::from_raw_parts(sp as *const u8, length as usize) },
    }
}
