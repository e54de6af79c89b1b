//! What ldtrace has to know of an instruction set and its calling convention.

use super::fault::{FaultingInstruction, MemoryAccess, SignalFrame};
use super::instructions::InstructionSet;
use super::{MACHINES, Registers};
use crate::elf::ElfFile;
use crate::memory::Memory;

/// Its number and arguments.
pub type SystemCall = (u64, [u64; 6]);

/// Registers are kept in slots. A general register's slot is its DWARF number, and the pc's is the last.
#[derive(Debug)]
pub struct Machine {
    pub name: &'static str,
    pub elf_code: object::elf::Machine,
    /// By slot.
    pub register_names: &'static [&'static str],
    /// The DWARF numbers of the registers that hold a function's first arguments.
    pub arguments: &'static [u16],
    pub stack_pointer: u16,
    /// Where a call leaves its return address, if not on the stack.
    pub link_register: Option<u16>,
    /// DWARF numbers that differ from their slots.
    pub(super) renumbered: &'static [(u16, u16)],
    /// A bit for each slot that a function must leave as it found it.
    pub(super) preserved: u64,
    /// How wide kernels make addresses, widest first. The bits above may hold a return address's signature.
    pub(super) address_bits: &'static [u32],
    /// For each slot, which word of the kernel's register set fills it.
    pub(super) kernel_order: &'static [usize],
    /// Given a thread's whole register set, the system call that it was stopped in.
    pub blocked_call: fn(&[u64], &dyn Memory) -> Option<SystemCall>,
    pub futex_call: u64,
    /// Which word of that set is the thread pointer. A core has aarch64's in a note of its own.
    pub thread_pointer: Option<usize>,
    pub caller_by_frame_pointer: fn(&Registers, &dyn Memory) -> Option<Registers>,
    /// The first eight bytes of the code to which a signal's handler returns.
    pub(super) signal_returns: &'static [u64],
    /// Given the stack pointer with which the handler returns there.
    pub signal_frame: fn(u64, &dyn Memory) -> Option<SignalFrame>,
    /// The memory that the next instruction uses.
    pub accesses: fn(&Registers, &dyn Memory) -> Vec<MemoryAccess>,
    /// The next instruction, given the address that the kernel reported for its fault.
    pub(super) decode_fault: fn(&Registers, &dyn Memory, Option<u64>) -> Option<FaultingInstruction>,
    /// Without one, values are not followed through its code.
    pub(super) instruction_set: Option<&'static InstructionSet>,
    /// Whether the code just before this address is a call.
    pub(super) ends_in_call: fn(&ElfFile, u64) -> bool,
}

impl PartialEq for Machine {
    fn eq(&self, other: &Self) -> bool {
        self.elf_code == other.elf_code
    }
}

impl Machine {
    pub fn with_elf_code(code: object::elf::Machine) -> Option<&'static Self> {
        MACHINES.into_iter().find(|machine| machine.elf_code == code)
    }

    /// The machine of a fault's stored registers: no two have as many.
    pub fn with_register_count(count: usize) -> Option<&'static Self> {
        MACHINES.into_iter().find(|machine| machine.register_names.len() == count)
    }

    /// How far a call lowers the stack.
    pub const fn call_push_bytes(&self) -> u64 {
        if self.link_register.is_some() { 0 } else { 8 }
    }

    /// The return address that was signed.
    pub fn without_signature(&self, signed: u64, is_code: impl Fn(u64) -> bool) -> u64 {
        let within = |bits: &u32| signed & u64::MAX >> (u64::BITS - bits);
        let mut candidates = self.address_bits.iter().map(within);
        let widest = candidates.clone().next().unwrap_or(signed);
        if self.address_bits.len() == 1 {
            widest
        } else {
            candidates.find(|&it| is_code(it)).unwrap_or(widest)
        }
    }

    /// The caller of a function that has not touched the stack yet.
    pub fn caller_at_entry(&self, registers: &Registers, memory: &dyn Memory) -> Option<Registers> {
        let sp = registers.sp()?;
        let (pc, sp) = match self.link_register {
            Some(link) => (registers.get(link)?, sp),
            None => (memory.word(sp)?, sp.checked_add(8)?),
        };
        Some(registers.preserved().moved_to(pc, sp))
    }

    /// If these are the registers of the code that ends a signal handler, those that the signal interrupted.
    pub fn interrupted_by_signal(&self, registers: &Registers, memory: &dyn Memory) -> Option<Registers> {
        memory.word(registers.pc()?).filter(|code| self.signal_returns.contains(code))?;
        (self.signal_frame)(registers.sp()?, memory).map(|frame| frame.interrupted)
    }

    /// Whether this could be a return address.
    pub fn follows_call(&self, file: &ElfFile, address: u64) -> bool {
        file.segment_at(address).is_some_and(|segment| segment.is_executable)
            && (self.ends_in_call)(file, address)
    }
}

/// A mask of the bits from `first` to `last`.
pub(super) const fn slots(first: u16, last: u16) -> u64 {
    (1 << (last + 1)) - (1 << first)
}

pub(super) fn pick<const N: usize>(words: &[u64], indices: [usize; N]) -> [u64; N] {
    indices.map(|index| words.get(index).copied().unwrap_or(0))
}

/// For machines whose instructions are all one 32-bit word.
pub(super) fn instruction_before(file: &ElfFile, address: u64) -> Option<u32> {
    file.bytes_at(address.wrapping_sub(4)).first_chunk().copied().map(u32::from_le_bytes)
}

/// Follows a record of the caller's frame pointer and the return address, as x86-64 and aarch64 chain them.
pub(super) fn caller_by_frame_record(
    frame_pointer: u16,
    registers: &Registers,
    memory: &dyn Memory,
) -> Option<Registers> {
    let machine = registers.machine();
    let frame =
        registers.get(frame_pointer).filter(|&frame| frame % 8 == 0 && Some(frame) >= registers.sp())?;
    let pc = memory.word(frame.checked_add(8)?).filter(|&pc| pc != 0)?;
    let mut caller = Registers::unknown(machine).moved_to(pc, frame.checked_add(16)?);
    caller.set(frame_pointer, memory.word(frame));
    Some(caller)
}
