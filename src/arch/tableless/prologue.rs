//! Works out from a function's instructions what its unwind table would have said.

use gimli::{CfaRule, Encoding, Format, Register, RegisterRule};
use rustc_hash::FxHashSet;

use crate::arch::instructions::{CodeSource, Control, Effect, Instruction, Operand, Pointer, Reader};
use crate::elf::FrameRule;

/// Before one instruction. Distances are down from the canonical frame address.
#[derive(Clone)]
struct Frame {
    /// Unknown below an array of variable length.
    stack_pointer: Option<i64>,
    frame_pointer: Option<i64>,
    saved: Vec<(u16, i64)>,
}

struct Walk<'a> {
    reader: Reader<'a>,
    return_address: u16,
    code: Vec<Instruction>,
    frames: Vec<Option<Frame>>,
    jump_targets: FxHashSet<u64>,
}

impl Walk<'_> {
    fn distance(&self, frame: &Frame, Pointer { base, offset }: Pointer) -> Option<i64> {
        let base = match base? {
            base if base == self.reader.machine.stack_pointer => frame.stack_pointer,
            base if base == self.reader.set.frame_pointer => frame.frame_pointer,
            _ => None,
        };
        base?.checked_sub(offset as i64)
    }

    fn after(&self, before: &Frame, instruction: Instruction) -> Frame {
        let Reader { machine, set, source } = self.reader;
        let mut frame = before.clone();
        let mut effects = self.reader.effects(instruction.address);
        effects.extend((self.reader.set.idioms.stack_effects)(source.bytes_at(instruction.address)));
        for effect in effects.into_iter().filter(|_| instruction.control.is_plain()) {
            let (register, from) = match effect {
                Effect::Clobber(register) => (register, Operand::Other),
                Effect::Copy { to: Operand::Register(register), from } => (register, from),
                Effect::Copy { to: Operand::WordAt(slot), from: Operand::Register(register) } => {
                    let is_callers = (machine.preserved >> register & 1 != 0
                        || register == self.return_address)
                        && frame.saved.iter().all(|&(saved, _)| saved != register);
                    frame
                        .saved
                        .extend(self.distance(before, slot).filter(|_| is_callers).map(|it| (register, it)));
                    continue;
                }
                _ => continue,
            };
            let value = match from {
                Operand::Register(base) => self.distance(before, super::beside(base, 0)),
                Operand::Address(pointer) => self.distance(before, pointer),
                Operand::WordAt(slot) => {
                    frame
                        .saved
                        .retain(|&(saved, at)| (saved, Some(at)) != (register, self.distance(before, slot)));
                    None
                }
                Operand::Other => None,
            };
            if register == machine.stack_pointer {
                frame.stack_pointer = value;
            } else if register == set.frame_pointer {
                frame.frame_pointer = value;
            }
        }
        frame
    }

    /// A call may never return, so a jump to what follows it tells more than the call does, and comes first.
    fn spread(&mut self, address: u64, frame: Frame) {
        let mut pending = std::collections::VecDeque::from([(address, frame)]);
        while let Some((address, mut frame)) = pending.pop_front() {
            let Ok(index) = self.code.binary_search_by_key(&address, |it| it.address) else { continue };
            match &self.frames[index] {
                Some(known) if known.stack_pointer.is_some() && frame.stack_pointer.is_none() => {
                    frame = Frame { stack_pointer: None, ..known.clone() }
                }
                Some(_) => continue,
                None => {}
            }
            let (instruction, is_outermost) = (self.code[index], self.is_outermost(&frame));
            let after = self.after(&frame, instruction);
            self.frames[index] = Some(frame);
            let next = self.code[index + 1..].iter().find(|it| it.control != Control::Padding);
            let is_joined = next.is_some_and(|next| self.jump_targets.contains(&next.address));
            match instruction.control.is_call() {
                true if is_outermost => {}
                true if is_joined => pending
                    .extend(next.filter(|next| !self.is_reached(next)).map(|next| (next.address, after))),
                _ => instruction.successors().for_each(|next| pending.push_front((next, after.clone()))),
            }
        }
    }

    fn is_reached(&self, instruction: &Instruction) -> bool {
        self.frames[self.code.partition_point(|it| it.address < instruction.address)].is_some()
    }

    /// Only the start of a thread takes more from the stack than it put there.
    fn is_outermost(&self, frame: &Frame) -> bool {
        frame.stack_pointer.is_some_and(|distance| distance < self.reader.machine.call_push_bytes() as i64)
    }

    fn frames_at(&self, is_wanted: fn(Control) -> bool) -> impl Iterator<Item = &Frame> {
        let frames = self.code.iter().zip(&self.frames).filter(move |(it, _)| is_wanted(it.control));
        frames.filter_map(|(_, frame)| frame.as_ref())
    }
}

/// `None` unless the stack comes out even at every return of the function.
pub fn inferred_rule(source: &dyn CodeSource, address: u64) -> Option<FrameRule> {
    let reader = Reader::new(source)?;
    let (machine, function) = (reader.machine, reader.function_at(address)?);
    let code: Vec<_> = reader.decode(function.clone()).collect();
    let targets = code
        .iter()
        .filter_map(|it| if let Control::Jump { target, .. } = it.control { Some(target) } else { None });
    // With no link register, DWARF gives the return address the number after the last general register's.
    let return_address = machine.link_register.unwrap_or(machine.register_names.len() as u16 - 1);
    let frames = vec![None; code.len()];
    let mut walk = Walk { reader, return_address, jump_targets: targets.collect(), code, frames };
    let pushed = machine.call_push_bytes() as i64;
    let saved = Vec::from_iter((pushed != 0).then_some((return_address, pushed)));
    walk.spread(function.start, Frame { stack_pointer: Some(pushed), frame_pointer: None, saved });

    // The rest are the cases of a jump table.
    let switches = walk.frames_at(|control| matches!(control, Control::JumpThrough(_)));
    if let Some(switch) = switches.max_by_key(|frame| frame.stack_pointer.unwrap_or(i64::MAX)).cloned() {
        for index in 0..walk.code.len() {
            if walk.frames[index].is_none() && walk.code[index].control != Control::Padding {
                walk.spread(walk.code[index].address, switch.clone());
            }
        }
    }
    if walk.frames_at(|control| control == Control::Return).any(|frame| frame.stack_pointer != Some(pushed)) {
        return None;
    }

    let frame = walk.frames.get(walk.code.partition_point(|it| it.next <= address))?.as_ref()?;
    let (base, offset) = (frame.stack_pointer.map(|distance| (machine.stack_pointer, distance)))
        .or(frame.frame_pointer.map(|distance| (reader.set.frame_pointer, distance)))?;
    let rule =
        |&(register, slot): &(u16, i64)| (Register(register), RegisterRule::Offset(slot.wrapping_neg()));
    Some(FrameRule {
        cfa: CfaRule::RegisterAndOffset { register: Register(base), offset },
        registers: match walk.is_outermost(frame) {
            true => vec![(Register(return_address), RegisterRule::Undefined)],
            false => frame.saved.iter().map(rule).collect(),
        },
        return_address: Register(return_address),
        is_signal_frame: false,
        encoding: Encoding { address_size: 8, format: Format::Dwarf32, version: 1 },
    })
}
