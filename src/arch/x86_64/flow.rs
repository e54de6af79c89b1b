//! Follows values through one function's machine code. A value is named only if every path agrees on it.

use std::collections::BTreeMap;

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use super::code::{CodeSource, decode, is_direct_jump, is_padding, slot_of_plt_entry};
use super::registers::dwarf_number;

const MAX_FUNCTION_BYTES: u64 = 256 << 10;
/// By DWARF number.
const ARGUMENT_REGISTERS: [usize; 6] = [5, 4, 1, 2, 8, 9];
const CALLER_SAVED: [usize; 9] = [0, 1, 2, 4, 5, 8, 9, 10, 11];
const RESULT: usize = 0;

/// Addresses are the file's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Variable(u64),
    /// In whatever a variable points to.
    Behind {
        pointer: u64,
        offset: u64,
    },
    /// In some structure.
    Field(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Counted from one, among those that are integers or pointers.
    Argument(u8),
    /// Of the call that returns to this address.
    Result(u64),
    Loaded(Place),
    AddressOf(u64),
}

/// What a function does with a call's result.
#[derive(Debug, Default)]
pub struct Fate {
    pub stored: Vec<Place>,
    pub is_tested: bool,
    pub is_returned: bool,
    /// Stored through a pointer that the function did not make itself.
    pub is_handed_back: bool,
}

#[derive(Clone, Default, PartialEq)]
struct State {
    registers: [Option<Origin>; 16],
    stack: BTreeMap<(Register, u64), Origin>,
}

pub struct Flow<'a> {
    source: &'a dyn CodeSource,
    /// Each instruction, with the state before it.
    steps: BTreeMap<u64, (Instruction, Option<State>)>,
}

fn number(register: Register) -> Option<usize> {
    dwarf_number(register).map(usize::from)
}

fn stack_slot(instruction: &Instruction) -> Option<(Register, u64)> {
    let base = instruction.memory_base();
    (matches!(base, Register::RSP | Register::RBP) && instruction.memory_index() == Register::None)
        .then(|| (base, instruction.memory_displacement64()))
}

impl State {
    fn place(&self, instruction: &Instruction) -> Option<Place> {
        let (base, offset) = (instruction.memory_base(), instruction.memory_displacement64());
        if instruction.memory_index() != Register::None
            || instruction.segment_prefix() == Register::FS
            || base == Register::RSP
        {
            return None;
        }
        Some(match number(base).map(|base| self.registers[base]) {
            None => Place::Variable(offset),
            Some(Some(Origin::AddressOf(address))) => Place::Variable(address.wrapping_add(offset)),
            Some(Some(Origin::Loaded(Place::Variable(pointer)))) => Place::Behind { pointer, offset },
            // Below a frame pointer are the function's own variables.
            Some(_) if base == Register::RBP && (offset as i64) < 0 => return None,
            Some(_) => Place::Field(offset),
        })
    }

    /// Only whole 64-bit values are followed.
    fn operand(&self, instruction: &Instruction, index: u32) -> Option<Origin> {
        match instruction.try_op_kind(index).ok()? {
            OpKind::Register => {
                self.registers[number(Some(instruction.op_register(index)).filter(|it| it.is_gpr64())?)?]
            }
            OpKind::Memory if instruction.memory_size().size() == 8 => {
                let spilled = stack_slot(instruction).and_then(|slot| self.stack.get(&slot).copied());
                spilled.or_else(|| self.place(instruction).map(Origin::Loaded))
            }
            _ => None,
        }
    }

