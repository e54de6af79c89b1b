use super::Registers;
use super::machine::{Machine, instruction_before, slots};
use crate::elf::ElfFile;
use crate::memory::Memory;

const LINK_REGISTER: u16 = 65;
/// Where a function saves the link register, in its caller's frame.
const SAVED_LINK: u64 = 16;
/// `addi r1, r1, 128; li r0, __NR_rt_sigreturn`.
const SIGNAL_RETURN: u64 = 0x3800_00ac_3821_0080;
/// In a signal frame: after the space for the handler, and the start of the `ucontext_t`.
const SAVED_REGISTERS: u64 = 128 + 232;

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
    code_address_mask: u64::MAX,
    kernel_order: &[
        0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27,
        28, 29, 30, 31, 36, 35, 32,
    ],
    caller_by_frame_pointer: caller_by_back_chain,
    interrupted_by_signal,
    ends_in_call,
};

fn caller_by_back_chain(registers: &Registers, memory: &dyn Memory) -> Option<Registers> {
    let sp = memory.word(registers.sp()?)?;
    let pc = memory.word(sp.checked_add(SAVED_LINK)?).filter(|&pc| pc != 0)?;
    Some(Registers::unknown(&MACHINE).moved_to(pc, sp))
}

fn interrupted_by_signal(registers: &Registers, memory: &dyn Memory) -> Option<Registers> {
    memory.word(registers.pc()?).filter(|&code| code == SIGNAL_RETURN)?;
    Registers::of_kernel(&MACHINE, memory, registers.sp()?.wrapping_add(SAVED_REGISTERS))
}

fn ends_in_call(file: &ElfFile, address: u64) -> bool {
    const BRANCH_OPCODES: [u32; 3] = [16, 18, 19];
    instruction_before(file, address)
        .is_some_and(|code| BRANCH_OPCODES.contains(&(code >> 26)) && code & 1 == 1)
}
