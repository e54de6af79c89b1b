//! Little-endian POWER, whose cores are read but whose jobs are not traced.

use ldtrace_model::event::AccessKind;

use super::Registers;
use super::fault::{MemoryAccess, SignalFrame, decode_word, field, signed_field};
use super::machine::{Machine, SystemCall, instruction_before, pick, slots};
use crate::elf::ElfFile;
use crate::memory::{Memory, read_value};

const LINK_REGISTER: u16 = 65;
/// Where a function saves the link register, in its caller's frame.
const SAVED_LINK: u64 = 16;
/// `addi r1, r1, 128; li r0, __NR_rt_sigreturn`.
const SIGNAL_RETURN: u64 = 0x3800_00ac_3821_0080;
/// `li r0, __NR_rt_sigreturn; sc`.
const QEMU_SIGNAL_RETURN: u64 = 0x4400_0002_3800_00ac;
/// A signal frame starts with this, and the `ucontext_t` follows. The second is qemu's.
const HANDLER_SPACES: [u64; 2] = [128, 144];
const CONTEXT_BYTES: u64 = 1696;
/// Two unused words and six instructions, after the contexts.
const TRAMPOLINE_BYTES: u64 = 40;
const SAVED_REGISTERS: u64 = 232;
const SAVED_FAULT_ADDRESS: u64 = 41;

pub static MACHINE: Machine = Machine {
    name: "ppc64le",
    elf_code: object::elf::EM_PPC64,
    register_names: &[
        "r0", "r1", "r2", "r3", "r4", "r5", "r6", "r7", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15",
        "r16", "r17", "r18", "r19", "r20", "r21", "r22", "r23", "r24", "r25", "r26", "r27", "r28", "r29",
        "r30", "r31", "lr", "ctr", "nip",
    ],
    arguments: &[3, 4, 5, 6, 7, 8, 9, 10],
    stack_pointer: 1,
    link_register: Some(LINK_REGISTER),
    // The kernel's unwind tables for a signal frame borrow number 67 for the pc.
    renumbered: &[(LINK_REGISTER, 32), (66, 33), (67, 34)],
    preserved: slots(13, 31),
    address_bits: &[u64::BITS],
    kernel_order: &[
        0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27,
        28, 29, 30, 31, 36, 35, 32,
    ],
    blocked_call,
    futex_call: 221,
    thread_pointer: Some(13),
    caller_by_frame_pointer: caller_by_back_chain,
    signal_returns: &[SIGNAL_RETURN, QEMU_SIGNAL_RETURN],
    signal_frame,
    accesses: |registers, memory| access(registers, memory).into_iter().collect(),
    decode_fault: decode_word,
    instruction_set: None,
    ends_in_call,
};

fn caller_by_back_chain(registers: &Registers, memory: &dyn Memory) -> Option<Registers> {
    let sp = memory.word(registers.sp()?)?;
    let pc = memory.word(sp.checked_add(SAVED_LINK)?).filter(|&pc| pc != 0)?;
    Some(Registers::unknown(&MACHINE).moved_to(pc, sp))
}

/// The kernel keeps the first argument apart, since the result takes its register. qemu has no result yet.
fn blocked_call(words: &[u64], memory: &dyn Memory) -> Option<SystemCall> {
    const SC_AND_SCV: [u32; 2] = [0x4400_0002, 0x4400_0001];
    let [number, pc, trap] = pick(words, [0, 32, 40]);
    let first = if trap == 0 { 3 } else { 34 };
    SC_AND_SCV
        .contains(&read_value(memory, pc.wrapping_sub(4))?)
        .then(|| (number, pick(words, [first, 4, 5, 6, 7, 8])))
}

fn signal_frame(sp: u64, memory: &dyn Memory) -> Option<SignalFrame> {
    let interrupted_sp = memory.word(sp)?;
    let mut contexts = HANDLER_SPACES.into_iter().map(|space| sp.wrapping_add(space));
    let context = contexts
        .find(|context| memory.word(context.wrapping_add(SAVED_REGISTERS + 8)) == Some(interrupted_sp))?;
    // A kernel with transactional memory saves two contexts. Either way, pointers to both parts follow.
    let mut pointers =
        [1, 2].into_iter().map(|count| context.wrapping_add(count * CONTEXT_BYTES + TRAMPOLINE_BYTES));
    let pointers = pointers.find(|address| memory.word(address.wrapping_add(8)) == Some(context));
    Some(SignalFrame {
        interrupted: Registers::of_kernel(&MACHINE, memory, context.wrapping_add(SAVED_REGISTERS))?,
        info: pointers.and_then(|address| memory.word(address)).unwrap_or(0),
        possible_faults: SignalFrame::ANY_FAULT,
        fault_address: memory.word(context.wrapping_add(SAVED_REGISTERS + 8 * SAVED_FAULT_ADDRESS)),
    })
}

/// Loads and stores of integers and floating-point numbers.
fn access(registers: &Registers, memory: &dyn Memory) -> Option<MemoryAccess> {
    let code: u32 = read_value(memory, registers.pc()?)?;
    let (base, index) = (field(code, 16, 5) as u16, field(code, 11, 5) as u16);
    let displacement = signed_field(code, 0, 16);
    let (offset, is_load) = match field(code, 26, 6) {
        opcode @ 32..=55 => (displacement, opcode & 4 == 0),
        opcode @ (58 | 62) => (displacement & !3, opcode == 58),
        // The forms that add two registers.
        31 if matches!(field(code, 1, 5), 21 | 23) => (registers.get(index)?, field(code, 8, 1) == 0),
        _ => return None,
    };
    // As a base, the first register stands for zero.
    if base == 0 {
        let kind = if is_load { AccessKind::Read } else { AccessKind::Write };
        return Some(MemoryAccess { kind, address: offset, base_register: None });
    }
    MemoryAccess::through(base, offset, is_load, registers)
}

fn ends_in_call(file: &ElfFile, address: u64) -> bool {
    const BRANCH_OPCODES: [u32; 3] = [16, 18, 19];
    instruction_before(file, address)
        .is_some_and(|code| BRANCH_OPCODES.contains(&(code >> 26)) && code & 1 == 1)
}
