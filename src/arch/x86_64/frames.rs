//! Stepping out of code that has no unwind tables.

use iced_x86::{Decoder, DecoderOptions, FlowControl};

use super::registers::{FRAME_POINTER, PC, Registers, SP};
use crate::elf::ElfFile;
use crate::memory::Memory;

const LONGEST_CALL: u64 = 8;

/// The caller of a function that has not touched the stack yet.
pub fn caller_at_entry(registers: &Registers, memory: &dyn Memory) -> Option<Registers> {
    let sp = registers.get(SP)?;
    let mut caller = registers.preserved();
    caller.set(PC, Some(memory.word(sp)?));
    caller.set(SP, sp.checked_add(8));
    Some(caller)
}

pub fn caller_by_frame_pointer(registers: &Registers, memory: &dyn Memory) -> Option<Registers> {
    let frame =
        registers.get(FRAME_POINTER).filter(|&frame| frame % 8 == 0 && Some(frame) >= registers.get(SP))?;
    let pc = memory.word(frame.checked_add(8)?).filter(|&pc| pc != 0)?;
    let mut caller = Registers::at(pc, frame.checked_add(16)?);
    caller.set(FRAME_POINTER, memory.word(frame));
    Some(caller)
}

/// Whether this could be a return address.
pub fn follows_call(file: &ElfFile, address: u64) -> bool {
    file.segment_at(address).is_some_and(|segment| segment.is_executable)
        && (2..=LONGEST_CALL).any(|length| {
            let instruction =
                Decoder::new(64, file.bytes_at(address.wrapping_sub(length)), DecoderOptions::NONE).decode();
            instruction.len() as u64 == length
                && matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall)
        })
}

/// The loader's `_start` has no unwind tables, and no caller.
pub fn is_entry_code(file: &ElfFile, address: u64) -> bool {
    const START_BYTES: u64 = 96;
    file.entry != 0 && address.wrapping_sub(file.entry) < START_BYTES
}
