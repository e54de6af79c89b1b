//! Puts x86-64 code in the terms that all machines share.

use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, InstructionInfoFactory, Mnemonic};
use iced_x86::{OpAccess, OpKind, Register};

use super::registers::{RAX, RBP, dwarf_number};
use crate::arch::instructions::{Control, Effect, Instruction, InstructionSet, Operand, Pointer};

const MOV_EAX: u8 = 0xb8;

pub(super) static INSTRUCTION_SET: InstructionSet = InstructionSet {
    decode: |code, address| {
        let plain = |it: iced_x86::Instruction| Instruction {
            address: it.ip(),
            next: it.next_ip(),
            control: control(&it),
        };
        Box::new(decode(code, address).map(plain))
    },
    effects: |code, address| decode(code, address).next().map(|it| effects(&it)).unwrap_or_default(),
    slot_of_plt_entry,
    idioms: &super::idioms::IDIOMS,
    system_call_choices: |number| vec![[&[MOV_EAX][..], &number.to_le_bytes()].concat()],
    system_call_register: RAX,
    result_register: RAX,
    frame_pointer: RBP,
};

pub(in crate::arch) fn decode(code: &[u8], address: u64) -> impl Iterator<Item = iced_x86::Instruction> {
    let decoder = Decoder::with_ip(64, code, address, DecoderOptions::NONE);
    decoder.into_iter().take_while(|instruction| !instruction.is_invalid())
}

pub(in crate::arch) fn control(instruction: &iced_x86::Instruction) -> Control {
    let is_direct = instruction.op0_kind() == OpKind::NearBranch64;
    match instruction.flow_control() {
        _ if matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3) => Control::Padding,
        _ if instruction.code() == Code::Endbr64 => Control::LandingPad,
        FlowControl::Call if is_direct => Control::Call(instruction.near_branch_target()),
        FlowControl::Call | FlowControl::Interrupt => Control::SystemCall,
        FlowControl::IndirectCall => Control::CallThrough(operand(instruction, 0)),
        FlowControl::IndirectBranch => Control::JumpThrough(operand(instruction, 0)),
        FlowControl::Return => Control::Return,
        FlowControl::Exception => Control::Trap,
        flow if is_direct => Control::Jump {
            target: instruction.near_branch_target(),
            is_conditional: flow != FlowControl::UnconditionalBranch,
        },
        _ => Control::Next,
    }
}

fn slot_of_plt_entry(code: &[u8], address: u64) -> Option<u64> {
    match decode(code, address).map(|it| control(&it)).find(|&it| it != Control::LandingPad)? {
        Control::JumpThrough(operand) => operand.slot(),
        _ => None,
    }
}

fn pointer(instruction: &iced_x86::Instruction) -> Option<Pointer> {
    let is_plain = instruction.op_kinds().any(|kind| kind == OpKind::Memory)
        && instruction.memory_index() == Register::None
        && instruction.segment_prefix() != Register::FS;
    let (base, offset) = (dwarf_number(instruction.memory_base()), instruction.memory_displacement64());
    is_plain.then_some(Pointer { base, offset })
}

pub(in crate::arch) fn operand(instruction: &iced_x86::Instruction, index: u32) -> Operand {
    let operand = match instruction.try_op_kind(index) {
        Ok(OpKind::Register) if instruction.op_register(index).is_gpr64() => {
            dwarf_number(instruction.op_register(index)).map(Operand::Register)
        }
        Ok(OpKind::Memory) if instruction.mnemonic() == Mnemonic::Lea => {
            pointer(instruction).map(Operand::Address)
        }
        Ok(OpKind::Memory) if instruction.memory_size().size() == 8 => {
            pointer(instruction).map(Operand::WordAt)
        }
        _ => None,
    };
    operand.unwrap_or(Operand::Other)
}

fn effects(instruction: &iced_x86::Instruction) -> Vec<Effect> {
    let is_write = |access| !matches!(access, OpAccess::Read | OpAccess::CondRead | OpAccess::None);
    let mut factory = InstructionInfoFactory::new();
    let info = factory.info(instruction);
    let written = info.used_registers().iter().filter(|used| is_write(used.access()));
    let mut effects: Vec<_> =
        written.filter_map(|used| dwarf_number(used.register())).map(Effect::Clobber).collect();
    if let Some(at) = pointer(instruction) {
        effects.push(Effect::Refer(at));
        if info.used_memory().iter().any(|used| is_write(used.access())) {
            effects.push(Effect::Overwrite { at, bytes: instruction.memory_size().size().max(1) as u64 });
        }
    }
    effects.extend(match instruction.mnemonic() {
        Mnemonic::Mov | Mnemonic::Lea => {
            Some(Effect::Copy { to: operand(instruction, 0), from: operand(instruction, 1) })
        }
        Mnemonic::Test | Mnemonic::Cmp => Some(Effect::Test(operand(instruction, 0))),
        _ => None,
    });
    effects
}
