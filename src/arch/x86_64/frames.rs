//! Stepping out of code that has no unwind tables.

use iced_x86::{Decoder, DecoderOptions, FlowControl};
use ldtrace_model::signal::Signal;

use super::MACHINE;
use crate::arch::{Registers, SignalFrame};
use crate::elf::ElfFile;
use crate::memory::Memory;

const LONGEST_CALL: u64 = 8;
/// `mov $__NR_rt_sigreturn, %rax` and the first byte of `syscall`.
pub(super) const SIGNAL_RETURN: u64 = 0x0f00_0000_0fc0_c748;
/// In a signal frame, after the start of the `ucontext_t`.
const SAVED_REGISTERS: u64 = 40;
const SAVED_ORDER: [usize; 17] = [13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16];
const SAVED_FLAGS: u64 = 17;
const SAVED_TRAP: u64 = 20;
const SAVED_FAULT_ADDRESS: u64 = 22;
const CONTEXT_BYTES: u64 = 304;
const RESUME_FLAG: u64 = 1 << 16;
const PAGE_FAULT: u64 = 14;

pub(super) fn signal_frame(sp: u64, memory: &dyn Memory) -> Option<SignalFrame> {
    let saved = |index: u64| memory.word(sp.wrapping_add(SAVED_REGISTERS + 8 * index));
    // The number of the last trap stays with the thread, but only a fault sets the flag.
    let trap = saved(SAVED_TRAP).filter(|_| saved(SAVED_FLAGS).is_some_and(|flags| flags & RESUME_FLAG != 0));
    Some(SignalFrame {
        interrupted: Registers::gathered(&MACHINE, &SAVED_ORDER, memory, sp.wrapping_add(SAVED_REGISTERS))?,
        info: sp.wrapping_add(CONTEXT_BYTES),
        possible_faults: match trap {
            Some(0 | 16 | 19) => &[Signal::FPE],
            Some(6) => &[Signal::ILL],
            Some(12 | 17) => &[Signal::BUS],
            Some(13) => &[Signal::SEGV],
            Some(PAGE_FAULT) => &[Signal::SEGV, Signal::BUS],
            _ => &[],
        },
        fault_address: saved(SAVED_FAULT_ADDRESS).filter(|_| trap == Some(PAGE_FAULT)),
    })
}

pub(super) fn ends_in_call(file: &ElfFile, address: u64) -> bool {
    (2..=LONGEST_CALL).any(|length| {
        let instruction =
            Decoder::new(64, file.bytes_at(address.wrapping_sub(length)), DecoderOptions::NONE).decode();
        instruction.len() as u64 == length
            && matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall)
    })
}
