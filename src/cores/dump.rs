//! A core file as an ELF file: which memory it holds, and where. Only its headers and notes are read up front.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

use ldtrace_model::Tid;
use ldtrace_probes::layout::PAGE;
use object::LittleEndian as Le;
use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::elf::{FileHeader, ProgramHeader};

use super::Error;
use super::notes::Notes;
use super::source::Source;
use crate::arch::Machine;
use crate::memory::Memory;
use crate::procfs::{self, Mapping};

const MAX_SEGMENTS: u64 = 1 << 20;
const HEADER_BYTES: u64 = size_of::<ProgramHeader64<Le>>() as u64;

/// The memory that is in the core itself.
pub struct Dump {
    source: Source,
    pub machine: &'static Machine,
    /// By address.
    segments: Vec<Segment>,
    pub notes: Notes,
    /// How long the headers say that it is.
    full_length: u64,
    /// A thread of the process, if that is only stopped and this reads its own memory.
    pub live: Option<Tid>,
}

struct Segment {
    addresses: Range<u64>,
    offset: u64,
    /// The rest was left out on purpose, being unchanged from a file or never touched.
    dumped_bytes: u64,
    permissions: String,
}

impl Dump {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let mut source = Source::open(path)?;
        let (machine, headers) =
            headers(&mut source).map_err(|error| blame_compression(error, &mut source))?;
        let ends = headers.iter().map(|header| header.p_offset(Le).saturating_add(header.p_filesz(Le)));
        let full_length = ends.max().unwrap_or(0);
        let of_type = |wanted| headers.iter().filter(move |header| header.p_type(Le) == wanted);
        let notes = Notes::read(&mut source, machine, of_type(elf::PT_NOTE))?;
        if notes.threads.is_empty() {
            let error = if source.length < full_length {
                Error::NoThreads(source.length)
            } else {
                Error::Damaged("it describes no thread")
            };
            return Err(blame_compression(error, &mut source));
        }
        // One byte more makes the decoder check its checksum.
        source.unpack_to(full_length.saturating_add(1))?;
        if let Some(damage) = source.damage.take_if(|damage| damage.kind() != io::ErrorKind::UnexpectedEof)
            && source.length >= full_length
        {
            return Err(Error::Compression(damage));
        }
        let mut segments: Vec<_> = of_type(elf::PT_LOAD).map(Segment::new).collect();
        segments.sort_by_key(|segment| segment.addresses.start);
        Ok(Self { source, machine, segments, notes, full_length, live: None })
    }

    pub fn of_live(
        tid: Tid,
        machine: &'static Machine,
        notes: Notes,
        mappings: &[Mapping],
    ) -> io::Result<Self> {
        let source = Source::of_memory(File::open(procfs::path(tid, "mem"))?);
        let segments = mappings.iter().map(|Mapping { range, permissions, .. }| Segment {
            addresses: range.clone(),
            offset: range.start,
            dumped_bytes: if permissions.starts_with('r') { range.end - range.start } else { 0 },
            permissions: permissions.clone(),
        });
        Ok(Self { source, machine, segments: segments.collect(), notes, full_length: 0, live: Some(tid) })
    }

    pub fn written(&self) -> SystemTime {
        self.source.modified
    }

    /// How long it is and how long it should be, if it was cut short.
    pub fn truncation(&self) -> Option<(u64, u64)> {
        let (bytes, expected) = (self.source.length, self.full_length);
        (bytes < expected).then_some((bytes, expected))
    }

    fn segment_at(&self, address: u64) -> Option<&Segment> {
        let before =
            &self.segments[..self.segments.partition_point(|segment| segment.addresses.start <= address)];
        before.last().filter(|segment| address < segment.addresses.end)
    }

    /// Whether the core was to hold this address, though it may have been cut off before that.
    pub fn was_dumped(&self, address: u64) -> bool {
        self.segment_at(address)
            .is_some_and(|segment| address - segment.addresses.start < segment.dumped_bytes)
    }

    pub fn prefetch(&self, address: u64, bytes: u64) {
        if let Some(segment) = self.segment_at(address) {
            let start = address - segment.addresses.start;
            let [start, end] = [start, segment.dumped_bytes.min(start.saturating_add(bytes))];
            self.source.prefetch(segment.offset.saturating_add(start)..segment.offset.saturating_add(end));
        }
    }

    /// As much of it as was dumped.
    pub fn page_at(&self, address: u64) -> Vec<u8> {
        let mut page = vec![0; PAGE];
        let length = self.read(address, &mut page);
        page.truncate(length);
        page
    }

    pub fn is_writable(&self, address: u64) -> bool {
        self.segment_at(address).is_some_and(|segment| segment.permissions.contains('w'))
    }

    /// As `/proc` would have listed them. gdb gives no permissions for a file's unchanged pages.
    pub fn mappings(&self) -> Vec<Mapping> {
        let dumped = self.segments.iter().map(|segment| {
            let file = self.notes.file_at(segment.addresses.start);
            let (file_offset, name) =
                file.map(|file| (file.file_offset, file.name.clone())).unwrap_or_default();
            let (range, permissions) = (segment.addresses.clone(), segment.permissions.clone());
            Mapping { range, permissions, file_offset, inode: 0, name }
        });
        let omitted = self.notes.files.iter().filter(|file| self.segment_at(file.range.start).is_none());
        let mut mappings: Vec<_> = dumped.chain(omitted.cloned()).collect();
        mappings.sort_by_key(|mapping| mapping.range.start);
        mappings
    }
}

