//! Where the functions are, and which calls which.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::arch::instructions::{CodeSource, Control, Effect, Instruction, Operand, Pointer, Reader};

pub struct Outline {
    /// In order, without the padding between them.
    functions: Vec<Range<u64>>,
    /// The callee and the address of each direct call.
    calls: Vec<(u64, u64)>,
}

/// One instruction, for those who look for a place in a function.
#[derive(Clone, Copy)]
pub struct Step {
    pub address: u64,
    pub next: u64,
    pub callee: Option<u64>,
    /// Of a jump that is always taken.
    pub jump_target: Option<u64>,
    pub is_system_call: bool,
}

/// What an instruction does with a whole word. A field goes by its offset.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Move {
    Register { to: u16, from: u16 },
    LoadField(u64),
    StoreField(u64, u16),
}

impl Step {
    pub fn moves(&self, source: &dyn CodeSource) -> Option<Move> {
        let reader = Reader::new(source)?;
        let field = |Pointer { base, offset }| {
            base.filter(|&it| it != reader.machine.stack_pointer).and(Some(offset))
        };
        reader.effects(self.address).into_iter().find_map(|effect| match effect {
            Effect::Copy { to: Operand::Register(to), from: Operand::Register(from) } => {
                Some(Move::Register { to, from })
            }
            Effect::Copy { to: Operand::Register(_), from: Operand::WordAt(at) } => {
                field(at).map(Move::LoadField)
            }
            Effect::Copy { to: Operand::WordAt(at), from: Operand::Register(from) } => {
                Some(Move::StoreField(field(at)?, from))
            }
            _ => None,
        })
    }
}

impl From<&Instruction> for Step {
    fn from(&Instruction { address, next, control }: &Instruction) -> Self {
        let (callee, jump_target) = match control {
            Control::Call(callee) => (Some(callee), None),
            Control::Jump { target, is_conditional: false } => (None, Some(target)),
            _ => (None, None),
        };
        Self { address, next, callee, jump_target, is_system_call: control == Control::SystemCall }
    }
}

impl Outline {
    /// A function starts wherever something is exported, called or pointed at, or is jumped to from another.
    /// `exported` leads from each symbol's start to its end, and `pointers` are those in the file's data.
    pub fn new(
        source: &dyn CodeSource,
        code: Range<u64>,
        exported: &BTreeMap<u64, u64>,
        pointers: impl Iterator<Item = u64>,
    ) -> Option<Self> {
        let reader = Reader::new(source)?;
        let instructions: Vec<_> = reader.decode(code.clone()).collect();
        let (steps, end) = (|| instructions.iter().map(Step::from), instructions.last()?.next);
        let bytes = source.bytes_at(code.start).get(..(end - code.start) as usize)?;
        let may_start = |&address: &u64| {
            (code.start..end).contains(&address)
                && exported.range(..address).next_back().is_none_or(|(_, &end)| end <= address)
        };
        let calls: Vec<_> = steps().filter_map(|step| Some((step.callee?, step.address))).collect();
        let mut starts: Vec<_> = calls.iter().map(|&(callee, _)| callee).chain(pointers).collect();
        starts.extend(exported.iter().flat_map(|(&start, &end)| [start, end]));
        starts.extend((reader.set.idioms.addresses_taken)(bytes, code.start));
        starts.sort_unstable();
        starts.dedup();
        starts.retain(may_start);

        let part_of = |address| starts.partition_point(|&start| start <= address);
        // What precedes every function is their cold parts, which jump back into the middle.
        let leaves_function = |from, to| ![0, part_of(to)].contains(&part_of(from));
        let tail_callees =
            steps().filter_map(|step| step.jump_target.filter(|&to| leaves_function(step.address, to)));
        let tail_callees: Vec<_> = tail_callees.filter(may_start).collect();
        starts.extend(tail_callees.into_iter().chain([end]));
        starts.sort_unstable();

        let functions = starts.windows(2).filter_map(|pair| {
            let [first, last] =
                [pair[0], pair[1]].map(|at| instructions.partition_point(|it| it.address < at));
            let mut body = instructions[first..last].iter().filter(|it| it.control != Control::Padding);
            let first = body.next()?;
            Some(first.address..body.next_back().unwrap_or(first).next)
        });
        Some(Self { functions: functions.collect(), calls })
    }

    pub fn function_at(&self, address: u64) -> Option<Range<u64>> {
        let index = self.functions.partition_point(|function| function.end <= address);
        self.functions.get(index).filter(|function| function.contains(&address)).cloned()
    }

    /// Of the function around the address.
    pub fn steps(&self, source: &dyn CodeSource, address: u64) -> Vec<Step> {
        let function = Reader::new(source).zip(self.function_at(address));
        function
            .into_iter()
            .flat_map(|(reader, range)| reader.decode(range))
            .map(|it| Step::from(&it))
            .collect()
    }

    /// The start of the function that holds each call of this one.
    pub fn callers_of(&self, function: u64) -> impl Iterator<Item = u64> {
        let calls = self.calls.iter().filter(move |&&(callee, _)| callee == function);
        calls.filter_map(|&(_, address)| Some(self.function_at(address)?.start))
    }
}
