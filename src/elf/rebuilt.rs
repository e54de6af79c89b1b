//! Makes do with a process's memory, for a file that is gone: it has the exported names and the unwind tables.

use std::path::PathBuf;

use ldtrace_probes::layout::PAGE;
use object::LittleEndian as Le;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, GnuHashTable, ProgramHeader};

use super::ElfFile;
use crate::memory::Memory;

const MAX_BYTES: u64 = 512 << 20;
const SYMBOL_BYTES: u64 = 24;
const SECTION_HEADER_BYTES: usize = 64;
/// In the file's header: where the section headers are, and their size, count and names.
const SECTION_TABLE_FIELD: usize = 0x28;
const SECTION_SHAPE_FIELDS: usize = 0x3a;
const STRINGS_SECTION: u32 = 1;
const SYMBOLS_SECTION: u32 = 2;

struct Section {
    kind: elf::SectionType,
    address: u64,
    bytes: u64,
    link: u32,
}

impl ElfFile {
    /// `start` is where its headers are mapped. None of its variables is read.
    pub(super) fn rebuilt(memory: &dyn Memory, start: u64, path: PathBuf) -> Option<Self> {
        let mut page = [0; PAGE];
        memory.read(start, &mut page);
        let headers = FileHeader64::<Le>::parse(&page[..]).ok()?.program_headers(Le, &page[..]).ok()?;
        let first = headers.iter().find(|it| it.p_type(Le) == elf::PT_LOAD && it.p_offset(Le) == 0)?;
        let dynamic = headers.iter().find(|it| it.p_type(Le) == elf::PT_DYNAMIC)?;
        let bias = start.wrapping_sub(first.p_vaddr(Le));

        let constant =
            headers.iter().filter(|it| it.p_type(Le) == elf::PT_LOAD && !it.p_flags(Le).contains(elf::PF_W));
        let mut bytes = Vec::new();
        for part in constant.chain([dynamic]) {
            let end = part.p_offset(Le).checked_add(part.p_filesz(Le)).filter(|&end| end <= MAX_BYTES)?;
            bytes.resize(bytes.len().max(end as usize), 0);
            let place = &mut bytes[part.p_offset(Le) as usize..end as usize];
            (memory.read(bias.wrapping_add(part.p_vaddr(Le)), place) == place.len()).then_some(())?;
        }
        // Readers find everything through the section headers, which are not loaded.
        bytes.get_mut(SECTION_TABLE_FIELD..)?.get_mut(..8)?.fill(0);
        let bare = Self::parse(bytes, PathBuf::new())?;
        let sections = dynamic_sections(&bare, dynamic.p_vaddr(Le), dynamic.p_filesz(Le), bias)?;
        let file = Self::parse(with_sections(&bare, &sections)?, path)?;
        Some(Self { is_rebuilt: true, ..file })
    }
}

fn dynamic_sections(file: &ElfFile, dynamic: u64, dynamic_bytes: u64, bias: u64) -> Option<[Section; 4]> {
    let (words, _) = file.bytes_at(dynamic).as_chunks();
    let entries = words.as_chunks().0.iter().map(|pair: &[[u8; 8]; 2]| pair.map(u64::from_le_bytes));
    let value = |tag: elf::DynamicTag| {
        let mut entries = entries.clone().take_while(|&[found, _]| found != 0);
        entries.find(|&[found, _]| found == tag.0 as u64).map(|[_, value]| value)
    };
    // glibc adds the bias in place.
    let address = |tag| value(tag).map(|address| address.checked_sub(bias).unwrap_or(address));
    let (kind, table, symbol_count) = match (address(elf::DT_GNU_HASH), address(elf::DT_HASH)) {
        (Some(table), _) => {
            let hashes = GnuHashTable::<FileHeader64<Le>>::parse(Le, file.bytes_at(table)).ok()?;
            (elf::SHT_GNU_HASH, table, hashes.symbol_table_length(Le).unwrap_or(hashes.symbol_base()))
        }
        (None, table) => {
            (elf::SHT_HASH, table?, u32::from_le_bytes(*file.bytes_at(table?).get(4..)?.first_chunk()?))
        }
    };
    let section = |kind, address, bytes, link| Section { kind, address, bytes, link };
    let symbol_bytes = u64::from(symbol_count) * SYMBOL_BYTES;
    Some([
        section(elf::SHT_STRTAB, address(elf::DT_STRTAB)?, value(elf::DT_STRSZ)?, 0),
        section(elf::SHT_DYNSYM, address(elf::DT_SYMTAB)?, symbol_bytes, STRINGS_SECTION),
        section(elf::SHT_DYNAMIC, dynamic, dynamic_bytes, STRINGS_SECTION),
        section(kind, table, file.bytes_at(table).len() as u64 & !3, SYMBOLS_SECTION),
    ])
}

fn with_sections(file: &ElfFile, sections: &[Section]) -> Option<Vec<u8>> {
    let mut bytes = file.bytes().to_vec();
    let table = bytes.len().next_multiple_of(8);
    // The first section is the null one, and none has a name.
    bytes.resize(table + SECTION_HEADER_BYTES, 0);
    for Section { kind, address, bytes: size, link } in sections {
        let segment = file.segment_at(*address)?;
        let offset = segment.file_offset.checked_add(address - segment.addresses.start)?;
        let words = [u64::from(kind.0) << 32, 0, *address, offset, *size, u64::from(*link), 0, 0];
        bytes.extend(words.iter().flat_map(|word| word.to_le_bytes()));
    }
    let shape = [SECTION_HEADER_BYTES as u16, sections.len() as u16 + 1, STRINGS_SECTION as u16];
    bytes[SECTION_TABLE_FIELD..][..8].copy_from_slice(&(table as u64).to_le_bytes());
    bytes[SECTION_SHAPE_FIELDS..][..6].copy_from_slice(shape.map(u16::to_le_bytes).as_flattened());
    Some(bytes)
}
