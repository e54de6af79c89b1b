//! Decodes the functions that are to be probed, and learns every way into their middle.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::registers::dwarf_number;

/// The function itself, its cold part, and what it reaches by tail calls.
const MAX_PARTS: usize = 12;
const MAX_FUNCTION_BYTES: u64 = 256 << 10;
const MAX_PADDING_BYTES: u64 = 32;
const MAX_TABLE_ENTRIES: usize = 4096;

/// A file's code, by the file's own addresses.
pub trait CodeSource {
    fn bytes_at(&self, address: u64) -> &[u8];
    fn is_code(&self, address: u64) -> bool;
    fn function_at(&self, address: u64) -> Option<Range<u64>>;
    /// Whether callers enter here, rather than it being the start of a function's cold part.
    fn is_entry(&self, address: u64) -> bool;
    /// The file's own definition of the function in a GOT slot.
    fn own_function_behind(&self, slot: u64) -> Option<u64>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Return(u64),
    /// A jump to a function of another file.
    TailJump(u64),
}

pub struct IndirectCall {
    pub address: u64,
    pub return_address: u64,
    /// The DWARF number of the register that holds the callee.
    pub register: u16,
}

pub struct Disassembly<'a> {
    pub(super) source: &'a dyn CodeSource,
    pub(super) instructions: BTreeMap<u64, Instruction>,
    /// Each jump's target, with the jumps that lead there.
    pub(super) jumps_to: BTreeMap<u64, BTreeSet<u64>>,
    /// Entered from somewhere that cannot be redirected: function entries and the cases of jump tables.
    pub(super) entries: BTreeSet<u64>,
}

pub(super) fn decode(source: &dyn CodeSource, range: Range<u64>) -> impl Iterator<Item = Instruction> {
    let decoder = Decoder::with_ip(64, source.bytes_at(range.start), range.start, DecoderOptions::NONE);
    decoder
        .into_iter()
        .take_while(move |instruction| instruction.next_ip() <= range.end && !instruction.is_invalid())
}

pub(super) fn is_padding(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3)
}

pub(super) fn is_direct_jump(instruction: &Instruction) -> bool {
    instruction.op0_kind() == OpKind::NearBranch64 && instruction.flow_control() != FlowControl::Call
}

fn jumps_through_slot(instruction: &Instruction) -> Option<u64> {
    (instruction.is_jmp_near_indirect() && instruction.is_ip_rel_memory_operand())
        .then(|| instruction.ip_rel_memory_address())
}

pub(super) fn slot_of_plt_entry(source: &dyn CodeSource, address: u64) -> Option<u64> {
    jumps_through_slot(
        &decode(source, address..u64::MAX).find(|instruction| instruction.code() != Code::Endbr64)?,
    )
}

impl<'a> Disassembly<'a> {
    pub fn new(source: &'a dyn CodeSource) -> Self {
        Self { source, instructions: BTreeMap::new(), jumps_to: BTreeMap::new(), entries: BTreeSet::new() }
    }

    /// Decodes the function around the address, and all that it jumps to. Returns the ways out of it, or
    /// `None` if it is not plain compiled code, in which case it must not be patched.
    pub fn add_function(&mut self, address: u64) -> Option<Vec<Exit>> {
        let mut parts = vec![self.source.function_at(address)?];
        let mut exits = Vec::new();
        let mut next_part = 0;
        while let Some(part) = parts.get(next_part).cloned() {
            next_part += 1;
            for instruction in self.add_part(part)? {
                let target = if is_direct_jump(&instruction) {
                    let target = instruction.near_branch_target();
                    if parts.iter().any(|part| part.contains(&target)) {
                        continue;
                    }
                    slot_of_plt_entry(self.source, target)
                        .map_or(Some(target), |slot| self.source.own_function_behind(slot))
                } else if let Some(slot) = jumps_through_slot(&instruction) {
                    self.source.own_function_behind(slot)
                } else {
                    if instruction.flow_control() == FlowControl::Return {
                        exits.push(Exit::Return(instruction.ip()));
                    }
                    continue;
                };
                match target.and_then(|target| self.source.function_at(target)) {
                    Some(part) if parts.contains(&part) => {}
                    Some(_) if parts.len() == MAX_PARTS => return None,
                    Some(part) => parts.push(part),
                    None if instruction.flow_control() == FlowControl::ConditionalBranch => {}
                    None => exits.push(Exit::TailJump(instruction.ip())),
                }
            }
        }
        Some(exits)
    }

