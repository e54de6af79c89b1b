//! Copies what the job says as it fails. ldtrace looks in it for errors that it knows, and stores none of it.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use super::peek;
use super::ring::Record;

const STDOUT: u32 = 1;
const STDERR: u32 = 2;
const MAX_BYTES: u64 = 4096;
const STDOUT_WRITES: u32 = 8;
const MAX_LOADER_PIECES: u64 = 16;

static STDOUT_WRITES_LEFT: AtomicU32 = AtomicU32::new(0);

/// Standard output is the job's product, and is looked at only where a complaint is likely.
pub fn expect_complaint() {
    STDOUT_WRITES_LEFT.store(STDOUT_WRITES, Relaxed);
}

/// The end of what a `write` is given, if it is wanted.
pub fn written<'call>(descriptor: u32, start: u64, length: u64) -> Option<&'call [u8]> {
    let take_turn = || STDOUT_WRITES_LEFT.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok();
    let skipped = length.saturating_sub(MAX_BYTES);
    (descriptor == STDERR || (descriptor == STDOUT && take_turn()))
        .then(|| peek::bytes(start.wrapping_add(skipped), length - skipped))
}

/// At start-up the loader prints a missing version itself, in pieces, and raises no error.
pub fn submit_loader_output(record: &mut Record, descriptor: u32, pieces: u64, count: u64) {
    for index in 0..count.min(MAX_LOADER_PIECES) * u64::from(descriptor == STDERR) {
        let piece = pieces.wrapping_add(16 * index);
        if let Some((start, length)) = peek::word(piece).zip(peek::word(piece.wrapping_add(8))) {
            record.texts[0] = peek::bytes(start, length.min(MAX_BYTES));
            record.submit();
        }
    }
}
