//! Unwinds a thread's stack, and puts back the functions that a tail call took off it.
//!
//! An optimized destructor that ends in `pthread_join` leaves no frame, and is often the culprit.

use ldtrace_model::tables::{Frame, FrameKind, Stack, StackId};

use super::{Collector, Origin};
use crate::arch::{CALL_PUSH_BYTES, Registers};
use crate::inject::Record;
use crate::memory::Memory;
use crate::unwind::Unwound;

/// `clone` and libc's `start_thread`.
const THREAD_START_FRAMES: usize = 2;

impl Collector {
    pub(super) fn stack_of(&mut self, at: Origin, record: &Record) -> Option<StackId> {
        let (registers, memory) = record.stack()?;
        let stack = self.unwind(at, registers, &memory).stack;
        let script = self.calls(at).script.clone();
        Some(self.intern(Stack { script, ..stack }))
    }

    pub(super) fn unwind(&mut self, at: Origin, registers: Registers, memory: &dyn Memory) -> Unwound {
        let process = self.processes.entry(at.pid).or_default();
        let calls = process.threads.entry(at.tid).or_default();
        let (mut callers, mut count) = (Vec::new(), 0);
        let mut unwound = self.unwinder.unwind_visiting(registers, memory, &*process.map, |visit| {
            count += 1;
            let entry_sp = visit.caller.and_then(Registers::sp).map(|sp| sp.wrapping_sub(CALL_PUSH_BYTES));
            callers.extend(entry_sp.and_then(|sp| calls.hook_at(sp)).map(|function| (count, function)));
        });
        let stack = &mut unwound.stack;
        let routine = calls.routine.filter(|_| stack.complete && count > THREAD_START_FRAMES);
        callers.extend(routine.map(|routine| (count - THREAD_START_FRAMES, routine)));
        for (index, location) in callers.into_iter().rev().filter(|_| stack.omitted.is_none()) {
            if stack.frames[index - 1].location.library != location.library {
                stack.frames.insert(index, Frame { location, kind: FrameKind::TailCaller });
            }
        }
        unwound
    }
}
