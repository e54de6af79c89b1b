//! Follows values through one function's machine code. A value is named only if every path agrees on it.

use std::collections::{BTreeMap, BTreeSet};

use super::instructions::{CodeSource, Control, Effect, Instruction, Operand, Pointer, Reader};
use super::values::{Origin, Place, Values};

/// What a function does with a call's result.
#[derive(Debug, Default)]
pub struct Fate {
    pub stored: Vec<Place>,
    pub is_tested: bool,
    pub is_returned: bool,
    /// Stored through a pointer that the function did not make itself.
    pub is_handed_back: bool,
}

struct Step {
    instruction: Instruction,
    effects: Vec<Effect>,
    /// `None` until a path to it is found.
    before: Option<Values>,
}

impl Step {
    /// Where it puts a register in memory, and which.
    fn stores(&self) -> impl Iterator<Item = (Pointer, u16)> {
        self.effects.iter().filter_map(|effect| match *effect {
            Effect::Copy { to: Operand::WordAt(pointer), from: Operand::Register(from) } => {
                Some((pointer, from))
            }
            _ => None,
        })
    }
}

pub struct Flow<'a> {
    reader: Reader<'a>,
    steps: BTreeMap<u64, Step>,
}

impl<'a> Flow<'a> {
    /// Of the function around the address.
    pub fn new(source: &'a dyn CodeSource, address: u64) -> Option<Self> {
        let reader = Reader::new(source)?;
        let function = reader.function_at(address)?;
        let steps = reader.decode(function.clone()).map(|instruction @ Instruction { address, .. }| {
            (address, Step { instruction, effects: reader.effects(address), before: None })
        });
        let mut flow = Self { reader, steps: steps.collect() };
        let mut entry = Values::default();
        if source.is_entry(function.start) {
            entry.registers.extend(reader.machine.arguments.iter().copied().zip((1..).map(Origin::Argument)));
        }
        flow.spread(function.start, entry);
        // Jump tables and exceptions lead to the rest, with anything in the registers.
        for address in flow.steps.keys().copied().collect::<Vec<_>>() {
            let step = &flow.steps[&address];
            if step.before.is_none() && step.instruction.control != Control::Padding {
                flow.spread(address, Values::default());
            }
        }
        Some(flow)
    }

    fn spread(&mut self, address: u64, values: Values) {
        let mut pending = vec![(address, values)];
        while let Some((address, mut values)) = pending.pop() {
            let Some(Step { instruction, effects, before }) = self.steps.get_mut(&address) else { continue };
            before.iter().for_each(|known| values.keep_common(known));
            if before.as_ref() != Some(&values) {
                let after = before.insert(values).after(self.reader, *instruction, effects);
                pending.extend(instruction.successors().map(|next| (next, after.clone())));
            }
        }
    }

    fn reached(&self) -> impl Iterator<Item = (&Step, &Values)> {
        self.steps.values().filter_map(|step| Some((step, step.before.as_ref()?)))
    }

    pub fn register_at(&self, address: u64, dwarf_number: u16) -> Option<Origin> {
        self.steps.get(&address)?.before.as_ref()?.in_register(dwarf_number)
    }

    /// Where the pointer came from that the call before this address went through, or that its callee jumped through.
    pub fn pointer_called_before(&self, return_address: u64) -> Option<Origin> {
        let call = self.steps.range(..return_address).next_back()?.1;
        let target = match call.instruction.control {
            Control::CallThrough(pointer) => return call.before.as_ref()?.origin(self.reader, pointer),
            Control::Call(target) => target,
            _ => return None,
        };
        if let Some(slot) = self.reader.slot_of_plt_entry(target) {
            return Some(Origin::Loaded(Place::Variable(slot)));
        }
        let callee = Flow::new(self.reader.source, target)?;
        let mut jumps = callee.reached().filter_map(|(step, values)| match step.instruction.control {
            Control::JumpThrough(pointer) => Some(values.origin(self.reader, pointer)),
            _ => None,
        });
        jumps.next().filter(|_| jumps.next().is_none())?
    }

    pub fn fate_of_result(&self, return_address: u64) -> Fate {
        let mut fate = Fate::default();
        for (step, values) in self.reached() {
            let is_result =
                |operand| values.origin(self.reader, operand) == Some(Origin::Result(return_address));
            for (pointer, _) in step.stores().filter(|&(_, from)| is_result(Operand::Register(from))) {
                let place = values.place(self.reader, pointer);
                let base = pointer.base.and_then(|base| values.in_register(base));
                fate.is_handed_back |=
                    place == Some(Place::Field(0)) && !matches!(base, Some(Origin::Result(_)));
                fate.stored.extend(place);
            }
            fate.is_tested |=
                step.effects.iter().any(|effect| matches!(*effect, Effect::Test(it) if is_result(it)));
            fate.is_returned |= step.instruction.control == Control::Return
                && is_result(Operand::Register(self.reader.set.result_register));
        }
        fate
    }

    /// The variables in which a pointer may be stored after this address, before the next call.
    pub fn next_stores(&self, address: u64) -> Vec<Place> {
        let (mut pending, mut seen, mut places) = (vec![address], BTreeSet::new(), Vec::new());
        while let Some(address) = pending.pop() {
            let step = self.steps.get(&address).filter(|_| seen.insert(address));
            let Some(step @ Step { instruction, before: Some(values), .. }) = step else { continue };
            let stored = step.stores().filter_map(|(pointer, _)| values.place(self.reader, pointer));
            places.extend(stored.filter(|place| !matches!(place, Place::Field(_))));
            pending.extend(instruction.successors().filter(|_| !instruction.control.is_call()));
        }
        places
    }

    pub fn variables_read(&self) -> impl Iterator<Item = u64> {
        self.reached().flat_map(move |(step, values)| {
            step.effects.iter().filter_map(move |effect| match *effect {
                Effect::Copy { from: Operand::WordAt(pointer), .. } => {
                    match values.place(self.reader, pointer)? {
                        Place::Variable(address) => Some(address),
                        _ => None,
                    }
                }
                _ => None,
            })
        })
    }

    /// The GOT slots and variables that the function uses, or calls through the PLT, in the order of its code.
    pub fn slots_used(&self) -> impl Iterator<Item = u64> {
        self.reached().filter_map(|(step, values)| match step.instruction.control {
            Control::Call(target) | Control::Jump { target, .. } => self.reader.slot_of_plt_entry(target),
            _ => step.effects.iter().find_map(|effect| match *effect {
                Effect::Refer(pointer) => match values.place(self.reader, pointer)? {
                    Place::Variable(address) => Some(address),
                    _ => None,
                },
                _ => None,
            }),
        })
    }
}