    fn after(&self, instruction: &Instruction, factory: &mut InstructionInfoFactory) -> Self {
        let mut next = self.clone();
        if matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall) {
            CALLER_SAVED.iter().for_each(|&register| next.registers[register] = None);
            next.registers[RESULT] = Some(Origin::Result(instruction.next_ip()));
            return next;
        }
        let is_write = |access| !matches!(access, OpAccess::Read | OpAccess::CondRead | OpAccess::None);
        let info = factory.info(instruction);
        for register in
            info.used_registers().iter().filter(|used| is_write(used.access())).map(|used| used.register())
        {
            number(register).into_iter().for_each(|register| next.registers[register] = None);
            next.stack.retain(|(base, _), _| *base != register.full_register());
        }
        // Once its address is taken, anyone may change a slot.
        let is_lea = instruction.mnemonic() == Mnemonic::Lea;
        if is_lea || info.used_memory().iter().any(|used| is_write(used.access())) {
            let size = instruction.memory_size().size().max(1) as u64;
            let overlaps = |(base, start): (Register, u64), slot: &(Register, u64)| {
                slot.0 == base && slot.1.wrapping_sub(start).wrapping_add(7) < size + 7
            };
            next.stack
                .retain(|slot, _| !stack_slot(instruction).is_some_and(|written| overlaps(written, slot)));
        }
        let value = match instruction.mnemonic() {
            Mnemonic::Mov => self.operand(instruction, 1),
            Mnemonic::Lea if instruction.is_ip_rel_memory_operand() => {
                Some(Origin::AddressOf(instruction.ip_rel_memory_address()))
            }
            _ => None,
        };
        match (value, number(instruction.op0_register())) {
            (Some(_), Some(register)) => next.registers[register] = value,
            (Some(value), None) => next.stack.extend(stack_slot(instruction).map(|slot| (slot, value))),
            (None, _) => {}
        }
        next
    }

    fn keep_common(&mut self, other: &Self) {
        for (own, other) in self.registers.iter_mut().zip(other.registers) {
            *own = own.filter(|_| *own == other);
        }
        self.stack.retain(|slot, value| other.stack.get(slot) == Some(value));
    }
}

fn successors(instruction: &Instruction) -> impl Iterator<Item = u64> + use<> {
    use FlowControl::{Exception, IndirectBranch, Return, UnconditionalBranch};
    let goes_on =
        !matches!(instruction.flow_control(), UnconditionalBranch | IndirectBranch | Return | Exception);
    goes_on
        .then(|| instruction.next_ip())
        .into_iter()
        .chain(is_direct_jump(instruction).then(|| instruction.near_branch_target()))
}

impl<'a> Flow<'a> {
    /// Of the function around the address.
    pub fn new(source: &'a dyn CodeSource, address: u64) -> Option<Self> {
        let function =
            source.function_at(address).filter(|range| range.end - range.start <= MAX_FUNCTION_BYTES)?;
        let steps =
            decode(source, function.clone()).map(|instruction| (instruction.ip(), (instruction, None)));
        let mut flow = Self { source, steps: steps.collect() };
        let mut entry = State::default();
        for (register, position) in
            ARGUMENT_REGISTERS.into_iter().zip(1..).filter(|_| source.is_entry(function.start))
        {
            entry.registers[register] = Some(Origin::Argument(position));
        }
        flow.spread(function.start, entry);
        // Jump tables and exceptions lead to the rest, with anything in the registers.
        for address in flow.steps.keys().copied().collect::<Vec<_>>() {
            if matches!(&flow.steps[&address], (instruction, None) if !is_padding(instruction)) {
                flow.spread(address, State::default());
            }
        }
        Some(flow)
    }

    fn spread(&mut self, address: u64, state: State) {
        let mut factory = InstructionInfoFactory::new();
        let mut pending = vec![(address, state)];
        while let Some((address, mut state)) = pending.pop() {
            let Some((instruction, known)) = self.steps.get_mut(&address) else { continue };
            known.iter().for_each(|known| state.keep_common(known));
            if known.as_ref() != Some(&state) {
                let after = known.insert(state).after(instruction, &mut factory);
                pending.extend(successors(instruction).map(|next| (next, after.clone())));
            }
        }
    }

