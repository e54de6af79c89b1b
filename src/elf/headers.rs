//! A file's headers, and the identity that follows from them.

use ldtrace_model::tables::FileIdentity;
use object::LittleEndian as Le;
use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use xxhash_rust::xxh3::Xxh3;

/// Of each table that goes into a file's identity.
const MAX_HASHED_BYTES: usize = 16 << 10;

pub struct Headers<'a> {
    bytes: &'a [u8],
    pub file: &'a FileHeader64<Le>,
    pub segments: &'a [ProgramHeader64<Le>],
}

impl<'a> Headers<'a> {
    /// It has no segments if their table is not in `bytes`, as in a core, which has only a file's first page.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let file = FileHeader64::<Le>::parse(bytes).ok().filter(|header| header.is_little_endian())?;
        Some(Self { bytes, file, segments: file.program_headers(Le, bytes).unwrap_or_default() })
    }

    pub fn is_whole(&self) -> bool {
        self.file.program_headers(Le, self.bytes).is_ok()
    }

    pub fn of_type(&self, wanted: elf::ProgramType) -> impl Iterator<Item = &'a ProgramHeader64<Le>> {
        self.segments.iter().filter(move |segment| segment.p_type(Le) == wanted)
    }

    pub fn address_of(&self, kind: elf::ProgramType) -> Option<u64> {
        self.of_type(kind).next().map(|segment| segment.p_vaddr(Le))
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

    pub fn identity(&self) -> FileIdentity {
        let bytes = self.bytes;
        let mut hash = Xxh3::new();
        hash.update(object::bytes_of(self.file));
        hash.update(object::bytes_of_slice(self.segments));
        let sections = self.file.section_headers(Le, bytes).unwrap_or_default();
        hash.update(object::bytes_of_slice(sections));
        let has_build_id = self.build_id().is_some();
        // Without a build id, two files may differ in nothing but their names for things.
        let symbols = sections.iter().filter(|section| {
            section.sh_type(Le) == elf::SHT_DYNSYM
                || (section.sh_type(Le) == elf::SHT_STRTAB && !has_build_id)
        });
        let notes_and_functions = self.of_type(elf::PT_NOTE).chain(self.of_type(elf::PT_GNU_EH_FRAME));
        for table in (notes_and_functions.filter_map(|segment| segment.data(Le, bytes).ok()))
            .chain(symbols.filter_map(|section| section.data(Le, bytes).ok()))
        {
            hash.update(&table[..table.len().min(MAX_HASHED_BYTES)]);
        }
        FileIdentity { size: bytes.len() as u64, hash: hash.digest() }
    }
}
