//! Python's frames are on its heap, so they must be read while the event happens.

use core::cell::Cell;

use super::{arch, config, kernel};
use crate::layout::PAGE;
use crate::python::{Peek, SCRIPT_BYTES};

/// The process's own memory. Each page is tested once, since a test costs a system call.
struct OwnMemory {
    readable_pages: [Cell<u64>; 32],
}

impl OwnMemory {
    fn is_readable(&self, address: u64) -> bool {
        let page = address / PAGE as u64;
        let known = &self.readable_pages[page as usize % self.readable_pages.len()];
        if known.get() != page && kernel::is_readable(address) {
            known.set(page);
        }
        known.get() == page && page != 0
    }
}

impl Peek for OwnMemory {
    fn fill(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let last = address.checked_add(buffer.len().saturating_sub(1) as u64)?;
        (buffer.len() <= PAGE && self.is_readable(address) && self.is_readable(last)).then(|| {
            // SAFETY: both of its pages were readable just now.
            unsafe { buffer.as_mut_ptr().copy_from_nonoverlapping(address as *const u8, buffer.len()) }
        })
    }
}

/// Returns how much of the buffer it filled. Apart, so that other processes do not pay with their stacks.
#[inline(never)]
pub fn encode(buffer: &mut [u8; SCRIPT_BYTES]) -> usize {
    let memory = OwnMemory { readable_pages: Default::default() };
    config().python.script(&memory, arch::thread_pointer(), buffer).len()
}
