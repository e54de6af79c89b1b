//! How x86-64 code takes addresses and moves the stack.

use iced_x86::{Instruction, Mnemonic, Register};

use super::instructions::{decode, operand};
use super::registers::{RBP, RSP};
use crate::arch::instructions::{Effect, Operand};
use crate::arch::tableless::{Idioms, beside, point};

pub(super) static IDIOMS: Idioms = Idioms {
    addresses_taken: |code, address| {
        let is_taken = |it: &Instruction| it.mnemonic() == Mnemonic::Lea && it.is_ip_rel_memory_operand();
        decode(code, address).filter(is_taken).map(|it| it.ip_rel_memory_address()).collect()
    },
    stack_effects: |code| decode(code, 0).next().map(|it| stack_effects(&it)).unwrap_or_default(),
};

fn stack_effects(instruction: &Instruction) -> Vec<Effect> {
    let target = instruction.op0_register();
    let operand = operand(instruction, 0);
    let moved = |bytes| point(RSP, beside(RSP, bytes));
    let popped = |to, base| Effect::Copy { to, from: Operand::WordAt(beside(base, 0)) };
    match (instruction.mnemonic(), instruction.try_immediate(1).map(|bytes| bytes as i64)) {
        (Mnemonic::Push, _) => {
            vec![Effect::Copy { to: Operand::WordAt(beside(RSP, -8)), from: operand }, moved(-8)]
        }
        (Mnemonic::Pop, _) => vec![popped(operand, RSP), moved(8)],
        (Mnemonic::Leave, _) => vec![popped(Operand::Register(RBP), RBP), point(RSP, beside(RBP, 8))],
        (Mnemonic::Add, Ok(bytes)) if target == Register::RSP => vec![moved(bytes)],
        (Mnemonic::Sub, Ok(bytes)) if target == Register::RSP => vec![moved(bytes.wrapping_neg())],
        _ => Vec::new(),
    }
}
