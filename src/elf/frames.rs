//! A file's call frame information: where its functions are, and how to step out of them.

use std::ops::Range;

use gimli::{BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry, LittleEndian};
use gimli::{Encoding, ParsedEhFrameHdr, Register, RegisterRule, UnwindContext, UnwindSection};
use object::{Object, ObjectSection};

use super::ElfFile;

pub type Reader<'a> = EndianSlice<'a, LittleEndian>;

pub struct FrameTables<'a> {
    pub section: EhFrame<Reader<'a>>,
    /// A static program may have none.
    index: Option<ParsedEhFrameHdr<Reader<'a>>>,
    bases: BaseAddresses,
}

/// One row of the tables.
pub struct FrameRule {
    pub cfa: CfaRule<usize>,
    pub registers: Vec<(Register, RegisterRule<usize>)>,
    pub return_address: Register,
    pub is_signal_frame: bool,
    pub encoding: Encoding,
}

impl<'a> FrameTables<'a> {
    pub fn of(file: &'a ElfFile) -> Option<Self> {
        let mut bases = BaseAddresses::default();
        let (index, address, bytes) = if let Some(index_address) = file.frame_index {
            bases = bases.set_eh_frame_hdr(index_address);
            let index = EhFrameHdr::new(file.bytes_at(index_address), LittleEndian).parse(&bases, 8).ok()?;
            let address = index.eh_frame_ptr().direct().ok()?;
            (Some(index), address, file.bytes_at(address))
        } else {
            let sections = file.sections()?;
            let section = sections.section_by_name(".eh_frame")?;
            (None, section.address(), section.data().ok()?)
        };
        let mut section = EhFrame::new(bytes, LittleEndian);
        // Only aarch64 uses the instruction that this enables, for signed return addresses.
        section.set_vendor(gimli::Vendor::AArch64);
        Some(Self { section, index, bases: bases.set_eh_frame(address) })
    }

    fn entry_at(&self, address: u64) -> Option<FrameDescriptionEntry<Reader<'a>>> {
        match self.index.as_ref().and_then(|index| index.table()) {
            Some(table) => {
                table.fde_for_address(&self.section, &self.bases, address, EhFrame::cie_from_offset)
            }
            None => self.section.fde_for_address(&self.bases, address, EhFrame::cie_from_offset),
        }
        .ok()
    }

    pub fn function_at(&self, address: u64) -> Option<Range<u64>> {
        self.entry_at(address).map(|entry| entry.initial_address()..entry.end_address())
    }

    pub fn rule_at(&self, address: u64, context: &mut UnwindContext<usize>) -> Option<FrameRule> {
        let entry = self.entry_at(address)?;
        let row = entry.unwind_info_for_address(&self.section, &self.bases, context, address).ok()?;
        Some(FrameRule {
            cfa: row.cfa().clone(),
            registers: row.registers().cloned().collect(),
            return_address: entry.cie().return_address_register(),
            is_signal_frame: entry.is_signal_trampoline(),
            encoding: entry.cie().encoding(),
        })
    }
}
