//! Whether a file is the one that the process had mapped, by what the core holds of that.

use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use ldtrace_probes::layout::PAGE;
use ldtrace_probes::recorder;
use object::LittleEndian as Le;
use object::elf::{self, FileHeader64};
use object::read::elf::FileHeader;

use super::dump::Dump;
use super::link_map::dynamic_entries;
use crate::elf::{ElfFile, Headers};
use crate::memory::{Memory, MemoryCopy, ReadAhead};

const FIRST_PROCESSOR_TAG: u64 = 0x7000_0000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Same,
    /// The core holds none of its bytes, but it fits the mappings and is older than the core or was named by the user.
    Plausible,
    /// Nothing speaks for it, or against it.
    Unchecked,
    Different,
}

pub fn check(dump: &Dump, file: &ElfFile, bias: u64, was_named: bool) -> Verdict {
    let Some(headers) = Headers::parse(file.bytes()) else { return Verdict::Different };
    if headers.file.e_machine(Le) != dump.machine.elf_code {
        return Verdict::Different;
    }
    // That of a running process was found through its mapping, and compared with its memory.
    if dump.live.is_some() {
        return Verdict::Same;
    }
    let layout = same_layout(dump, file, bias);
    // A build id does the work of the last, and lets a stripped file stand for its original.
    let contents = [
        same_first_page(dump, file, &headers, bias),
        same_dynamic_section(dump, file, &headers, bias),
        headers.build_id().is_none().then(|| same_bytes_before_data(dump, file, bias)).flatten(),
    ];
    if layout == Some(false) || contents.contains(&Some(false)) {
        Verdict::Different
    } else if contents.contains(&Some(true)) {
        Verdict::Same
    } else if layout.is_some() && (was_named || is_older_than_core(dump, &file.path)) {
        Verdict::Plausible
    } else {
        Verdict::Unchecked
    }
}

pub fn is_older_than_core(dump: &Dump, path: &std::path::Path) -> bool {
    let changed = |metadata: std::fs::Metadata| {
        let since_epoch = Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec() as u32);
        SystemTime::UNIX_EPOCH.checked_add(since_epoch)
    };
    path.metadata().ok().and_then(changed).is_some_and(|changed| changed <= dump.written())
}

/// Each of these is `None` if the core cannot tell.
fn same_layout(dump: &Dump, file: &ElfFile, bias: u64) -> Option<bool> {
    let segments = file.segments.iter().filter(|segment| segment.file_bytes > 0);
    let ends = segments.flat_map(|segment| [0, segment.file_bytes - 1].map(|offset| (segment, offset)));
    // Code may have been moved to huge pages, which belong to no file.
    let fits = ends.filter_map(|(segment, offset)| {
        let address = bias.wrapping_add(segment.addresses.start).wrapping_add(offset);
        let mapping = dump.notes.file_at(address)?;
        let mapped_offset = mapping.file_offset.wrapping_add(address - mapping.range.start);
        Some(mapped_offset == segment.file_offset.wrapping_add(offset))
    });
    fits.reduce(|all, one| all && one)
}

/// Without a build id, the page still has the size of every segment, and the start of the symbol table.
fn same_first_page(dump: &Dump, file: &ElfFile, headers: &Headers, bias: u64) -> Option<bool> {
    let first = file.segments.iter().find(|segment| segment.file_offset == 0)?;
    let page =
        Some(dump.page_at(bias.wrapping_add(first.addresses.start))).filter(|page| page.len() == PAGE)?;
    let Some(dumped) = Headers::parse(&page) else { return Some(false) };
    // A patched copy in a wheel keeps the original's build id, but not its segments.
    Some(match dumped.build_id() {
        Some(id) => {
            headers.build_id() == Some(id)
                && object::bytes_of_slice(headers.segments) == object::bytes_of_slice(dumped.segments)
        }
        // A segment that may be written to or patched can only be trusted for its headers.
        None => {
            let is_data =
                headers.address_of(elf::PT_DYNAMIC).is_some_and(|address| first.addresses.contains(&address));
            let length =
                if is_data { size_of::<FileHeader64<Le>>() + size_of_val(dumped.segments) } else { PAGE };
            page.iter().zip(file.bytes()).take(length).all(|(dumped, own)| dumped == own)
        }
    })
}

/// The loader adds the bias to some entries, and writes to `DT_DEBUG` and some of the processor's own.
fn same_dynamic_section(dump: &Dump, file: &ElfFile, headers: &Headers, bias: u64) -> Option<bool> {
    let address = headers.address_of(elf::PT_DYNAMIC)?;
    let (own, memory) = (MemoryCopy { start: address, bytes: file.bytes_at(address) }, ReadAhead::new(dump));
    // Pages past the end of a file that was cut short are dumped as zeroes.
    memory.word(bias.wrapping_add(address)).filter(|&tag| tag != 0 || !own.bytes.is_empty())?;
    let mut dumped = dynamic_entries(&memory, bias.wrapping_add(address)).peekable();
    let is_there = dumped.peek().is_some();
    // On musl, `ldtrace run` points the others at its marks.
    let is_written = |tag| {
        tag == elf::DT_DEBUG.0 as u64
            || tag >= FIRST_PROCESSOR_TAG
            || recorder::marked_tags().any(|it| it == tag)
    };
    let are_same = |([tag, value], [dumped_tag, dumped]): ([u64; 2], [u64; 2])| {
        tag == dumped_tag && (is_written(tag) || [value, value.wrapping_add(bias)].contains(&dumped))
    };
    Some(is_there && dynamic_entries(&own, address).zip(dumped).all(are_same))
}

/// Whole pages are mapped, so the first page of data also brings the end of the code or of its unwind tables.
fn same_bytes_before_data(dump: &Dump, file: &ElfFile, bias: u64) -> Option<bool> {
    let compared = file.segments.iter().filter(|segment| !segment.is_executable).filter_map(|segment| {
        let length = segment.addresses.start % PAGE as u64;
        let own = file
            .bytes()
            .get(segment.file_offset.checked_sub(length)? as usize..segment.file_offset as usize)?;
        let page = dump.page_at(bias.wrapping_add(segment.addresses.start - length));
        Some(page.get(..own.len()).filter(|_| length > 0)? == own)
    });
    compared.reduce(|all, one| all && one)
}
