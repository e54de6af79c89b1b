//! Files, lines and inlined calls.

use std::borrow::Cow;

use gimli::{Dwarf, LittleEndian, SectionId};
use object::{CompressedData, Object, ObjectSection};
use typed_arena::Arena;

use super::{FrameState, SourceFrame, demangle};
use crate::elf::{ElfFile, Reader};

/// Real DWARF shrinks to about a fifth. A section that claims far more is left packed.
const MAX_COMPRESSION_RATIO: u64 = 200;
const ANY_RATIO_BYTES: u64 = 16 << 20;

pub struct Lines<'a>(addr2line::Context<Reader<'a>>);

impl<'a> Lines<'a> {
    pub fn load(
        file: &'a ElfFile,
        supplementary: Option<&'a ElfFile>,
        decompressed: &'a Arena<Vec<u8>>,
    ) -> Option<Self> {
        let mut dwarf = sections(file, decompressed)?;
        if let Some(shared) = supplementary.and_then(|file| sections(file, decompressed)) {
            dwarf.set_sup(shared);
        }
        addr2line::Context::from_dwarf(dwarf).ok().map(Self)
    }

    pub fn arguments(&self, frame: &FrameState) -> Option<Vec<Vec<(String, String)>>> {
        super::arguments::read(self.0.find_dwarf_and_unit(frame.address).skip_all_loads()?, frame)
    }

    pub fn at(&self, address: u64) -> Vec<SourceFrame> {
        let Ok(mut frames) = self.0.find_frames(address).skip_all_loads() else { return Vec::new() };
        let frames = std::iter::from_fn(|| frames.next().ok().flatten()).map(|frame| SourceFrame {
            function: frame.function.and_then(|function| {
                let name = demangle(&function.raw_name().ok()?);
                Some(if function.language.is_some_and(is_fortran) {
                    name.trim_end_matches('_').to_owned()
                } else {
                    name
                })
            }),
            file: frame.location.as_ref().and_then(|location| location.file).map(str::to_owned),
            line: frame.location.and_then(|location| location.line),
        });
        frames.collect()
    }
}

fn is_fortran(language: gimli::DwLang) -> bool {
    language.static_string().is_some_and(|name| name.contains("Fortran"))
}

fn sections<'a>(file: &'a ElfFile, decompressed: &'a Arena<Vec<u8>>) -> Option<Dwarf<Reader<'a>>> {
    let sections = file.sections()?;
    let load = |id: SectionId| {
        let is_needed = !matches!(id, SectionId::DebugMacro | SectionId::DebugMacinfo);
        let data = sections
            .section_by_name(id.name())
            .filter(|_| is_needed)
            .map(|section| section.compressed_data())
            .transpose()?;
        let is_plausible = |data: &CompressedData| {
            data.uncompressed_size <= ANY_RATIO_BYTES.max(MAX_COMPRESSION_RATIO * data.data.len() as u64)
        };
        let data = data.filter(is_plausible).map(CompressedData::decompress);
        let bytes = match data.transpose()?.unwrap_or_default() {
            Cow::Borrowed(bytes) => bytes,
            Cow::Owned(bytes) => decompressed.alloc(bytes),
        };
        Ok::<_, object::Error>(Reader::new(bytes, LittleEndian))
    };
    Dwarf::load(load).ok()
}
