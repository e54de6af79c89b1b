//! Walks a thread's stack by the call frame information of its libraries.

mod evaluation;

use std::collections::VecDeque;

use gimli::UnwindContext;
use ldtrace_model::Address;
use ldtrace_model::event::Position;
use ldtrace_model::tables::{Frame, FrameKind, Location, Omission, Stack};
use rustc_hash::FxHashMap;

use self::evaluation::Evaluation;
use crate::arch::{self, PC, Registers};
use crate::elf::{ElfFile, FileCode, FrameRule, FrameTables};
use crate::memory::Memory;

/// Of a runaway recursion, the innermost frames show the cycle and the outermost how it began.
const INNER_FRAMES: usize = 192;
const OUTER_FRAMES: usize = 64;
const USUAL_FRAMES: usize = 24;
/// More than fit in a 64 MB stack of the smallest frames.
const MAX_STEPS: usize = 1 << 22;
/// Signal handlers may run on other stacks, but damaged frames must not lead round in circles.
const MAX_STACK_CHANGES: u32 = 64;

/// What is known of the code at an address.
pub struct Code<'a> {
    pub location: Location,
    pub file: Option<&'a ElfFile>,
    /// The recorder's frames are not the job's, and are left out.
    pub is_recorder: bool,
}

pub trait CodeMap {
    fn code_at(&self, address: u64) -> Code<'_>;
}

pub struct Unwound {
    pub stack: Stack,
    /// The innermost frame's, then each that a signal interrupted.
    pub positions: Vec<Position>,
    /// The address and value of each return address, if nothing else but the first pc and sp led to this stack.
    pub decided_by: Option<Vec<(u64, u64)>>,
}

/// One frame, while its registers are at hand.
pub struct Visit<'a> {
    pub frame: Frame,
    pub registers: &'a Registers,
    /// Its stack pointer is this frame's canonical frame address.
    pub caller: Option<&'a Registers>,
}

#[derive(Default)]
pub struct Unwinder {
    /// By the file's hash and the address in it. Start-up passes the same few hundred frames over and over.
    rules: FxHashMap<(u64, u64), Option<FrameRule>>,
    /// The same, for a libc that has no tables.
    inferred_rules: FxHashMap<(u64, u64), Option<FrameRule>>,
    context: UnwindContext<usize>,
}

/// Where a frame leads. The caller's registers are written in place, as they are large to pass around.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Caller(FrameKind),
    Outermost,
    Lost,
}

impl Unwinder {
    pub fn unwind(&mut self, registers: Registers, memory: &dyn Memory, map: &impl CodeMap) -> Unwound {
        self.unwind_visiting(registers, memory, map, |_| {})
    }

    /// Also gives the registers of each frame of the stack.
    pub fn unwind_with_registers(
        &mut self,
        registers: Registers,
        memory: &dyn Memory,
        map: &impl CodeMap,
    ) -> (Stack, Vec<Registers>) {
        let (mut inner, mut outer) = (Vec::new(), VecDeque::new());
        let unwound = self.unwind_visiting(registers, memory, map, |visit| {
            if inner.len() < INNER_FRAMES {
                return inner.push(*visit.registers);
            }
            if outer.len() == OUTER_FRAMES {
                outer.pop_front();
            }
            outer.push_back(*visit.registers);
        });
        inner.extend(outer);
        (unwound.stack, inner)
    }

    /// Also shows each frame to `visit`, innermost first, even those that the stack omits.
    pub fn unwind_visiting(
        &mut self,
        innermost: Registers,
        memory: &dyn Memory,
        map: &impl CodeMap,
        mut visit: impl FnMut(Visit),
    ) -> Unwound {
        let mut stack = Stack { frames: Vec::with_capacity(USUAL_FRAMES), ..Stack::default() };
        let (mut positions, mut decided_by) = (Vec::new(), Some(Vec::with_capacity(USUAL_FRAMES)));
        let (mut registers, mut caller) = (&mut { innermost }, &mut { innermost });
        let (mut kind, mut descents) = (FrameKind::Innermost, 0);
        for _ in 0..MAX_STEPS {
            let (Some(pc), Some(sp)) = (registers.pc(), registers.sp()) else { break };
            let code = map.code_at(pc);
            let frame = Frame { location: code.location, kind };
            let rule = code.file.and_then(|file| Some((file, self.rule(file, frame.lookup_offset())?)));
            let evaluation = rule.map(|(file, rule)| Evaluation { file, rule, registers, memory });
            match decided_by.as_mut().zip(evaluation.as_ref().and_then(Evaluation::fixed_return_slot)) {
                Some((words, slot)) => words.extend(slot.and_then(|slot| Some((slot, memory.word(slot)?)))),
                None => decided_by = None,
            }
            let step = match evaluation {
                Some(evaluation) => evaluation.step(caller).unwrap_or(Step::Lost),
                None => self.step_without_tables(&code, frame, registers, caller, memory, map),
            };
            if let Step::Caller(FrameKind::Caller | FrameKind::Guessed) = step {
                caller.set(PC, return_address(caller, map));
            }
            if !code.is_recorder {
                if was_running(kind) && positions.len() < INNER_FRAMES {
                    positions.push(Position { pc: Address(pc), sp: Address(sp) });
                }
                push_bounded(&mut stack, frame);
                visit(Visit { frame, registers, caller: matches!(step, Step::Caller(_)).then_some(caller) });
            }
            // A function that calls nothing needs no stack if its return address is in a register.
            let lowest_caller = sp.saturating_add(u64::from(!was_running(kind)));
            match step {
                // Only a signal frame may lead to another stack; anything else that fails to climb is a loop.
                Step::Caller(next)
                    if (next == FrameKind::Interrupted && descents < MAX_STACK_CHANGES)
                        || caller.sp() >= Some(lowest_caller) =>
                {
                    descents += u32::from(caller.sp() < Some(lowest_caller));
                    std::mem::swap(&mut registers, &mut caller);
                    // The probed code takes the place, and so the kind, of the recorder's innermost frame.
                    kind = if code.is_recorder && stack.frames.is_empty() && next == FrameKind::Interrupted {
                        FrameKind::Innermost
                    } else {
                        next
                    };
                }
                step => {
                    stack.complete = step == Step::Outermost;
                    break;
                }
            }
        }
        omit_middle(&mut stack);
        Unwound { stack, positions, decided_by }
    }

