//! What the instruction at a fault was doing.

use yaxpeax_arm::armv8::a64::{Opcode, Operand, ShiftStyle};

use super::instructions::{Word, ZERO_REGISTER};
use crate::arch::Registers;
use crate::arch::fault::{FaultingInstruction, MemoryAccess, decode_word};
use crate::memory::{Memory, read_value};

/// The processor ignores a pointer's top byte, and the kernel leaves it out of a fault's address.
const WITHOUT_TAG: u64 = u64::MAX >> 8;
const UPPER_HALF: u64 = 1 << 55;

fn word_at_pc(registers: &Registers, memory: &dyn Memory) -> Option<Word> {
    let pc = registers.pc()?;
    Some(Word::new(pc, read_value(memory, pc)?))
}

pub(super) fn access(registers: &Registers, memory: &dyn Memory) -> Option<MemoryAccess> {
    let word = word_at_pc(registers, memory)?;
    let (base, offset) = word.operands().into_iter().find_map(|operand| match operand {
        Operand::RegPreIndex(base, offset, _) => Some((base, i64::from(offset) as u64)),
        Operand::RegPostIndex(base, _) | Operand::RegPostIndexReg(base, _) => Some((base, 0)),
        Operand::RegRegOffset(base, index, _, style, shift) => {
            let index = if index == ZERO_REGISTER { 0 } else { registers.get(index)? };
            Some((base, extended(index, style).checked_shl(shift.into())?))
        }
        _ => None,
    })?;
    let access = MemoryAccess::through(base, offset, !word.writes_memory(), registers)?;
    let address =
        if access.address & UPPER_HALF == 0 { access.address & WITHOUT_TAG } else { access.address };
    Some(MemoryAccess { address, ..access })
}

fn extended(index: u64, style: ShiftStyle) -> u64 {
    match style {
        ShiftStyle::UXTW => u64::from(index as u32),
        ShiftStyle::SXTW => i64::from(index as i32) as u64,
        _ => index,
    }
}

pub(super) fn decode_instruction(
    registers: &Registers,
    memory: &dyn Memory,
    reported: Option<u64>,
) -> Option<FaultingInstruction> {
    let (word, plain) = (word_at_pc(registers, memory)?, decode_word(registers, memory, reported)?);
    Some(FaultingInstruction {
        text: word.decoded.map_or(plain.text, |decoded| decoded.to_string()),
        extension: extension(&word).map(String::from),
        access: plain.access,
    })
}

/// Those that compilers use unasked when they build for a newer processor.
fn extension(word: &Word) -> Option<&'static str> {
    match word.opcode() {
        _ if word.is_atomic() => Some("LSE"),
        Opcode::LDAPR | Opcode::LDAPRB | Opcode::LDAPRH => Some("RCpc"),
        Opcode::SDOT | Opcode::UDOT => Some("DotProd"),
        _ => word.scalable_extension(),
    }
}
