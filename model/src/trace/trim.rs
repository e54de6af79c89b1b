//! Keeps a trace within a size, by dropping the segments between its first and its latest.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use super::TraceWriter;

/// The latest segments that are kept fill at most half of the limit, so that each byte is seldom moved.
const KEPT_SHARE: u64 = 2;
const SEGMENTS_IN_LIMIT: u64 = 8;
const CHUNK_BYTES: u64 = 1 << 20;

impl TraceWriter<File> {
    pub fn segment_is_full_for(&self, limit: u64) -> bool {
        self.segment_is_full() || self.segment_bytes() as u64 >= limit / SEGMENTS_IN_LIMIT
    }

    /// Call it as a segment starts. It works in place, and so needs no more room and no special file system.
    pub fn trim_to(&mut self, limit: u64) -> io::Result<()> {
        let end = self.output.stream_position()?;
        let (Some(&hole), Some(&latest)) = (self.segment_starts.first(), self.segment_starts.last()) else {
            return Ok(());
        };
        // Leaves room for the new segment and for the summary.
        if end + 2 * (limit / SEGMENTS_IN_LIMIT) <= limit {
            return Ok(());
        }
        self.segment_starts.retain(|&start| end - start <= limit / KEPT_SHARE || start == latest);
        let shift = self.segment_starts[0] - hole;
        let mut chunk = Vec::new();
        for start in (hole + shift..end).step_by(CHUNK_BYTES as usize) {
            chunk.resize(CHUNK_BYTES.min(end - start) as usize, 0);
            self.output.read_exact_at(&mut chunk, start)?;
            self.output.write_all_at(&chunk, start - shift)?;
        }
        self.segment_starts.iter_mut().for_each(|start| *start -= shift);
        self.output.set_len(end - shift)?;
        self.output.seek(SeekFrom::End(0)).map(drop)
    }
}
