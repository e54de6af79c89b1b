//! The values of a frame's integer and pointer arguments, where DWARF says exactly where they are.

use gimli::{
    AttributeValue, DebuggingInformationEntry, EvaluationResult, Expression, Location, UnitRef, Value,
};

use crate::arch::Registers;
use crate::elf::Reader;
use crate::memory::Memory;

const MAX_STEPS: u32 = 100;
/// Of typedefs and qualifiers around a type, and of a declaration's origins.
const MAX_INDIRECTIONS: usize = 16;

type Entry<'a> = DebuggingInformationEntry<Reader<'a>>;

pub struct FrameState<'a> {
    /// In the file.
    pub address: u64,
    pub bias: u64,
    pub registers: &'a Registers,
    pub canonical_frame_address: Option<u64>,
    pub memory: &'a dyn Memory,
}

/// One list for the function, then one for each that is inlined at the address.
pub(super) fn read(unit: UnitRef<Reader>, frame: &FrameState) -> Option<Vec<Vec<(String, String)>>> {
    let mut functions: Vec<Vec<_>> = Vec::new();
    let (mut cursor, mut outer_depth, mut inner_depth, mut frame_base) = (unit.entries(), None, None, None);
    while let Some(entry) = cursor.next_dfs().ok()? {
        // A nested function, as Fortran has them, may lie outside the code of its parent.
        if outer_depth.is_some_and(|outer| entry.depth() <= outer) {
            break;
        }
        inner_depth = inner_depth.filter(|&inner| entry.depth() > inner);
        match entry.tag() {
            gimli::DW_TAG_subprogram | gimli::DW_TAG_inlined_subroutine
                if covers(unit, entry, frame.address) =>
            {
                if *outer_depth.get_or_insert(entry.depth()) == entry.depth() {
                    frame_base = frame
                        .evaluate(unit, entry, gimli::DW_AT_frame_base, None)
                        .and_then(|it| frame.base(it));
                }
                inner_depth = Some(entry.depth());
                functions.push(Vec::new());
            }
            gimli::DW_TAG_formal_parameter if inner_depth == Some(entry.depth() - 1) => {
                functions.last_mut()?.extend(frame.argument(unit, entry, frame_base));
            }
            _ => {}
        }
    }
    Some(functions)
}

fn covers<'a>(unit: UnitRef<Reader<'a>>, entry: &Entry<'a>, address: u64) -> bool {
    let Ok(mut ranges) = unit.die_ranges(entry) else { return false };
    std::iter::from_fn(|| ranges.next().ok()?).any(|range| (range.begin..range.end).contains(&address))
}

fn referenced<'a>(unit: UnitRef<Reader<'a>>, value: AttributeValue<Reader<'a>>) -> Option<Entry<'a>> {
    let AttributeValue::UnitRef(offset) = value else { return None };
    unit.entry(offset).ok()
}

/// An inlined or specialised function leaves names and types to its abstract declaration.
fn inherited<'a>(
    unit: UnitRef<Reader<'a>>,
    entry: &Entry<'a>,
    name: gimli::DwAt,
) -> Option<AttributeValue<Reader<'a>>> {
    let origin = |entry: &Entry<'a>| referenced(unit, entry.attr_value(gimli::DW_AT_abstract_origin)?);
    std::iter::successors(Some(entry.clone()), origin)
        .take(MAX_INDIRECTIONS)
        .find_map(|entry| entry.attr_value(name))
}

