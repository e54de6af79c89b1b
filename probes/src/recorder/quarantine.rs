//! Keeps the addresses of unloaded objects unusable, so that a stale pointer faults where it is used.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use super::{config, kernel, peek};
use crate::layout::PAGE;

/// Well below the kernel's limit on the number of mappings.
const MAX_RANGES: u32 = 16_384;

static RANGES: AtomicU32 = AtomicU32::new(0);

#[derive(Clone, Copy, Default)]
pub struct Extent {
    start: u64,
    bytes: u64,
}

impl Extent {
    /// From the ELF headers, which a library has at its bias. Empty if there is no quarantine.
    pub fn of(bias: u64) -> Self {
        let end = (config().quarantine != 0).then(|| end_of_segments(bias)).flatten();
        Self {
            start: bias,
            bytes: end.and_then(|end| end.checked_next_multiple_of(PAGE as u64)).unwrap_or(0),
        }
    }

    pub fn fence_off(self) {
        if self.bytes != 0 && RANGES.fetch_add(1, Relaxed) < MAX_RANGES {
            kernel::reserve_if_free(self.start, self.bytes);
        }
    }
}

fn end_of_segments(header: u64) -> Option<u64> {
    const PT_LOAD: u32 = 1;
    const PROGRAM_HEADER_BYTES: u64 = 56;
    let field = |base: u64, offset: u64| peek::word(base.wrapping_add(offset));
    field(header, 0).filter(|&magic| magic as u32 == u32::from_le_bytes(*b"\x7fELF"))?;
    let (table, count) = (header.wrapping_add(field(header, 32)?), field(header, 56)? as u16);
    let entries = (0..u64::from(count)).map(|index| table.wrapping_add(index * PROGRAM_HEADER_BYTES));
    let loads = entries.filter(|&entry| field(entry, 0).is_some_and(|kind| kind as u32 == PT_LOAD));
    loads.filter_map(|entry| field(entry, 16)?.checked_add(field(entry, 40)?)).max()
}
