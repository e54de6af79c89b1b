//! A core is seldom in the page cache, and is read in hundreds of small places, each of which would wait for
//! the disk in turn. Most are known beforehand, and can be on their way together.

use std::fs::File;
use std::ops::Range;

use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use object::read::elf::ProgramHeader;
use object::{LittleEndian as Le, elf};

use super::objects::Finder;
use crate::elf::Headers;

/// Of a library's data, which starts with what the loader reads and writes.
const DATA_BYTES: u64 = 32 << 10;
const STACK_BYTES: u64 = 16 << 10;
/// A library starts with its exported names and ends with its section headers.
const HEAD_BYTES: u64 = 64 << 10;
const TAIL_BYTES: u64 = 8 << 10;
const TABLE_BYTES: u64 = 16 << 10;
/// A process may map far more files than it has libraries.
const MAX_MAPPINGS: usize = 8192;

pub fn start_reading(file: &File, bytes: Range<u64>) {
    // A length of zero would mean the whole file.
    if !bytes.is_empty() {
        let length = (bytes.end - bytes.start) as i64;
        _ = posix_fadvise(file, bytes.start as i64, length, PosixFadviseAdvice::POSIX_FADV_WILLNEED);
    }
}

impl Finder<'_> {
    pub fn prefetch(&self) {
        let (dump, mappings) = (self.dump, self.dump.notes.files.iter().take(MAX_MAPPINGS));
        mappings.clone().for_each(|mapping| dump.prefetch(mapping.range.start, DATA_BYTES));
        let stacks = dump.notes.threads.iter().filter_map(|thread| thread.registers.sp());
        stacks.for_each(|sp| dump.prefetch(sp, STACK_BYTES));
        for mapping in mappings.filter(|it| it.file_offset == 0 && dump.was_dumped(it.range.start)) {
            let mut places = self.places(&[&mapping.name]).into_iter();
            let found =
                places.find_map(|path| Some((path.metadata().ok().filter(|it| it.is_file())?.len(), path)));
            if let Some((length, Ok(file))) = found.map(|(length, path)| (length, File::open(path))) {
                start_reading(&file, 0..HEAD_BYTES);
                start_reading(&file, length.saturating_sub(TAIL_BYTES)..length);
                tables_of(&dump.page_at(mapping.range.start)).for_each(|table| start_reading(&file, table));
            }
        }
    }
}

/// Where a file with this first page has its index of functions and its dynamic section.
fn tables_of(page: &[u8]) -> impl Iterator<Item = Range<u64>> {
    let segments = Headers::parse(page).into_iter().flat_map(|headers| headers.segments);
    let tables = segments.filter(|it| [elf::PT_GNU_EH_FRAME, elf::PT_DYNAMIC].contains(&it.p_type(Le)));
    tables.map(|it| it.p_offset(Le)..it.p_offset(Le).saturating_add(it.p_filesz(Le).min(TABLE_BYTES)))
}
