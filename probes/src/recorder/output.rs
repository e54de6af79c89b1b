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
    for (start, length) in pieces_of(pieces, count * u64::from(descriptor == STDERR)) {
        record.texts[0] = peek::bytes(start, length.min(MAX_BYTES));
        record.submit();
    }
}

/// A `writev` counts as one `write` for each piece.
pub fn submit_stream_output(record: &mut Record, descriptor: u32, pieces: u64, count: u64) {
    let is_wanted = descriptor == STDERR || (descriptor == STDOUT && STDOUT_WRITES_LEFT.load(Relaxed) > 0);
    for (start, length) in pieces_of(pieces, count * u64::from(is_wanted)) {
        if let Some(text) = written(descriptor, start, length) {
            record.texts[0] = text;
            record.submit();
        }
    }
}

/// The start and length of each `iovec` that is not empty.
fn pieces_of(pieces: u64, count: u64) -> impl Iterator<Item = (u64, u64)> {
    let entries = (0..count.min(MAX_LOADER_PIECES)).map(move |index| pieces.wrapping_add(16 * index));
    entries
        .filter_map(|entry| peek::word(entry).zip(peek::word(entry.wrapping_add(8))))
        .filter(|&(_, length)| length != 0)
}