    fn reached(&self) -> impl Iterator<Item = (&Instruction, &State)> {
        self.steps.values().filter_map(|(instruction, state)| Some((instruction, state.as_ref()?)))
    }

    pub fn register_at(&self, address: u64, dwarf_number: u16) -> Option<Origin> {
        *self.steps.get(&address)?.1.as_ref()?.registers.get(usize::from(dwarf_number))?
    }

    /// Where the pointer came from that the call before this address went through, or that its callee jumped through.
    pub fn pointer_called_before(&self, return_address: u64) -> Option<Origin> {
        let (call, state) = self.steps.range(..return_address).next_back()?.1;
        if call.is_call_near_indirect() {
            return state.as_ref()?.operand(call, 0);
        }
        let target = Some(call).filter(|call| call.is_call_near())?.near_branch_target();
        if let Some(slot) = slot_of_plt_entry(self.source, target) {
            return Some(Origin::Loaded(Place::Variable(slot)));
        }
        let callee = Flow::new(self.source, target)?;
        let mut jumps = callee.reached().filter(|(instruction, _)| instruction.is_jmp_near_indirect());
        let (jump, state) = jumps.next().filter(|_| jumps.next().is_none())?;
        state.operand(jump, 0)
    }

    pub fn fate_of_result(&self, return_address: u64) -> Fate {
        let result = Some(Origin::Result(return_address));
        let mut fate = Fate::default();
        for (instruction, state) in self.reached() {
            let has_result = |index| state.operand(instruction, index) == result;
            match instruction.mnemonic() {
                Mnemonic::Mov if instruction.op0_kind() == OpKind::Memory && has_result(1) => {
                    let base = number(instruction.memory_base()).and_then(|base| state.registers[base]);
                    fate.is_handed_back |= state.place(instruction) == Some(Place::Field(0))
                        && !matches!(base, Some(Origin::Result(_)));
                    fate.stored.extend(state.place(instruction));
                }
                Mnemonic::Test | Mnemonic::Cmp => fate.is_tested |= has_result(0),
                Mnemonic::Ret => fate.is_returned |= state.registers[RESULT] == result,
                _ => {}
            }
        }
        fate
    }

    /// The variables in which a pointer may be stored after this address, before the next call.
    pub fn next_stores(&self, address: u64) -> Vec<Place> {
        let (mut pending, mut seen, mut places) =
            (vec![address], std::collections::BTreeSet::new(), Vec::new());
        while let Some(address) = pending.pop() {
            let Some((instruction, Some(state))) = self.steps.get(&address).filter(|_| seen.insert(address))
            else {
                continue;
            };
            let stores_pointer = instruction.mnemonic() == Mnemonic::Mov
                && instruction.op0_kind() == OpKind::Memory
                && instruction.op1_register().is_gpr64();
            places.extend(
                state.place(instruction).filter(|place| stores_pointer && !matches!(place, Place::Field(_))),
            );
            if !matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall) {
                pending.extend(successors(instruction));
            }
        }
        places
    }

    /// The GOT slots and variables that the function reads, or calls through the PLT.
    pub fn slots_used(&self) -> impl Iterator<Item = u64> {
        self.steps.values().filter_map(|(instruction, _)| match instruction.op0_kind() {
            OpKind::NearBranch64 => slot_of_plt_entry(self.source, instruction.near_branch_target()),
            _ => instruction.is_ip_rel_memory_operand().then(|| instruction.ip_rel_memory_address()),
        })
    }
}

/// The first variable that this code reads.
pub fn first_variable_read(code: &[u8], address: u64) -> Option<u64> {
    let decoder = iced_x86::Decoder::with_ip(64, code, address, iced_x86::DecoderOptions::NONE);
    let mut body =
        decoder.into_iter().take_while(|instruction| instruction.flow_control() == FlowControl::Next);
    body.find(Instruction::is_ip_rel_memory_operand).map(|instruction| instruction.ip_rel_memory_address())
}
