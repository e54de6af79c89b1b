//! What the instruction at a fault was doing, on any machine.

use ldtrace_model::event::AccessKind;
use ldtrace_model::signal::Signal;

use super::Registers;
use crate::memory::{Memory, read_value};

const WIDEST_ACCESS: u64 = 64;

pub struct FaultingInstruction {
    pub text: String,
    pub access: Option<MemoryAccess>,
    /// The extension of the instruction set that it belongs to, if it is not in every processor.
    pub extension: Option<String>,
}

pub struct MemoryAccess {
    pub kind: AccessKind,
    pub address: u64,
    pub base_register: Option<u16>,
}

impl MemoryAccess {
    pub(super) fn reaches(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < WIDEST_ACCESS
    }

    pub(super) fn through(base: u16, offset: u64, is_load: bool, registers: &Registers) -> Option<Self> {
        let kind = if is_load { AccessKind::Read } else { AccessKind::Write };
        Some(Self { kind, address: registers.get(base)?.wrapping_add(offset), base_register: Some(base) })
    }
}

/// What the kernel put on the stack to run a signal's handler.
pub struct SignalFrame {
    pub interrupted: Registers,
    /// Where its `siginfo_t` is. Most kernels fill that in only if the handler asked for it.
    pub info: u64,
    /// The faults that fit what the processor saved, the usual one first.
    pub possible_faults: &'static [Signal],
    /// That of the thread's latest fault, which may be an earlier one. A protection fault has none.
    pub fault_address: Option<u64>,
}

impl SignalFrame {
    pub(super) const ANY_FAULT: &[Signal] = &[Signal::SEGV, Signal::BUS, Signal::ILL, Signal::FPE];
}

/// `reported` is the address that the kernel gave. It gives none for a protection fault.
pub fn decode_fault(
    registers: &Registers,
    memory: &dyn Memory,
    reported: Option<u64>,
) -> Option<FaultingInstruction> {
    (registers.machine().decode_fault)(registers, memory, reported)
}

/// For machines whose instructions are all one 32-bit word. The text is only that word.
pub(super) fn decode_word(
    registers: &Registers,
    memory: &dyn Memory,
    reported: Option<u64>,
) -> Option<FaultingInstruction> {
    let mut accesses = (registers.machine().accesses)(registers, memory).into_iter();
    Some(FaultingInstruction {
        extension: None,
        text: format!(".inst {:#010x}", read_value::<u32>(memory, registers.pc()?)?),
        access: accesses.find(|access| reported.is_some_and(|address| access.reaches(address))),
    })
}

/// `width` bits of an instruction, from bit `lowest` up.
pub(super) fn field(code: u32, lowest: u32, width: u32) -> u64 {
    u64::from(code >> lowest) & ((1 << width) - 1)
}

pub(super) fn signed_field(code: u32, lowest: u32, width: u32) -> u64 {
    ((field(code, lowest, width) << (64 - width)) as i64 >> (64 - width)) as u64
}
