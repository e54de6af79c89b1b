//! Puts aarch64 code in the terms that all machines share.

use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{self, InstDecoder, Opcode, Operand as Op, ShiftStyle, SizeCode};

use super::FRAME_POINTER;
use crate::arch::fault::field;
use crate::arch::instructions::{Control, Effect, Instruction, InstructionSet, Operand, Pointer};

pub(in crate::arch) const WORD_BYTES: u64 = 4;
/// Where the stack pointer cannot be meant, its number stands for zero.
pub(super) const ZERO_REGISTER: u16 = 31;
const SYSTEM_CALL_REGISTER: u16 = 8;
const NOP: u32 = 0xd503_201f;
/// With two more bits for what may arrive there.
const BTI: u32 = 0xd503_241f;

pub(super) static INSTRUCTION_SET: InstructionSet = InstructionSet {
    decode: |code, address| {
        Box::new(words(code, address).map(|word| Instruction {
            address: word.address,
            next: word.address.wrapping_add(WORD_BYTES),
            control: word.control(),
        }))
    },
    effects: |code, address| words(code, address).next().map(|word| word.effects()).unwrap_or_default(),
    slot_of_plt_entry,
    idioms: &super::idioms::IDIOMS,
    // `mov w8, #number` and `mov x8, #number`.
    system_call_choices: |number| {
        let choice =
            |opcode: u32| (opcode | number << 5 | u32::from(SYSTEM_CALL_REGISTER)).to_le_bytes().to_vec();
        vec![choice(0x5280_0000), choice(0xd280_0000)]
    },
    system_call_register: SYSTEM_CALL_REGISTER,
    result_register: 0,
    frame_pointer: FRAME_POINTER,
};

/// One instruction.
#[derive(Clone, Copy)]
pub(in crate::arch) struct Word {
    pub address: u64,
    pub bits: u32,
    /// The decoder lacks SVE and SME, none of which branch.
    pub decoded: Option<a64::Instruction>,
}

pub(in crate::arch) fn words(code: &[u8], address: u64) -> impl Iterator<Item = Word> {
    let chunks = code.as_chunks().0.iter().zip(0u64..);
    chunks.map(move |(bytes, index)| {
        Word::new(address.wrapping_add(index * WORD_BYTES), u32::from_le_bytes(*bytes))
    })
}

impl Word {
    pub fn new(address: u64, bits: u32) -> Self {
        Self {
            address,
            bits,
            decoded: InstDecoder::default().decode(&mut U8Reader::new(&bits.to_le_bytes())).ok(),
        }
    }

    pub fn opcode(&self) -> Opcode {
        self.decoded.map_or(Opcode::Invalid, |decoded| decoded.opcode)
    }

    pub fn operands(&self) -> [Op; 4] {
        self.decoded.map_or([Op::Nothing; 4], |decoded| decoded.operands)
    }

    /// The address that it gives relative to its own.
    pub fn target(&self) -> Option<u64> {
        let from = if self.opcode() == Opcode::ADRP { self.address & !0xfff } else { self.address };
        self.operands().into_iter().find_map(|operand| match operand {
            Op::PCOffset(offset) => Some(from.wrapping_add_signed(offset)),
            _ => None,
        })
    }

