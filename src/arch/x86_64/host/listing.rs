//! The code that is to be patched, and every way into its middle.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use iced_x86::Instruction;

use crate::arch::instructions::Control;
use crate::arch::x86_64::instructions::{control, decode};
use crate::arch::{CodeSource, Disassembly};

const MAX_PADDING_BYTES: u64 = 32;
const MAX_TABLE_ENTRIES: usize = 4096;

pub(super) struct Listing<'a> {
    pub source: &'a dyn CodeSource,
    pub instructions: BTreeMap<u64, Instruction>,
    /// Each jump's target, with the jumps that lead there.
    pub jumps_to: BTreeMap<u64, BTreeSet<u64>>,
    /// Entered from somewhere that cannot be redirected: function entries and the cases of jump tables.
    pub entries: BTreeSet<u64>,
}

pub(super) fn is_padding(instruction: &Instruction) -> bool {
    control(instruction) == Control::Padding
}

pub(super) fn is_direct_jump(instruction: &Instruction) -> bool {
    matches!(control(instruction), Control::Jump { .. })
}

fn is_computed_jump(instruction: &Instruction) -> bool {
    instruction.is_jmp_near_indirect() && !instruction.is_ip_rel_memory_operand()
}

impl<'a> Listing<'a> {
    pub fn of(code: &Disassembly<'a>) -> Self {
        let mut listing = Self {
            source: code.source,
            instructions: BTreeMap::new(),
            jumps_to: BTreeMap::new(),
            entries: BTreeSet::new(),
        };
        code.parts.iter().for_each(|part| listing.add_part(part.clone()));
        listing
    }

    fn add_part(&mut self, part: Range<u64>) {
        let source = self.source;
        let within = |Range { start, end }| {
            decode(source.bytes_at(start), start).take_while(move |it| it.next_ip() <= end)
        };
        let body: Vec<_> = within(part.clone()).collect();
        let padding =
            within(part.end..part.end.saturating_add(MAX_PADDING_BYTES)).take_while(|instruction| {
                is_padding(instruction) && source.function_at(instruction.ip()).is_none()
            });
        self.instructions
            .extend(body.iter().copied().chain(padding).map(|instruction| (instruction.ip(), instruction)));
        self.entries.insert(part.start);

        let has_computed_jump = body.iter().any(is_computed_jump);
        for instruction in &body {
            if is_direct_jump(instruction) {
                self.jumps_to.entry(instruction.near_branch_target()).or_default().insert(instruction.ip());
            } else if has_computed_jump {
                self.add_possible_table(instruction);
            }
        }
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
}
