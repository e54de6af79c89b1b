//! Finds the places to probe: the ways out of a function, and the calls and system calls in it.

use std::ops::Range;

use super::instructions::{CodeSource, Control, Effect, Instruction, Operand, Reader};

/// The function itself, its cold part, and what it reaches by tail calls.
const MAX_PARTS: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Return(u64),
    /// A jump to a function of another file.
    TailJump(u64),
}

pub struct IndirectCall {
    pub address: u64,
    pub return_address: u64,
    /// The DWARF number of the register that holds the callee.
    pub register: u16,
}

pub struct Disassembly<'a> {
    pub(super) source: &'a dyn CodeSource,
    /// The code that may be patched.
    pub(super) parts: Vec<Range<u64>>,
}

impl<'a> Disassembly<'a> {
    pub fn new(source: &'a dyn CodeSource) -> Self {
        Self { source, parts: Vec::new() }
    }

    /// Decodes the function around the address, and all that it jumps to. Returns the ways out of it, or
    /// `None` if it is not plain compiled code, in which case it must not be patched.
    pub fn add_function(&mut self, address: u64) -> Option<Vec<Exit>> {
        let reader = Reader::new(self.source)?;
        let mut parts = vec![reader.function_at(address)?];
        let mut exits = Vec::new();
        let mut next_part = 0;
        while let Some(part) = parts.get(next_part).cloned() {
            next_part += 1;
            for Instruction { address, control, .. } in self.add_part(reader, part)? {
                let behind = |slot| self.source.own_function_behind(slot);
                let target = match control {
                    Control::Jump { target, .. } if parts.iter().any(|part| part.contains(&target)) => {
                        continue;
                    }
                    Control::Jump { target, .. } => {
                        reader.slot_of_plt_entry(target).map_or(Some(target), behind)
                    }
                    Control::JumpThrough(operand) if operand.slot().is_some() => {
                        operand.slot().and_then(behind)
                    }
                    _ => {
                        exits.extend((control == Control::Return).then_some(Exit::Return(address)));
                        continue;
                    }
                };
                match target.and_then(|target| self.source.function_at(target)) {
                    Some(part) if parts.contains(&part) => {}
                    Some(_) if parts.len() == MAX_PARTS => return None,
                    Some(part) => parts.push(reader.function_at(part.start)?),
                    None if matches!(control, Control::Jump { is_conditional: true, .. }) => {}
                    None => exits.push(Exit::TailJump(address)),
                }
            }
        }
        Some(exits)
    }

    fn add_part(&mut self, reader: Reader, part: Range<u64>) -> Option<Vec<Instruction>> {
        let body: Vec<_> = reader.decode(part.clone()).collect();
        body.last().filter(|last| last.next == part.end)?;
        if !self.parts.contains(&part) {
            self.parts.push(part);
        }
        Some(body)
    }

    fn body(&self, address: u64) -> impl Iterator<Item = Instruction> {
        let function = Reader::new(self.source).zip(self.source.function_at(address));
        function.into_iter().flat_map(|(reader, range)| reader.decode(range))
    }

    /// An indirect call must still arrive at the function's landing pad.
    pub fn first_instruction(&self, entry: u64) -> u64 {
        let mut rest = self.body(entry).skip_while(|instruction| instruction.address != entry);
        rest.find(|instruction| instruction.control != Control::LandingPad)
            .map_or(entry, |first| first.address)
    }

    pub fn first_callee(&self, function: u64) -> Option<u64> {
        self.body(function).find_map(|instruction| match instruction.control {
            Control::Call(callee) => Some(callee),
            _ => None,
        })
    }

    pub fn calls_through_registers(&self, function: u64) -> Vec<IndirectCall> {
        let calls = self.body(function).filter_map(|Instruction { address, next, control }| match control {
            Control::CallThrough(Operand::Register(register)) => {
                Some(IndirectCall { address, return_address: next, register })
            }
            _ => None,
        });
        calls.collect()
    }
}

/// The address after each place that makes this system call. The code need have no symbols.
pub fn find_system_calls(source: &dyn CodeSource, code: Range<u64>, number: i64) -> Vec<u64> {
    let Some(reader) = Reader::new(source) else { return Vec::new() };
    let bytes = source.bytes_at(code.start);
    let bytes = &bytes[..bytes.len().min(code.end.wrapping_sub(code.start) as usize)];
    let choices = (reader.set.system_call_choices)(number as u32);
    let offsets = choices.iter().flat_map(|choice| memchr::memmem::find_iter(bytes, choice));
    offsets.filter_map(|offset| call_chosen_at(reader, code.start.wrapping_add(offset as u64))).collect()
}

fn call_chosen_at(reader: Reader, address: u64) -> Option<u64> {
    let chooses_again = |effect: &Effect| match *effect {
        Effect::Clobber(register) | Effect::Copy { to: Operand::Register(register), .. } => {
            register == reader.set.system_call_register
        }
        _ => false,
    };
    let body = reader.decode(reader.source.function_at(address)?);
    let end = body.skip_while(|instruction| instruction.address != address).skip(1).find(|instruction| {
        !instruction.control.is_plain() || reader.effects(instruction.address).iter().any(chooses_again)
    })?;
    (end.control == Control::SystemCall).then_some(end.next)
}
