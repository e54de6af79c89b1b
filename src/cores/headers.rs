//! The start of an ELF file, as far as it is at hand. A core has the first page of each.

use ldtrace_probes::layout::PAGE;
use object::LittleEndian as Le;
use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::elf::{FileHeader, ProgramHeader};

use super::dump::Dump;
use crate::memory::Memory;

pub struct Headers<'a> {
    bytes: &'a [u8],
    pub file: &'a FileHeader64<Le>,
    pub segments: &'a [ProgramHeader64<Le>],
}

impl<'a> Headers<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let file = FileHeader64::<Le>::parse(bytes).ok().filter(|header| header.is_little_endian())?;
        Some(Self { bytes, file, segments: file.program_headers(Le, bytes).unwrap_or_default() })
    }

    pub fn address_of(&self, kind: elf::ProgramType) -> Option<u64> {
        self.segments.iter().find(|segment| segment.p_type(Le) == kind).map(|segment| segment.p_vaddr(Le))
    }

    /// The section headers come last.
    pub fn file_length(&self) -> usize {
        let table = usize::from(self.file.e_shnum(Le)) * usize::from(self.file.e_shentsize(Le));
        (self.file.e_shoff(Le) as usize).saturating_add(table)
    }

    pub fn build_id(&self) -> Option<&'a [u8]> {
        let notes = self.segments.iter().filter_map(|segment| segment.notes(Le, self.bytes).ok()?);
        let mut notes = notes.flat_map(|notes| notes.map_while(Result::ok));
        let note =
            notes.find(|note| note.name() == elf::ELF_NOTE_GNU && note.n_type(Le) == elf::NT_GNU_BUILD_ID);
        note.map(|note| note.desc())
    }
}

pub fn first_page(dump: &Dump, address: u64) -> Vec<u8> {
    let mut page = vec![0; PAGE];
    let length = dump.read(address, &mut page);
    page.truncate(length);
    page
}