    fn add_part(&mut self, part: Range<u64>) -> Option<Vec<Instruction>> {
        if part.end - part.start > MAX_FUNCTION_BYTES {
            return None;
        }
        let body: Vec<_> = decode(self.source, part.clone()).collect();
        if body.last()?.next_ip() != part.end {
            return None;
        }
        let source = self.source;
        let padding =
            decode(source, part.end..part.end.saturating_add(MAX_PADDING_BYTES)).take_while(|instruction| {
                is_padding(instruction) && source.function_at(instruction.ip()).is_none()
            });
        self.instructions
            .extend(body.iter().copied().chain(padding).map(|instruction| (instruction.ip(), instruction)));
        self.entries.insert(part.start);

        let has_computed_jump = body.iter().any(|instruction| {
            instruction.is_jmp_near_indirect() && jumps_through_slot(instruction).is_none()
        });
        for instruction in &body {
            if is_direct_jump(instruction) {
                self.jumps_to.entry(instruction.near_branch_target()).or_default().insert(instruction.ip());
            } else if has_computed_jump {
                self.add_possible_table(instruction);
            }
        }
        Some(body)
    }

    /// Takes whatever the instruction points at for a jump table. A wrong guess only rules out a patch.
    fn add_possible_table(&mut self, instruction: &Instruction) {
        let (source, table) = (self.source, instruction.memory_displacement64());
        if source.is_code(table) {
            self.entries.insert(table);
        }
        let bytes = source.bytes_at(table);
        let relative = bytes
            .as_chunks()
            .0
            .iter()
            .map(|&entry| table.wrapping_add_signed(i32::from_le_bytes(entry).into()));
        let absolute = bytes.as_chunks().0.iter().map(|&entry| u64::from_le_bytes(entry));
        let is_code = |target: &u64| source.is_code(*target);
        if instruction.is_ip_rel_memory_operand() || instruction.memory_index_scale() == 8 {
            self.entries.extend(relative.take(MAX_TABLE_ENTRIES).take_while(is_code));
            self.entries.extend(absolute.take(MAX_TABLE_ENTRIES).take_while(is_code));
        }
    }

    /// An indirect call must still land on the function's `endbr64`.
    pub fn first_instruction(&self, entry: u64) -> u64 {
        match self.instructions.get(&entry) {
            Some(instruction) if instruction.code() == Code::Endbr64 => instruction.next_ip(),
            _ => entry,
        }
    }

    fn body(&self, address: u64) -> impl Iterator<Item = Instruction> {
        self.source.function_at(address).into_iter().flat_map(|function| decode(self.source, function))
    }

    pub fn first_callee(&self, function: u64) -> Option<u64> {
        self.body(function).find(Instruction::is_call_near).map(|call| call.near_branch_target())
    }

    pub fn calls_through_registers(&self, function: u64) -> Vec<IndirectCall> {
        let calls = self.body(function).filter(Instruction::is_call_near_indirect);
        calls
            .filter_map(|call| {
                let register = dwarf_number(call.op0_register())?;
                Some(IndirectCall { address: call.ip(), return_address: call.next_ip(), register })
            })
            .collect()
    }
}

/// The address after each place that makes this system call, where its arguments and its result are all in
/// registers. The code need have no symbols.
pub fn find_system_calls(source: &dyn CodeSource, code: Range<u64>, number: i64) -> Vec<u64> {
    const MOV_EAX: u8 = 0xb8;
    let pattern = [&[MOV_EAX][..], &(number as u32).to_le_bytes()].concat();
    let bytes = source.bytes_at(code.start);
    let offsets =
        memchr::memmem::find_iter(&bytes[..bytes.len().min((code.end - code.start) as usize)], &pattern);
    let calls = offsets.filter_map(|offset| {
        let address = code.start + offset as u64;
        let function = source.function_at(address)?;
        let mut rest = decode(source, function).skip_while(|instruction| instruction.ip() != address).skip(1);
        let ends_search = |instruction: &Instruction| {
            instruction.flow_control() != FlowControl::Next
                || instruction.op0_register().full_register() == Register::RAX
        };
        rest.find(ends_search)
            .filter(|instruction| instruction.code() == Code::Syscall)
            .map(|call| call.next_ip())
    });
    calls.collect()
}