    /// The extension of scalable vectors that it belongs to.
    pub fn scalable_extension(&self) -> Option<&'static str> {
        match (field(self.bits, 31, 1), field(self.bits, 25, 4)) {
            (_, 0b0010) => Some("SVE"),
            (1, 0) => Some("SME"),
            _ => None,
        }
    }

    pub fn control(&self) -> Control {
        use Opcode::*;
        let through = || whole(self.operands()[0]);
        match (self.opcode(), self.target()) {
            _ if self.bits == NOP => Control::Padding,
            _ if self.bits & !0xc0 == BTI => Control::LandingPad,
            // Signing the return address serves as one, and `pacm` goes with the signing that follows it.
            (PACIASP | PACIBSP | PACIASPPC | PACIBSPPC | PACM, _) => Control::LandingPad,
            (B, Some(target)) => Control::Jump { target, is_conditional: false },
            (Bcc(_) | BCcc(_) | CBZ | CBNZ | TBZ | TBNZ, Some(target)) => {
                Control::Jump { target, is_conditional: true }
            }
            (BL, Some(target)) => Control::Call(target),
            (BR | BRAA | BRAAZ | BRAB | BRABZ, _) => Control::JumpThrough(through()),
            (BLR | BLRAA | BLRAAZ | BLRAB | BLRABZ, _) => Control::CallThrough(through()),
            (RET | RETAA | RETAB | RETAASPPC | RETABSPPC | RETAASPPCR | RETABSPPCR, _) => Control::Return,
            (SVC, _) => Control::SystemCall,
            (BRK | HLT | UDF, _) => Control::Trap,
            _ => Control::Next,
        }
    }

    /// Whether it writes memory and no register but its base.
    fn is_plain_store(&self) -> bool {
        let name = self.opcode().to_string();
        name.starts_with("st") && !name.contains('x')
    }

    pub fn writes_memory(&self) -> bool {
        !self.opcode().to_string().starts_with("ld") || self.is_atomic()
    }

    /// Whether it reads, changes and writes memory in one step.
    pub fn is_atomic(&self) -> bool {
        use Opcode::*;
        matches!(self.opcode(), CAS(_) | CASB(_) | CASH(_) | CASP(_))
            || (self.bits & 0x3f20_0c00 == 0x3820_0000 && !matches!(self.opcode(), LDAPR | LDAPRB | LDAPRH))
    }

    fn effects(&self) -> Vec<Effect> {
        use Opcode::{ADD, ADR, ADRP, CBNZ, CBZ, CCMP, Invalid, ORR, SUB, SUBS, SVC};
        let copy = |to, from| vec![Effect::Copy { to: destination(to), from }];
        match (self.opcode(), self.operands()) {
            (Invalid, _) => vec![Effect::Clobber(field(self.bits, 0, 5) as u16)],
            (SVC, _) => vec![Effect::Clobber(0)],
            (CBZ | CBNZ | CCMP, [tested, ..]) | (SUBS, [Op::Register(_, ZERO_REGISTER), tested, ..]) => {
                vec![Effect::Test(whole(tested))]
            }
            _ if self.control() != Control::Next => Vec::new(),
            (ADR | ADRP, [to, ..]) => copy(to, self.literal().map_or(Operand::Other, Operand::Address)),
            (ORR, [to, Op::Register(_, ZERO_REGISTER), from, _]) => copy(to, whole(from)),
            (ADD | SUB, [to, Op::RegisterOrSP(SizeCode::X, base), amount, _])
                if immediate(amount).is_some() =>
            {
                let amount = immediate(amount).unwrap_or(0);
                let offset = if self.opcode() == ADD { amount } else { amount.wrapping_neg() };
                let pointer = Pointer { base: Some(base), offset };
                [copy(to, Operand::Address(pointer)), vec![Effect::Refer(pointer)]].concat()
            }
            (_, [to, ..]) => self.transfer().unwrap_or_else(|| copy(to, Operand::Other)),
        }
    }

    fn literal(&self) -> Option<Pointer> {
        self.target().map(|offset| Pointer { base: None, offset })
    }

    /// The effects of a load or a store.
    fn transfer(&self) -> Option<Vec<Effect>> {
        let at = |base, offset: i32| Some(Pointer { base: Some(base), offset: i64::from(offset) as u64 });
        let operands = self.operands();
        let (count, (pointer, moved_base)) = operands.iter().enumerate().find_map(|(index, operand)| {
            let addressing = match *operand {
                Op::RegPreIndex(base, offset, moves) => (at(base, offset), moves.then_some(base)),
                Op::RegPostIndex(base, _) | Op::RegPostIndexReg(base, _) => (at(base, 0), Some(base)),
                Op::RegRegOffset(..) => (None, None),
                Op::PCOffset(_) => (self.literal(), None),
                _ => return None,
            };
            Some((index, addressing))
        })?;
        let mut effects = Vec::from_iter(pointer.map(Effect::Refer));
        if let Some(at) = pointer.filter(|_| self.writes_memory()) {
            effects.push(Effect::Overwrite { at, bytes: operands[..count].iter().map(most_bytes).sum() });
        }
        use Opcode::{LDAR, LDP, LDR, LDUR};
        for (&register, index) in operands[..count].iter().zip(0..) {
            let pointer = pointer.map(|it| Pointer { offset: it.offset.wrapping_add(8 * index), ..it });
            let word = pointer.filter(|_| most_bytes(&register) == 8).map_or(Operand::Other, Operand::WordAt);
            effects.push(match self.opcode() {
                _ if self.is_plain_store() => Effect::Copy { to: word, from: whole(register) },
                LDR | LDUR | LDP | LDAR => Effect::Copy { to: destination(register), from: word },
                _ => Effect::Copy { to: destination(register), from: Operand::Other },
            });
        }
        effects.extend(moved_base.map(Effect::Clobber));
        Some(effects)
    }
}

/// The register of which it is all or half.
fn destination(operand: Op) -> Operand {
    match operand {
        Op::Register(_, ZERO_REGISTER) => Operand::Other,
        Op::Register(_, number) | Op::RegisterOrSP(_, number) => Operand::Register(number),
        _ => Operand::Other,
    }
}

fn whole(operand: Op) -> Operand {
    match operand {
        Op::RegShift(ShiftStyle::LSL, 0, size, number) => whole(Op::Register(size, number)),
        Op::Register(SizeCode::X, _) | Op::RegisterOrSP(SizeCode::X, _) => destination(operand),
        _ => Operand::Other,
    }
}

fn immediate(operand: Op) -> Option<u64> {
    match operand {
        Op::Immediate(value) => Some(value.into()),
        Op::ImmShift(value, shift) => u64::from(value).checked_shl(shift.into()),
        _ => None,
    }
}

fn most_bytes(register: &Op) -> u64 {
    match register {
        Op::Register(SizeCode::W, _) => 4,
        Op::Register(SizeCode::X, _) => 8,
        Op::SIMDRegisterGroup(..) => 64,
        _ => 16,
    }
}

/// An entry loads the slot's page into x16, and the slot into x17.
fn slot_of_plt_entry(code: &[u8], address: u64) -> Option<u64> {
    let mut entry = words(code, address).skip_while(|word| word.control() == Control::LandingPad);
    let (page, load) = (entry.next()?, entry.next()?);
    match (page.opcode(), page.operands()[0], load.opcode(), load.operands()) {
        (
            Opcode::ADRP,
            Op::Register(_, 16),
            Opcode::LDR,
            [Op::Register(_, 17), Op::RegPreIndex(16, offset, _), ..],
        ) => Some(page.target()?.wrapping_add_signed(offset.into())),
        _ => None,
    }
}
