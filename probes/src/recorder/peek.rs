//! Reads memory that the program pointed at, without ever faulting.

use super::kernel;
use crate::layout::PAGE;

/// Longer than any path, and than all but the most monstrous C++ names.
const MAX_TEXT: u64 = 4096;

/// How many of the `wanted` bytes from `start` can be read.
pub fn readable_bytes(start: u64, wanted: u64) -> u64 {
    let mut readable = 0;
    while readable < wanted && kernel::is_readable(start.wrapping_add(readable)) {
        readable += to_end_of_page(start.wrapping_add(readable));
    }
    readable.min(wanted)
}

pub fn to_end_of_page(address: u64) -> u64 {
    PAGE as u64 - address % PAGE as u64
}

pub fn word(address: u64) -> Option<u64> {
    // SAFETY: read only if it was readable just now.
    (readable_bytes(address, 8) == 8).then(|| unsafe { (address as *const u64).read_unaligned() })
}

/// As many of them as are readable. They live as long as the probed call does.
pub fn bytes<'call>(start: u64, wanted: u64) -> &'call [u8] {
    match readable_bytes(start, wanted) {
        0 => &[],
        // SAFETY: they were readable just now.
        length => unsafe { core::slice::from_raw_parts(start as *const u8, length as usize) },
    }
}

/// A C string, as far as it is readable. It lives as long as the probed call does.
pub fn text<'call>(start: u64) -> &'call [u8] {
    let (mut length, mut readable) = (0, 0);
    while length < MAX_TEXT {
        let address = start.wrapping_add(length);
        if length == readable {
            if !kernel::is_readable(address) {
                break;
            }
            readable += to_end_of_page(address);
        }
        // SAFETY: this page was readable just now. Volatile, or the loop becomes a call to `strlen`.
        if unsafe { (address as *const u8).read_volatile() } == 0 {
            break;
        }
        length += 1;
    }
    if length == 0 {
        return &[];
    }
    // SAFETY: each of these bytes was read above.
    unsafe { core::slice::from_raw_parts(start as *const u8, length as usize) }
}
