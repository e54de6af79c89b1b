//! A file's machine code, for those who decode it.

use std::ops::Range;

use gimli::{CfaRule, UnwindContext};
use object::LittleEndian as Le;
use object::elf::FileHeader64;
use object::read::elf::FileHeader;
use object::{Object, ObjectSection};

use super::{ElfFile, Exports, FrameTables, Linkage};
use crate::arch::{CodeSource, Machine, Outline};

pub struct FileCode<'a> {
    file: &'a ElfFile,
    linkage: Option<Linkage<'a>>,
    frames: Option<FrameTables<'a>>,
}

impl<'a> FileCode<'a> {
    pub fn of(file: &'a ElfFile) -> Self {
        Self { file, linkage: Linkage::of(file), frames: FrameTables::of(file) }
    }
}

impl ElfFile {
    /// Only of a libc that is built without unwind tables.
    pub fn outline(&self) -> Option<&Outline> {
        const MAX_CODE_BYTES: u64 = 4 << 20;
        let find = || {
            let linkage = Linkage::of(self).filter(crate::libcs::lacks_unwind_tables)?;
            let text = self.sections()?.section_by_name(".text").map(|it| (it.address(), it.size()));
            let (start, bytes) = text.filter(|&(_, bytes)| bytes <= MAX_CODE_BYTES)?;
            let exported =
                linkage.definitions().map(|(_, it)| (it.address, it.address.saturating_add(it.size)));
            let exports = Exports::of(self)?;
            let pointers = exports.relative_relocations().map(|(_, target)| target);
            Outline::new(&FileCode::of(self), start..start.checked_add(bytes)?, &exported.collect(), pointers)
        };
        self.outline.get_or_init(find).as_ref()
    }
}

impl CodeSource for FileCode<'_> {
    fn machine(&self) -> Option<&'static Machine> {
        Machine::with_elf_code(FileHeader64::<Le>::parse(self.file.bytes()).ok()?.e_machine(Le))
    }

    fn bytes_at(&self, address: u64) -> &[u8] {
        self.file.bytes_at(address)
    }

    fn is_code(&self, address: u64) -> bool {
        self.file.segment_at(address).is_some_and(|segment| segment.is_executable)
    }

    fn function_at(&self, address: u64) -> Option<Range<u64>> {
        let listed = self.frames.as_ref().and_then(|frames| frames.function_at(address));
        listed.or_else(|| self.file.outline()?.function_at(address))
    }

    fn is_entry(&self, address: u64) -> bool {
        let rule = self.frames.as_ref().and_then(|frames| frames.rule_at(address, &mut UnwindContext::new()));
        let pushed = self.machine().map(Machine::call_push_bytes);
        rule.is_some_and(|rule| matches!(rule.cfa, CfaRule::RegisterAndOffset { offset, .. } if Some(offset as u64) == pushed))
    }

    fn own_function_behind(&self, slot: u64) -> Option<u64> {
        self.linkage.as_ref()?.own_function_behind(slot)
    }
}
