use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use ldtrace_model::tables::FileIdentity;
use ldtrace_probes::layout::{FileStamp, PAGE};
use object::LittleEndian as Le;
use object::elf::{self, FileHeader64};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};

use super::headers::Headers;
use crate::arch::Outline;
use crate::memory::Memory;

/// Of each table that is compared with a process's memory.
const MAX_COMPARED_BYTES: usize = 1 << 10;

pub struct Segment {
    pub addresses: Range<u64>,
    pub file_offset: u64,
    pub file_bytes: u64,
    pub is_executable: bool,
}

/// A 64-bit little-endian ELF file. Only its headers are read up front.
pub struct ElfFile {
    pub(super) bytes: Box<dyn Deref<Target = [u8]> + Send + Sync>,
    /// Where its separate debug files are looked for.
    pub path: PathBuf,
    pub entry: u64,
    /// The loadable ones.
    pub segments: Vec<Segment>,
    pub interpreter: Option<Range<u64>>,
    pub(super) frame_index: Option<u64>,
    pub(super) outline: OnceLock<Option<Outline>>,
    pub(super) is_at_own_path: OnceLock<bool>,
    pub identity: FileIdentity,
    /// By which a [`super::FileStore`] knows it.
    pub stamp: FileStamp,
    /// It was read from a process's memory, and so has only its exported names.
    pub is_rebuilt: bool,
}

impl ElfFile {
    pub fn parse(bytes: impl Deref<Target = [u8]> + Send + Sync + 'static, path: PathBuf) -> Option<Self> {
        let headers = Headers::parse(&bytes).filter(Headers::is_whole)?;
        let addresses = |segment: &elf::ProgramHeader64<Le>| {
            segment.p_vaddr(Le)..segment.p_vaddr(Le).saturating_add(segment.p_memsz(Le))
        };
        let segments = headers.of_type(elf::PT_LOAD).map(|segment| Segment {
            addresses: addresses(segment),
            file_offset: segment.p_offset(Le),
            file_bytes: segment.p_filesz(Le),
            is_executable: segment.p_flags(Le).contains(elf::PF_X),
        });

        let interpreter = headers.of_type(elf::PT_INTERP).next().map(addresses);
        Some(Self {
            path,
            entry: headers.file.e_entry(Le),
            segments: segments.collect(),
            interpreter,
            frame_index: headers.address_of(elf::PT_GNU_EH_FRAME),
            identity: headers.identity(),
            outline: OnceLock::new(),
            is_at_own_path: OnceLock::new(),
            stamp: FileStamp::default(),
            is_rebuilt: false,
            bytes: Box::new(bytes),
        })
    }

    /// Whether the path still leads to it, unchanged. Its own path is looked at once, so ask when the job is over.
    pub fn is_at(&self, path: &Path) -> bool {
        let look = || path.metadata().is_ok_and(|metadata| super::stamp_of(&metadata) == self.stamp);
        if path.as_os_str() == self.path.as_os_str() {
            *self.is_at_own_path.get_or_init(look)
        } else {
            look()
        }
    }

    /// A mapping shows whatever has been written over its file since.
    pub fn is_overwritten(&self) -> bool {
        !self.is_rebuilt
            && !self.is_at(&self.path)
            && Headers::parse(self.bytes()).is_none_or(|headers| headers.identity() != self.identity)
    }

    /// Compares what neither the loader nor a probe changes: the headers, the notes and the index of functions.
    pub fn is_loaded_in(&self, memory: &dyn Memory, bias: u64) -> bool {
        let headers = Headers::parse(self.bytes()).map(|headers| headers.segments).unwrap_or_default();
        let is_constant =
            |it: &&elf::ProgramHeader64<Le>| [elf::PT_NOTE, elf::PT_GNU_EH_FRAME].contains(&it.p_type(Le));
        let tables = headers.iter().filter(is_constant).map(|it| (it.p_vaddr(Le), it.p_filesz(Le) as usize));
        // A rebuilt file has its own section headers, and says so in the first bytes.
        let own_header = if self.is_rebuilt { size_of::<FileHeader64<Le>>() } else { 0 };
        let first = (
            self.first_page() + own_header as u64,
            size_of::<FileHeader64<Le>>() + size_of_val(headers) - own_header,
        );
        tables.chain([first]).all(|(address, length)| {
            let own = self.bytes_at(address);
            let own = &own[..own.len().min(length).min(MAX_COMPARED_BYTES)];
            let found = &mut [0; MAX_COMPARED_BYTES][..own.len()];
            memory.read(bias.wrapping_add(address), found) == own.len() && found == own
        })
    }

    pub(super) fn has_build_id(&self) -> bool {
        Headers::parse(self.bytes()).is_some_and(|headers| headers.build_id().is_some())
    }

    pub(super) fn first_page(&self) -> u64 {
        self.extent().start - self.extent().start % PAGE as u64
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The debugger's view: sections and symbol tables.
    pub fn sections(&self) -> Option<ElfFile64<'_, Le>> {
        ElfFile64::parse(self.bytes()).ok()
    }

    /// From the lowest address to the highest that the file is loaded at.
    pub fn extent(&self) -> Range<u64> {
        let start = self.segments.iter().map(|segment| segment.addresses.start).min();
        start.unwrap_or(0)..self.segments.iter().map(|segment| segment.addresses.end).max().unwrap_or(0)
    }

    pub fn segment_at(&self, address: u64) -> Option<&Segment> {
        self.segments.iter().find(|segment| segment.addresses.contains(&address))
    }

    /// What is loaded from this address to the end of its segment.
    pub fn bytes_at(&self, address: u64) -> &[u8] {
        let bytes = self.segment_at(address).and_then(|segment| {
            let rest = self.bytes.get(segment.file_offset as usize..)?;
            rest[..rest.len().min(segment.file_bytes as usize)]
                .get((address - segment.addresses.start) as usize..)
        });
        bytes.unwrap_or_default()
    }

    pub fn text_at(&self, address: u64) -> &[u8] {
        self.bytes_at(address).split(|&byte| byte == 0).next().unwrap_or_default()
    }

    /// The bias, given where a file offset in its code is mapped.
    pub fn bias_of_code(&self, start: u64, file_offset: u64) -> Option<u64> {
        let mut code = self.segments.iter().filter(|segment| segment.is_executable);
        let segment =
            code.find(|segment| segment.file_offset.saturating_add(segment.file_bytes) > file_offset)?;
        Some(
            start
                .wrapping_sub(file_offset)
                .wrapping_add(segment.file_offset)
                .wrapping_sub(segment.addresses.start),
        )
    }
}
