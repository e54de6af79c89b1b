//! Looks at why an `execve` failed, before another thread can change anything.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use super::doorbell::hazards::may_be_privileged;
use super::{kernel, peek};

const MAX_STRINGS: u64 = 1 << 16;
pub const WHOLE_ARGUMENT: u64 = u64::MAX;

/// By thread, since a child of `vfork` shares this with its parent.
static FAILED_IN: AtomicU32 = AtomicU32::new(0);

pub fn note_failure() {
    FAILED_IN.store(kernel::tid(), Relaxed);
}

pub fn has_failed_in_this_thread() -> bool {
    FAILED_IN.load(Relaxed) == kernel::tid()
}

/// After ENOENT. A search of `PATH` tries files that do not exist, and costs no stop.
pub fn is_worth_explaining(path: u64) -> bool {
    // A child of `vfork` may have been let go for such a file, and its unanswered bell would stop its parent's recording.
    kernel::stat(path).is_some_and(|file| !may_be_privileged(file.mode))
}

/// The number of the argument, from one; the index in it, or [`WHOLE_ARGUMENT`]; and the pointer.
pub fn bad_pointer(path: u64, arguments: u64, environment: u64) -> Option<[u64; 3]> {
    if !kernel::is_readable(path) {
        return Some([1, WHOLE_ARGUMENT, path]);
    }
    bad_string(2, arguments).or_else(|| bad_string(3, environment))
}

fn bad_string(number: u64, array: u64) -> Option<[u64; 3]> {
    for index in 0..MAX_STRINGS * u64::from(array != 0) {
        match peek::word(array.wrapping_add(8 * index)) {
            None => return Some([number, WHOLE_ARGUMENT, array]),
            Some(0) => break,
            Some(string) if !kernel::is_readable(string) => return Some([number, index, string]),
            Some(_) => {}
        }
    }
    None
}