/// Shows the low bytes of a word as a value of the type, if that is an integer or a pointer.
fn show<'a>(unit: UnitRef<Reader<'a>>, declared: AttributeValue<Reader<'a>>, word: u64) -> Option<String> {
    let inner = |entry: &Entry<'a>| referenced(unit, entry.attr_value(gimli::DW_AT_type)?);
    for entry in std::iter::successors(referenced(unit, declared), inner).take(MAX_INDIRECTIONS) {
        let unused_bits = || {
            64u64
                .checked_sub(entry.attr_value(gimli::DW_AT_byte_size)?.udata_value()?.checked_mul(8)?)
                .filter(|&bits| bits < 64)
        };
        match (entry.tag(), entry.attr_value(gimli::DW_AT_encoding)) {
            (
                gimli::DW_TAG_pointer_type
                | gimli::DW_TAG_reference_type
                | gimli::DW_TAG_rvalue_reference_type,
                _,
            ) => {
                return Some(format!("{word:#x}"));
            }
            (gimli::DW_TAG_base_type, Some(AttributeValue::Encoding(encoding))) => {
                let bits = unused_bits()?;
                return match encoding {
                    gimli::DW_ATE_signed | gimli::DW_ATE_signed_char => {
                        Some(((word << bits) as i64 >> bits).to_string())
                    }
                    gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char | gimli::DW_ATE_boolean => {
                        Some((word << bits >> bits).to_string())
                    }
                    _ => None,
                };
            }
            (
                gimli::DW_TAG_typedef
                | gimli::DW_TAG_const_type
                | gimli::DW_TAG_volatile_type
                | gimli::DW_TAG_restrict_type
                | gimli::DW_TAG_enumeration_type,
                _,
            ) => {}
            _ => break,
        }
    }
    None
}

impl FrameState<'_> {
    fn argument<'a>(
        &self,
        unit: UnitRef<Reader<'a>>,
        entry: &Entry<'a>,
        frame_base: Option<u64>,
    ) -> Option<(String, String)> {
        let word = match self.evaluate(unit, entry, gimli::DW_AT_location, frame_base)? {
            Location::Address { address } => self.memory.word(address)?,
            location => self.base(location)?,
        };
        let name = unit.attr_string(inherited(unit, entry, gimli::DW_AT_name)?).ok()?;
        Some((
            name.to_string_lossy().into_owned(),
            show(unit, inherited(unit, entry, gimli::DW_AT_type)?, word)?,
        ))
    }

    fn base(&self, location: Location<Reader>) -> Option<u64> {
        match location {
            Location::Register { register } => self.registers.get(register.0),
            Location::Address { address } => Some(address),
            Location::Value { value } => value.to_u64(u64::MAX).ok(),
            _ => None,
        }
    }

    fn expression<'a>(
        &self,
        unit: UnitRef<Reader<'a>>,
        value: AttributeValue<Reader<'a>>,
    ) -> Option<Expression<Reader<'a>>> {
        value.exprloc_value().or_else(|| {
            let mut list = unit.attr_locations(value).ok()??;
            let mut entries = std::iter::from_fn(|| list.next().ok()?);
            entries
                .find(|entry| (entry.range.begin..entry.range.end).contains(&self.address))
                .map(|entry| entry.data)
        })
    }

    /// A value that the function had only at its entry is lost, and is not guessed.
    fn evaluate<'a>(
        &self,
        unit: UnitRef<Reader<'a>>,
        entry: &Entry<'a>,
        name: gimli::DwAt,
        frame_base: Option<u64>,
    ) -> Option<Location<Reader<'a>>> {
        let mut evaluation = self.expression(unit, entry.attr_value(name)?)?.evaluation(unit.encoding());
        evaluation.set_max_iterations(MAX_STEPS);
        let mut state = evaluation.evaluate().ok()?;
        loop {
            let resumed = match state {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                    evaluation.resume_with_memory(Value::Generic(self.memory.word(address)?))
                }
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(self.registers.get(register.0)?))
                }
                EvaluationResult::RequiresFrameBase => evaluation.resume_with_frame_base(frame_base?),
                EvaluationResult::RequiresCallFrameCfa => {
                    evaluation.resume_with_call_frame_cfa(self.canonical_frame_address?)
                }
                EvaluationResult::RequiresRelocatedAddress(address) => {
                    evaluation.resume_with_relocated_address(address.wrapping_add(self.bias))
                }
                _ => return None,
            };
            state = resumed.ok()?;
        }
        match evaluation.as_result() {
            [whole] => Some(whole.location),
            _ => None,
        }
    }
}
