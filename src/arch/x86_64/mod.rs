//! x86-64, as any host reads it.

mod fault;
mod frames;
mod idioms;
pub(super) mod instructions;
mod registers;

use frames::{SIGNAL_RETURN, ends_in_call, signal_frame};
use registers::{RBP, RBX, REGISTER_NAMES, RSP};

use super::machine::{Machine, SystemCall, caller_by_frame_record, pick, slots};

pub static MACHINE: Machine = Machine {
    name: "x86-64",
    elf_code: object::elf::EM_X86_64,
    register_names: &REGISTER_NAMES,
    arguments: &[5, 4, 1, 2, 8, 9],
    stack_pointer: RSP,
    link_register: None,
    renumbered: &[],
    preserved: 1 << RBX | 1 << RBP | slots(12, 15),
    address_bits: &[u64::BITS],
    kernel_order: &[10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16],
    blocked_call: |words, _| blocked_call(words),
    futex_call: 202,
    thread_pointer: Some(21),
    caller_by_frame_pointer: |registers, memory| caller_by_frame_record(RBP, registers, memory),
    signal_returns: &[SIGNAL_RETURN],
    signal_frame,
    accesses: fault::accesses,
    decode_fault: fault::decode_instruction,
    instruction_set: Some(&instructions::INSTRUCTION_SET),
    ends_in_call,
};

fn is_blocked(number: u64, result: u64) -> bool {
    /// What the kernel holds in place of the result of a call that it will start again.
    const RESTART_CODES: std::ops::RangeInclusive<i64> = -516..=-512;
    number as i64 >= 0
        && (RESTART_CODES.contains(&(result as i64)) || result as i64 == -i64::from(libc::EINTR))
}

fn blocked_call(words: &[u64]) -> Option<SystemCall> {
    let [result, number] = pick(words, [10, 15]);
    is_blocked(number, result).then(|| (number, pick(words, [14, 13, 12, 7, 9, 8])))
}
