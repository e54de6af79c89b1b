//! aarch64, as any host reads it.

mod fault;
mod idioms;
pub(super) mod instructions;
#[cfg(test)]
mod tests;

use instructions::Word;

use super::Registers;
use super::fault::SignalFrame;
use super::machine::{Machine, SystemCall, caller_by_frame_record, instruction_before, pick, slots};
use crate::elf::ElfFile;
use crate::memory::{Memory, read_value};

const FRAME_POINTER: u16 = 29;
const STACK_POINTER: u16 = 31;
pub(super) const LINK_REGISTER: u16 = 30;
pub(super) const SVC: u32 = 0xd400_0001;
/// `mov x8, #__NR_rt_sigreturn; svc #0`. The kernel's copy has no unwind tables.
const SIGNAL_RETURN: u64 = 0xd400_0001_d280_1168;
/// In a signal frame: after the `siginfo_t`, the start of the `ucontext_t` and the fault address.
const SAVED_REGISTERS: u64 = 128 + 176 + 8;

pub static MACHINE: Machine = Machine {
    name: "aarch64",
    elf_code: object::elf::EM_AARCH64,
    register_names: &[
        "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15",
        "x16", "x17", "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29",
        "x30", "sp", "pc",
    ],
    arguments: &[0, 1, 2, 3, 4, 5, 6, 7],
    stack_pointer: STACK_POINTER,
    link_register: Some(LINK_REGISTER),
    renumbered: &[],
    preserved: slots(19, FRAME_POINTER),
    address_bits: &[48, 47, 42, 39],
    kernel_order: &[
        0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27,
        28, 29, 30, 31, 32,
    ],
    blocked_call,
    futex_call: 98,
    thread_pointer: None,
    caller_by_frame_pointer: |registers, memory| caller_by_frame_record(FRAME_POINTER, registers, memory),
    signal_returns: &[SIGNAL_RETURN],
    signal_frame,
    accesses: |registers, memory| fault::access(registers, memory).into_iter().collect(),
    decode_fault: fault::decode_instruction,
    instruction_set: Some(&instructions::INSTRUCTION_SET),
    ends_in_call,
};

/// The kernel has put the thread back at its `svc`, ready to call again. qemu leaves it just after.
fn blocked_call(words: &[u64], memory: &dyn Memory) -> Option<SystemCall> {
    let [first, number, pc] = pick(words, [0, 8, 32]);
    let around: [u32; 2] = read_value(memory, pc.wrapping_sub(4))?;
    let has_failed = (-4095..0).contains(&(first as i64)) && first as i64 != -i64::from(libc::EINTR);
    (around[1] == SVC || (around[0] == SVC && !has_failed)).then(|| (number, pick(words, [0, 1, 2, 3, 4, 5])))
}

fn signal_frame(sp: u64, memory: &dyn Memory) -> Option<SignalFrame> {
    Some(SignalFrame {
        interrupted: Registers::of_kernel(&MACHINE, memory, sp.wrapping_add(SAVED_REGISTERS))?,
        info: sp,
        possible_faults: SignalFrame::ANY_FAULT,
        fault_address: memory.word(sp.wrapping_add(SAVED_REGISTERS - 8)),
    })
}

fn ends_in_call(file: &ElfFile, address: u64) -> bool {
    instruction_before(file, address).is_some_and(|bits| Word::new(address, bits).control().is_call())
}