    fn step_without_tables(
        &mut self,
        code: &Code,
        frame: Frame,
        registers: &Registers,
        caller: &mut Registers,
        memory: &dyn Memory,
        map: &impl CodeMap,
    ) -> Step {
        let machine = registers.machine();
        if let Some(interrupted) = machine.interrupted_by_signal(registers, memory) {
            *caller = interrupted;
            return Step::Caller(FrameKind::Interrupted);
        }
        let returns_to_code = |caller: &Registers| {
            let code = return_address(caller, map).map(|pc| map.code_at(pc));
            code.is_some_and(|code| {
                code.file.is_some_and(|file| machine.follows_call(file, code.location.offset))
            })
        };
        if let Some(file) = code.file
            && let Some(rule) = self.inferred_rule(file, frame.lookup_offset())
            && let Some(step) = (Evaluation { file, rule, registers, memory }).step(caller)
            && (step == Step::Outermost || returns_to_code(caller))
        {
            return step;
        }
        // A call through a bad pointer has done nothing yet but leave its return address.
        if was_running(frame.kind)
            && let Some(found) = machine.caller_at_entry(registers, memory).filter(returns_to_code)
        {
            *caller = found;
            return Step::Caller(FrameKind::Caller);
        }
        if code.file.is_some_and(|file| is_entry_code(file, code.location.offset)) {
            return Step::Outermost;
        }
        let Some(guessed) = (machine.caller_by_frame_pointer)(registers, memory) else { return Step::Lost };
        *caller = guessed;
        Step::Caller(FrameKind::Guessed)
    }

    fn inferred_rule(&mut self, file: &ElfFile, address: u64) -> Option<&FrameRule> {
        file.outline()?;
        let infer = || arch::inferred_rule(&FileCode::of(file), address);
        self.inferred_rules.entry((file.identity.hash, address)).or_insert_with(infer).as_ref()
    }

    fn rule(&mut self, file: &ElfFile, address: u64) -> Option<&FrameRule> {
        let look_up = || FrameTables::of(file)?.rule_at(address, &mut self.context);
        self.rules.entry((file.identity.hash, address)).or_insert_with(look_up).as_ref()
    }
}

fn return_address(caller: &Registers, map: &impl CodeMap) -> Option<u64> {
    let is_code = |address| map.code_at(address).location.library.is_some();
    Some(caller.machine().without_signature(caller.pc()?, is_code))
}

fn was_running(kind: FrameKind) -> bool {
    matches!(kind, FrameKind::Innermost | FrameKind::Interrupted)
}

/// The loader's `_start` has no unwind tables, and no caller.
fn is_entry_code(file: &ElfFile, address: u64) -> bool {
    const START_BYTES: u64 = 96;
    file.entry != 0 && address.wrapping_sub(file.entry) < START_BYTES
}

fn push_bounded(stack: &mut Stack, frame: Frame) {
    if stack.frames.len() == INNER_FRAMES + 2 * OUTER_FRAMES {
        omit_middle(stack);
    }
    stack.frames.push(frame);
}

fn omit_middle(stack: &mut Stack) {
    let excess = stack.frames.len().saturating_sub(INNER_FRAMES + OUTER_FRAMES);
    if excess > 0 {
        stack.frames.drain(INNER_FRAMES..INNER_FRAMES + excess);
        stack.omitted.get_or_insert(Omission { before_frame: INNER_FRAMES as u32, count: 0 }).count +=
            excess as u32;
    }
}
