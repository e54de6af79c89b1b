//! Reads code that has no unwind tables, and perhaps only its exported symbols.

mod outline;
mod prologue;

pub use outline::{Move, Outline, Step};
pub use prologue::inferred_rule;

use super::instructions::{Effect, Operand, Pointer};

/// What this takes beyond a machine's instruction set.
#[derive(Debug)]
pub(super) struct Idioms {
    /// Every address that the code computes, given the one at which it starts.
    pub addresses_taken: fn(&[u8], u64) -> Vec<u64>,
    /// What the first instruction does to the stack, where its effects say only that it changes the pointer.
    pub stack_effects: fn(&[u8]) -> Vec<Effect>,
}

pub(super) fn beside(base: u16, offset: i64) -> Pointer {
    Pointer { base: Some(base), offset: offset as u64 }
}

pub(super) fn point(register: u16, at: Pointer) -> Effect {
    Effect::Copy { to: Operand::Register(register), from: Operand::Address(at) }
}
