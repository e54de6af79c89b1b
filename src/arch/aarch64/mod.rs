use super::Registers;
use super::fault::{MemoryAccess, SignalFrame, decode_word, field, signed_field};
use super::machine::{Machine, SystemCall, caller_by_frame_record, instruction_before, pick, slots};
use crate::elf::ElfFile;
use crate::memory::{Memory, read_value};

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
    blocked_call,
    futex_call: 98,
    thread_pointer: None,
    caller_by_frame_pointer: |registers, memory| caller_by_frame_record(FRAME_POINTER, registers, memory),
    signal_returns: &[SIGNAL_RETURN],
    signal_frame,
    accesses: |registers, memory| access(registers, memory).into_iter().collect(),
    decode_fault: decode_word,
    instruction_set: None,
    ends_in_call,
};

/// The kernel has put the thread back at its `svc`, ready to call again. qemu leaves it just after.
fn blocked_call(words: &[u64], memory: &dyn Memory) -> Option<SystemCall> {
    const SVC: u32 = 0xd400_0001;
    let [number, pc] = pick(words, [8, 32]);
    let around: [u32; 2] = read_value(memory, pc.wrapping_sub(4))?;
    around.contains(&SVC).then(|| (number, pick(words, [0, 1, 2, 3, 4, 5])))
}

fn signal_frame(sp: u64, memory: &dyn Memory) -> Option<SignalFrame> {
    Some(SignalFrame {
        interrupted: Registers::of_kernel(&MACHINE, memory, sp.wrapping_add(SAVED_REGISTERS))?,
        info: sp,
        possible_faults: SignalFrame::ANY_FAULT,
        fault_address: memory.word(sp.wrapping_add(SAVED_REGISTERS - 8)),
    })
}

/// Loads and stores of one register or a pair, which is nearly all that compilers emit.
fn access(registers: &Registers, memory: &dyn Memory) -> Option<MemoryAccess> {
    let code: u32 = read_value(memory, registers.pc()?)?;
    let (is_vector, size, operation) = (field(code, 26, 1) == 1, field(code, 30, 2), field(code, 22, 2));
    let scale = if is_vector && operation >= 2 { 4 } else { size };
    let is_load = if is_vector { operation & 1 == 1 } else { operation != 0 };
    let (offset, is_load) =
        match (field(code, 27, 3), field(code, 24, 2), field(code, 21, 1), field(code, 10, 2)) {
            (0b111, 1, ..) => (field(code, 10, 12) << scale, is_load),
            // The offset is added afterwards.
            (0b111, 0, 0, 1) => (0, is_load),
            (0b111, 0, 0, _) => (signed_field(code, 12, 9), is_load),
            (0b111, 0, 1, 2) => (index_register(code, registers)? << (scale * field(code, 12, 1)), is_load),
            (0b101, 0 | 1, ..) => {
                let scale = 2 + if is_vector { size } else { size / 2 };
                let is_added_afterwards = field(code, 23, 2) == 1;
                (if is_added_afterwards { 0 } else { signed_field(code, 15, 7) << scale }, operation & 1 == 1)
            }
            _ => return None,
        };
    MemoryAccess::through(field(code, 5, 5) as u16, offset, is_load, registers)
}

fn index_register(code: u32, registers: &Registers) -> Option<u64> {
    const ZERO_REGISTER: u16 = 31;
    let number = field(code, 16, 5) as u16;
    let value = if number == ZERO_REGISTER { 0 } else { registers.get(number)? };
    Some(match field(code, 13, 3) {
        0b010 => u64::from(value as u32),
        0b110 => i64::from(value as i32) as u64,
        _ => value,
    })
}

fn ends_in_call(file: &ElfFile, address: u64) -> bool {
    const BL: (u32, u32) = (0xfc00_0000, 0x9400_0000);
    /// With and without pointer authentication.
    const BLR: (u32, u32) = (0xfeff_f000, 0xd63f_0000);
    instruction_before(file, address)
        .is_some_and(|code| [BL, BLR].iter().any(|(mask, bits)| code & mask == *bits))
}
