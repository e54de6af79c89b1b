//! Says which file an object was loaded from.
//!
//! Looking its path up again costs more than all else that is done for a load, so the loader's own descriptor is
//! asked while that is open.

use super::arch::Stat;
use super::{Zeroed, config, kernel};
use crate::layout::FileStamp;

#[derive(Clone, Copy, Default)]
pub struct Stamped {
    pub stamp: FileStamp,
    /// It may soon be gone: it is already deleted, or was made by the job.
    pub is_fresh: bool,
}

/// By the hash of a path, which is zero for none: what the loader has opened and not yet announced.
static OPENED: Zeroed<[(u64, Stamped); 64]> = Zeroed::new();

impl From<Stat> for Stamped {
    fn from(stat: Stat) -> Self {
        Self {
            stamp: FileStamp::new(stat.device, stat.inode, stat.size, stat.modified, stat.changed),
            is_fresh: stat.links == 0 || stat.changed[0] >= config().job_start_seconds,
        }
    }
}

/// The path's hash, and its place in [`OPENED`].
fn place_of(path: &[u8]) -> (u64, &'static mut (u64, Stamped)) {
    const FNV_PRIME: u64 = 0x100_0000_01b3;
    let hash = path.iter().fold(1, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(FNV_PRIME));
    // SAFETY: the loader opens and announces files under its lock, or while the process has one thread.
    let opened = unsafe { &mut *OPENED.get() };
    (hash, &mut opened[(hash >> 8) as usize % opened.len()])
}

pub fn note_opened(path: &[u8], descriptor: u64) {
    let (hash, place) = place_of(path);
    *place = kernel::stat_at(descriptor, c"".as_ptr() as u64)
        .map_or_else(Default::default, |it| (hash, it.into()));
}

/// `address` is where the name is, as a C string.
pub fn of_object(name: &[u8], address: u64) -> Stamped {
    match place_of(name) {
        (hash, place) if place.0 == hash => core::mem::take(place).1,
        _ => kernel::stat(address).map(Stamped::from).unwrap_or_default(),
    }
}
