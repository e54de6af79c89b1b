//! What the instruction at a fault was doing.

use iced_x86::{
    Decoder, DecoderOptions, Formatter, GasFormatter, Instruction, InstructionInfoFactory, OpAccess, Register,
};
use ldtrace_model::event::AccessKind;

use super::registers::dwarf_number;
use crate::arch::Registers;
use crate::arch::fault::{FaultingInstruction, MemoryAccess};
use crate::memory::Memory;

const LONGEST_INSTRUCTION: usize = 15;

fn instruction_at_pc(registers: &Registers, memory: &dyn Memory) -> Option<Instruction> {
    let pc = registers.pc()?;
    let mut bytes = [0; LONGEST_INSTRUCTION];
    let length = memory.read(pc, &mut bytes);
    let instruction = Decoder::with_ip(64, &bytes[..length], pc, DecoderOptions::NONE).decode();
    (!instruction.is_invalid()).then_some(instruction)
}

fn value_of(register: Register, registers: &Registers) -> Option<u64> {
    match register {
        Register::ES | Register::CS | Register::SS | Register::DS => Some(0),
        _ => registers.get(dwarf_number(register)?),
    }
}

pub(super) fn accesses(registers: &Registers, memory: &dyn Memory) -> Vec<MemoryAccess> {
    let Some(instruction) = instruction_at_pc(registers, memory) else { return Vec::new() };
    let mut factory = InstructionInfoFactory::new();
    let accesses = factory.info(&instruction).used_memory().iter().filter_map(|used| {
        let kind = match used.access() {
            OpAccess::Read | OpAccess::CondRead => AccessKind::Read,
            OpAccess::None | OpAccess::NoMemAccess => return None,
            _ => AccessKind::Write,
        };
        Some(MemoryAccess {
            kind,
            address: used.try_virtual_address(0, |register, _, _| value_of(register, registers))?,
            base_register: dwarf_number(used.base()),
        })
    });
    accesses.collect()
}

pub(super) fn decode_instruction(
    registers: &Registers,
    memory: &dyn Memory,
    reported: Option<u64>,
) -> Option<FaultingInstruction> {
    let instruction = instruction_at_pc(registers, memory)?;
    let value = |register, _, _| value_of(register, registers);
    let mut accesses = accesses(registers, memory).into_iter();
    let access = match reported {
        Some(address) => accesses.find(|access| access.reaches(address)),
        None => {
            let size = instruction.memory_size().size() as u64;
            accesses
                .find(|access| !is_canonical(access.address) || (size >= 16 && access.address % size != 0))
        }
    };
    // A jump to an address that cannot exist faults before it leaves.
    let access = access.or_else(|| {
        let address =
            jump_target(&instruction, registers, memory, value).filter(|&target| !is_canonical(target))?;
        reported.is_none().then_some(MemoryAccess { kind: AccessKind::Execute, address, base_register: None })
    });

    let mut formatter = GasFormatter::new();
    formatter.options_mut().set_uppercase_hex(false);
    formatter.options_mut().set_rip_relative_addresses(true);
    let mut text = String::new();
    formatter.format(&instruction, &mut text);
    let features = instruction.cpuid_features().iter().map(|feature| format!("{feature:?}"));
    let extension = features.rev().find(|name| !name.starts_with("INTEL") && name != "X64");
    Some(FaultingInstruction { text, access, extension })
}

fn jump_target(
    instruction: &Instruction,
    registers: &Registers,
    memory: &dyn Memory,
    value: impl FnMut(Register, usize, usize) -> Option<u64>,
) -> Option<u64> {
    if instruction.flow_control() == iced_x86::FlowControl::Return {
        return memory.word(registers.sp()?);
    }
    if !instruction.is_call_near_indirect() && !instruction.is_jmp_near_indirect() {
        return None;
    }
    match dwarf_number(instruction.op0_register()) {
        Some(number) => registers.get(number),
        None => memory.word(instruction.try_virtual_address(0, 0, value)?),
    }
}

fn is_canonical(address: u64) -> bool {
    matches!(address as i64 >> 47, 0 | -1)
}
