//! Unwinds a thread's stack, and puts back the functions that a tail call took off it.
//!
//! An optimized destructor that ends in `pthread_join` leaves no frame, and is often the culprit.

use std::ops::Range;

use ldtrace_model::event::EventKind;
use ldtrace_model::tables::{Frame, FrameKind, Stack, StackId};

use super::repeats::LastStack;
use super::{Collector, Origin};
use crate::arch::{CALL_PUSH_BYTES, Registers};
use crate::inject::Record;
use crate::memory::Memory;
use crate::unwind::{CodeMap, Unwinder, Unwound};

/// `clone` and libc's `start_thread`.
const THREAD_START_FRAMES: usize = 2;

impl Collector {
    pub(super) fn stack_of(&mut self, at: Origin, record: &Record) -> Option<StackId> {
        let (registers, memory) = record.stack()?;
        let script = self.calls(at).script.clone();
        let last = self.last_stack.as_ref().filter(|_| script.is_empty());
        last.and_then(|last| last.id_if_same(record, &memory)).or_else(|| {
            let Unwound { stack, decided_by, .. } = self.unwind(at, registers, &memory);
            let words = decided_by.filter(|_| script.is_empty());
            let id = self.intern(Stack { script, ..stack });
            self.last_stack = words.map(|words| LastStack::new(record, words, id));
            Some(id)
        })
    }

    pub(super) fn abandon_left_calls(
        &mut self,
        at: Origin,
        sp: u64,
        entering: Option<u64>,
        stack: Option<(Registers, &dyn Memory)>,
    ) {
        let process = self.processes.entry(at.pid).or_default();
        let (unwinder, mut frames) = (&mut self.unwinder, None);
        let return_address = |entry_sp| {
            let (registers, memory) = stack?;
            if registers.machine().link_register.is_none() {
                return memory.word(entry_sp);
            }
            // A function saves the link register where it likes.
            let frames =
                frames.get_or_insert_with(|| called_frames(unwinder, registers, memory, &*process.map));
            let frame = frames.iter().find(|(range, _)| range.start < entry_sp && entry_sp <= range.end)?;
            Some(if frame.0.end == entry_sp { frame.1 } else { 0 })
        };
        for _ in 0..process.threads.entry(at.tid).or_default().drop_left(sp, entering, return_address) {
            self.emit(at, EventKind::Abandon);
        }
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

/// The part of the stack that each frame takes, with its return address, as far as unwind tables give them.
fn called_frames(
    unwinder: &mut Unwinder,
    registers: Registers,
    memory: &dyn Memory,
    map: &impl CodeMap,
) -> Vec<(Range<u64>, u64)> {
    let (mut frames, mut callee_sp, mut is_sure) = (Vec::new(), None, true);
    unwinder.unwind_visiting(registers, memory, map, |visit| {
        let (sp, pc) = (visit.registers.sp(), visit.registers.pc());
        is_sure &= visit.frame.kind != FrameKind::Guessed;
        if let (Some(start), Some(end), Some(pc)) = (std::mem::replace(&mut callee_sp, sp), sp, pc)
            && is_sure
            && visit.frame.kind == FrameKind::Caller
        {
            frames.push((start..end, pc));
        }
    });
    frames
}
