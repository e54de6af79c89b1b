//! Where the values in a function's registers and stack slots came from, at one instruction.

use std::collections::BTreeMap;

use super::instructions::{Effect, Instruction, Operand, Pointer, Reader};

/// Addresses are the file's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Variable(u64),
    /// In whatever a variable points to.
    Behind {
        pointer: u64,
        offset: u64,
    },
    /// In some structure.
    Field(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Counted from one, among those that are integers or pointers.
    Argument(u8),
    /// Of the call that returns to this address.
    Result(u64),
    Loaded(Place),
    AddressOf(u64),
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Values {
    pub registers: BTreeMap<u16, Origin>,
    stack: BTreeMap<Pointer, Origin>,
}

impl Values {
    pub fn in_register(&self, register: u16) -> Option<Origin> {
        self.registers.get(&register).copied()
    }

    /// `None` for the function's own variables.
    pub fn place(&self, reader: Reader, Pointer { base, offset }: Pointer) -> Option<Place> {
        let Some(base) = base else { return Some(Place::Variable(offset)) };
        // Where calls push, the variables lie below the frame pointer, and that may be any pointer instead.
        let is_in_frame = base == reader.set.frame_pointer
            && ((offset as i64) < 0 || reader.machine.link_register.is_some());
        match self.in_register(base) {
            Some(Origin::AddressOf(address)) => Some(Place::Variable(address.wrapping_add(offset))),
            Some(Origin::Loaded(Place::Variable(pointer))) => Some(Place::Behind { pointer, offset }),
            _ if is_in_frame || base == reader.machine.stack_pointer => None,
            _ => Some(Place::Field(offset)),
        }
    }

    pub fn origin(&self, reader: Reader, operand: Operand) -> Option<Origin> {
        match operand {
            Operand::Register(register) => self.in_register(register),
            Operand::WordAt(pointer) => {
                self.stack.get(&pointer).copied().or_else(|| self.place(reader, pointer).map(Origin::Loaded))
            }
            Operand::Address(pointer) => match self.place(reader, pointer)? {
                Place::Variable(address) => Some(Origin::AddressOf(address)),
                _ => None,
            },
            Operand::Other => None,
        }
    }

    pub fn after(&self, reader: Reader, instruction: Instruction, effects: &[Effect]) -> Self {
        let mut next = self.clone();
        if instruction.control.is_call() {
            next.registers.retain(|register, _| reader.machine.preserved & 1 << register != 0);
            next.registers.insert(reader.set.result_register, Origin::Result(instruction.next));
            return next;
        }
        for &effect in effects {
            match effect {
                Effect::Clobber(register) => next.clobber(register),
                Effect::Overwrite { at, bytes } => next.overwrite(at, bytes),
                Effect::Copy { to, from } => {
                    // Once its address is taken, anyone may change a slot.
                    if let Operand::Address(pointer) = from {
                        next.overwrite(pointer, 1);
                    }
                    next.store(reader, to, self.origin(reader, from));
                }
                Effect::Test(_) | Effect::Refer(_) => {}
            }
        }
        next
    }

    fn store(&mut self, reader: Reader, to: Operand, value: Option<Origin>) {
        let stack_bases = [reader.machine.stack_pointer, reader.set.frame_pointer].map(Some);
        match to {
            Operand::Register(register) => {
                self.clobber(register);
                self.registers.extend(value.map(|value| (register, value)));
            }
            Operand::WordAt(slot) if stack_bases.contains(&slot.base) => {
                self.overwrite(slot, 8);
                self.stack.extend(value.map(|value| (slot, value)));
            }
            _ => {}
        }
    }

    fn clobber(&mut self, register: u16) {
        self.registers.remove(&register);
        self.stack.retain(|slot, _| slot.base != Some(register));
    }

    fn overwrite(&mut self, at: Pointer, bytes: u64) {
        let overlaps = |slot: &Pointer| slot.offset.wrapping_sub(at.offset).wrapping_add(7) < bytes + 7;
        self.stack.retain(|slot, _| slot.base != at.base || !overlaps(slot));
    }

    pub fn keep_common(&mut self, other: &Self) {
        self.registers.retain(|register, value| other.registers.get(register) == Some(value));
        self.stack.retain(|slot, value| other.stack.get(slot) == Some(value));
    }
}
