//! The recorder's ELF file, ready to be copied into processes.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use ldtrace_probes::layout::{MARK_BYTES, MARKS_BYTES, PAGE};

use crate::arch;
use crate::elf::{ElfFile, Exports};
use crate::memory::Memory;

/// Every address is an offset in the image.
pub struct RecorderImage {
    pub file: Arc<ElfFile>,
    /// The start of the image, up to the end of its first page of mark thunks.
    contents: Vec<u8>,
    relocations: Vec<(u64, u64)>,
    pub(super) trampoline: u64,
    pub(super) bell_rung: u64,
    pub(super) config: u64,
    mark_entry: u64,
    pub(super) marks: u64,
    pub(super) stubs: Range<u64>,
    pub size: u64,
    /// For [`arch::ThreadRegisters::finish_transfer`], on a machine that can.
    pub finish_transfer: Option<[u64; 3]>,
    pub(super) bootstrap: Range<u64>,
    pub(super) bootstrap_rung: u64,
    pub(super) exec_again: Range<u64>,
}

impl RecorderImage {
    pub fn get() -> &'static Self {
        static IMAGE: LazyLock<RecorderImage> = LazyLock::new(|| {
            RecorderImage::parse().expect("the build links the recorder with these symbols")
        });
        &IMAGE
    }

    fn parse() -> Option<Self> {
        let file = Arc::new(ElfFile::parse(ldtrace_probes::RECORDER_ELF, Default::default())?);
        let exports = Exports::of(&file)?;
        let symbol = |name: &str| exports.symbol(&format!("ldtrace_{name}"));
        let marks = symbol("generated_code")?;
        let mut image = Self {
            file: file.clone(),
            contents: vec![0; marks as usize],
            relocations: exports.relative_relocations().collect(),
            trampoline: symbol("trampoline")?,
            bell_rung: symbol("bell_rung")?,
            config: symbol("config")?,
            mark_entry: symbol("mark_entry")?,
            marks,
            stubs: marks + MARKS_BYTES as u64..symbol("private_data")?,
            size: symbol("end")?,
            finish_transfer: symbol("transfer")
                .and_then(|entry| Some([entry, symbol("transfer_again")?, symbol("transferred")?])),
            bootstrap: symbol("bootstrap")?..symbol("bootstrap_end")?,
            bootstrap_rung: symbol("bootstrap_rung")?,
            exec_again: symbol("exec_again")?..symbol("exec_again_end")?,
        };
        for start in
            file.segments.iter().map(|segment| segment.addresses.start).filter(|&start| start < marks)
        {
            let bytes = file.bytes_at(start);
            image.contents.get_mut(start as usize..start as usize + bytes.len())?.copy_from_slice(bytes);
        }
        image.contents.extend(image.page_of_marks(0));
        Some(image)
    }

    pub(super) fn relocated_for(&self, base: u64) -> Vec<u8> {
        let mut contents = self.contents.clone();
        for &(slot, target) in &self.relocations {
            contents[slot as usize..][..8].copy_from_slice(&base.wrapping_add(target).to_le_bytes());
        }
        contents
    }

    /// Whether a process has this very build of the recorder at this address.
    pub(super) fn is_at(&self, memory: &dyn Memory, base: u64) -> bool {
        let mut found = vec![0; self.marks as usize];
        memory.read(base, &mut found) == found.len() && self.relocated_for(base).starts_with(&found)
    }

    pub(super) fn page_of_marks(&self, page: usize) -> Vec<u8> {
        let per_page = PAGE / MARK_BYTES;
        let thunk =
            |number| arch::mark_thunk(number, self.marks + (number * MARK_BYTES) as u64, self.mark_entry);
        (page * per_page..(page + 1) * per_page).flat_map(thunk).collect()
    }

    pub(super) fn code(&self, range: &Range<u64>) -> &[u8] {
        &self.contents[range.start as usize..range.end as usize]
    }
}
