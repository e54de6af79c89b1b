//! Reads code that has no unwind tables, and perhaps only its exported symbols.

mod aarch64;
mod outline;
mod prologue;
mod x86_64;

pub use outline::{Move, Outline, Step};
pub use prologue::inferred_rule;

use super::Machine;
use super::instructions::{Effect, Operand, Pointer};

/// What this takes beyond a machine's instruction set.
struct Idioms {
    /// Every address that the code computes, given the one at which it starts.
    addresses_taken: fn(&[u8], u64) -> Vec<u64>,
    /// What the first instruction does to the stack, where its effects say only that it changes the pointer.
    stack_effects: fn(&[u8]) -> Vec<Effect>,
}

fn idioms_of(machine: &Machine) -> Option<&'static Idioms> {
    match machine.elf_code {
        object::elf::EM_X86_64 => Some(&x86_64::IDIOMS),
        object::elf::EM_AARCH64 => Some(&aarch64::IDIOMS),
        _ => None,
    }
}

fn beside(base: u16, offset: i64) -> Pointer {
    Pointer { base: Some(base), offset: offset as u64 }
}

fn point(register: u16, at: Pointer) -> Effect {
    Effect::Copy { to: Operand::Register(register), from: Operand::Address(at) }
}
