use super::Registers;
use super::machine::{Machine, caller_by_frame_record, instruction_before, slots};
use crate::elf::ElfFile;
use crate::memory::Memory;

const FRAME_POINTER: u16 = 29;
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
    stack_pointer: 31,
    link_register: Some(30),
    renumbered: &[],
    preserved: slots(19, FRAME_POINTER),
    code_address_mask: (1 << 48) - 1,
    kernel_order: &[
        0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27,
        28, 29, 30, 31, 32,
    ],
    caller_by_frame_pointer: |registers, memory| caller_by_frame_record(FRAME_POINTER, registers, memory),
    interrupted_by_signal,
    ends_in_call,
};

fn interrupted_by_signal(registers: &Registers, memory: &dyn Memory) -> Option<Registers> {
    memory.word(registers.pc()?).filter(|&code| code == SIGNAL_RETURN)?;
    Registers::of_kernel(&MACHINE, memory, registers.sp()?.wrapping_add(SAVED_REGISTERS))
}

fn ends_in_call(file: &ElfFile, address: u64) -> bool {
    const BL: (u32, u32) = (0xfc00_0000, 0x9400_0000);
    /// With and without pointer authentication.
    const BLR: (u32, u32) = (0xfeff_f000, 0xd63f_0000);
    instruction_before(file, address)
        .is_some_and(|code| [BL, BLR].iter().any(|(mask, bits)| code & mask == *bits))
}
