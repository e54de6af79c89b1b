//! Stepping out of code that has no unwind tables.

use iced_x86::{Decoder, DecoderOptions, FlowControl};

use super::MACHINE;
use crate::arch::Registers;
use crate::elf::ElfFile;
use crate::memory::Memory;

const LONGEST_CALL: u64 = 8;
/// `mov $__NR_rt_sigreturn, %rax` and the first byte of `syscall`.
const SIGNAL_RETURN: u64 = 0x0f00_0000_0fc0_c748;
/// In a signal frame, after the start of the `ucontext_t`.
const SAVED_REGISTERS: u64 = 40;
const SAVED_ORDER: [usize; 17] = [13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16];

pub(super) fn interrupted_by_signal(registers: &Registers, memory: &dyn Memory) -> Option<Registers> {
    memory.word(registers.pc()?).filter(|&code| code == SIGNAL_RETURN)?;
    Registers::gathered(&MACHINE, &SAVED_ORDER, memory, registers.sp()?.wrapping_add(SAVED_REGISTERS))
}

pub(super) fn ends_in_call(file: &ElfFile, address: u64) -> bool {
    (2..=LONGEST_CALL).any(|length| {
        let instruction =
            Decoder::new(64, file.bytes_at(address.wrapping_sub(length)), DecoderOptions::NONE).decode();
        instruction.len() as u64 == length
            && matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall)
    })
}
