//! One row of the unwind tables, applied to one frame.

use gimli::{CfaRule, EvaluationResult, RegisterRule, UnwindExpression, Value};
use ldtrace_model::tables::FrameKind;

use super::Step;
use crate::arch::{PC, Registers, SP};
use crate::elf::{ElfFile, FrameRule, FrameTables};
use crate::memory::Memory;

const MAX_EXPRESSION_STEPS: u32 = 100;

pub struct Evaluation<'a> {
    pub file: &'a ElfFile,
    pub rule: &'a FrameRule,
    pub registers: &'a Registers,
    pub memory: &'a dyn Memory,
}

impl Evaluation<'_> {
    pub(super) fn step(&self, caller: &mut Registers) -> Option<Step> {
        let cfa = match &self.rule.cfa {
            CfaRule::RegisterAndOffset { register, offset } => {
                self.registers.get(register.0)?.wrapping_add_signed(*offset)
            }
            CfaRule::Expression(expression) => self.expression(expression, None)?,
        };
        *caller = self.registers.preserved();
        caller.set(SP, Some(cfa));
        for (register, rule) in &self.rule.registers {
            caller.set(register.0, self.recover(register.0, rule, cfa));
        }
        let machine = self.registers.machine();
        let column = self.rule.return_address;
        let pc = match self.rule.registers.iter().find(|(register, _)| *register == column) {
            None if machine.link_register.is_some() => self.registers.get(column.0)?,
            None | Some((_, RegisterRule::Undefined)) => return Some(Step::Outermost),
            Some(_) => caller.get(column.0)?,
        };
        caller.set(PC, Some(pc));
        Some(match (self.rule.is_signal_frame, pc) {
            (true, _) => Step::Caller(FrameKind::Interrupted),
            (false, 0) => Step::Outermost,
            (false, _) => Step::Caller(FrameKind::Caller),
        })
    }

    /// If the frame has a fixed size: where its return address is, or nothing for the outermost frame.
    pub fn fixed_return_slot(&self) -> Option<Option<u64>> {
        let CfaRule::RegisterAndOffset { register, offset } = self.rule.cfa else { return None };
        let sp = self.registers.sp().filter(|_| register.0 == self.registers.machine().stack_pointer)?;
        match self.rule.registers.iter().find(|(register, _)| *register == self.rule.return_address) {
            Some((_, RegisterRule::Offset(slot))) => {
                Some(Some(sp.wrapping_add_signed(offset.wrapping_add(*slot))))
            }
            None | Some((_, RegisterRule::Undefined)) if self.registers.machine().link_register.is_none() => {
                Some(None)
            }
            _ => None,
        }
    }

    fn recover(&self, register: u16, rule: &RegisterRule<usize>, cfa: u64) -> Option<u64> {
        match rule {
            RegisterRule::SameValue => self.registers.get(register),
            // In an x86-64 epilogue the slot is already popped, so a copy of the stack lacks it and the register has it.
            RegisterRule::Offset(offset)
                if self.registers.machine().link_register.is_none()
                    && Some(cfa.wrapping_add_signed(*offset)) < self.registers.sp() =>
            {
                self.registers.get(register)
            }
            RegisterRule::Offset(offset) => self.memory.word(cfa.wrapping_add_signed(*offset)),
            RegisterRule::ValOffset(offset) => Some(cfa.wrapping_add_signed(*offset)),
            RegisterRule::Register(other) => self.registers.get(other.0),
            RegisterRule::Expression(expression) => self.memory.word(self.expression(expression, Some(cfa))?),
            RegisterRule::ValExpression(expression) => self.expression(expression, Some(cfa)),
            _ => None,
        }
    }

    fn expression(&self, expression: &UnwindExpression<usize>, cfa: Option<u64>) -> Option<u64> {
        let tables = FrameTables::of(self.file)?;
        let mut evaluation = expression.get(&tables.section).ok()?.evaluation(self.rule.encoding);
        evaluation.set_max_iterations(MAX_EXPRESSION_STEPS);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa);
        }
        let mut state = evaluation.evaluate().ok()?;
        loop {
            state = match state {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresMemory { address, .. } => {
                    evaluation.resume_with_memory(Value::Generic(self.memory.word(address)?)).ok()?
                }
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(self.registers.get(register.0)?)).ok()?
                }
                _ => return None,
            };
        }
        match evaluation.as_result().first()?.location {
            gimli::Location::Address { address } => Some(address),
            _ => None,
        }
    }
}