impl Memory for Dump {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        read_in_pieces(address, buffer, |address, buffer| {
            let Some(segment) = self.segment_at(address) else { return 0 };
            let skipped = address - segment.addresses.start;
            let length = buffer.len().min(segment.dumped_bytes.saturating_sub(skipped) as usize);
            self.source.read_at(segment.offset.saturating_add(skipped), &mut buffer[..length])
        })
    }
}

/// Goes on for as long as `piece` gives anything.
pub fn read_in_pieces(address: u64, buffer: &mut [u8], piece: impl Fn(u64, &mut [u8]) -> usize) -> usize {
    let mut filled = 0;
    while filled < buffer.len() {
        match piece(address.wrapping_add(filled as u64), &mut buffer[filled..]) {
            0 => break,
            length => filled += length,
        }
    }
    filled
}

impl Segment {
    fn new(header: &ProgramHeader64<Le>) -> Self {
        let start = header.p_vaddr(Le);
        let flags = [(elf::PF_R, 'r'), (elf::PF_W, 'w'), (elf::PF_X, 'x')];
        let letters =
            flags.map(|(flag, letter)| if header.p_flags(Le).contains(flag) { letter } else { '-' });
        Self {
            addresses: start..start.saturating_add(header.p_memsz(Le)),
            offset: header.p_offset(Le),
            dumped_bytes: header.p_filesz(Le).min(header.p_memsz(Le)),
            permissions: letters.into_iter().chain(['p']).collect(),
        }
    }
}

fn blame_compression(error: Error, source: &mut Source) -> Error {
    source.damage.take().map_or(error, Error::Compression)
}

fn headers(source: &mut Source) -> Result<(&'static Machine, Vec<ProgramHeader64<Le>>), Error> {
    let bytes = source.bytes(0, size_of::<FileHeader64<Le>>() as u64)?;
    if !bytes.starts_with(&elf::ELFMAG) {
        return Err(Error::of_magic(&bytes));
    }
    if bytes.len() < size_of::<FileHeader64<Le>>() {
        return Err(Error::NoThreads(source.length));
    }
    let header = FileHeader64::<Le>::parse(&*bytes).ok().filter(|header| header.is_little_endian());
    let header = header.ok_or(Error::OtherMachine)?;
    if header.e_type(Le) != elf::ET_CORE {
        return Err(Error::SomethingElse("a program or library, not a core file; name a program with --exe"));
    }
    let machine = Machine::with_elf_code(header.e_machine(Le)).ok_or(Error::OtherMachine)?;
    if u64::from(header.e_phentsize(Le)) != HEADER_BYTES {
        return Err(Error::Damaged("its program headers have the wrong size"));
    }

    // The true count of more than 65534 is at the end of the file, which may be cut off. The table
    // ends where the first contents begin, whoever wrote it.
    let start = header.e_phoff(Le);
    let count = if header.e_phnum(Le) == elf::PN_XNUM { MAX_SEGMENTS + 1 } else { header.e_phnum(Le).into() };
    let mut end = start.saturating_add(count * HEADER_BYTES);
    let mut headers: Vec<ProgramHeader64<Le>> = Vec::new();
    loop {
        let position = start.saturating_add(headers.len() as u64 * HEADER_BYTES);
        let bytes = source.bytes(position, end.saturating_sub(position).min(256 * HEADER_BYTES))?;
        let (batch, _) =
            object::slice_from_bytes(&bytes, bytes.len() / HEADER_BYTES as usize).unwrap_or_default();
        if batch.is_empty() {
            break;
        }
        headers.extend_from_slice(batch);
        let contents =
            batch.iter().filter(|header| header.p_filesz(Le) > 0).map(|header| header.p_offset(Le));
        end = contents.fold(end, u64::min);
    }
    headers.truncate((end.saturating_sub(start) / HEADER_BYTES) as usize);
    match headers.len() as u64 {
        0 if source.length < end => Err(Error::NoThreads(source.length)),
        count if count > MAX_SEGMENTS => Err(Error::TooLarge("a million mappings")),
        _ => Ok((machine, headers)),
    }
}
