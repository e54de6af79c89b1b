use std::borrow::Cow;
use std::io::{self, Seek, SeekFrom, Write};

use rustc_hash::FxHashSet;

use super::{Checkpoint, Head, Item, MAGIC, SUMMARY_POINTER_OFFSET, VERSION, block};
use crate::event::{Event, Reference};
use crate::names::StoredFile;
use crate::report::Report;
use crate::tables::Tables;

const BLOCK_BYTES: usize = 256 << 10;
const SEGMENT_BYTES: usize = 8 << 20;

pub struct TraceWriter<W> {
    pub(super) output: W,
    /// The items of the next block.
    pending: Vec<u8>,
    segment: u32,
    segment_bytes: usize,
    /// Where each segment after the first is in the file.
    pub(super) segment_starts: Vec<u64>,
    defined: FxHashSet<Reference>,
}

impl<W: Write + Seek> TraceWriter<W> {
    pub fn new(mut output: W, head: &Head) -> io::Result<Self> {
        output.write_all(&[&MAGIC[..], &VERSION.to_le_bytes(), &0u64.to_le_bytes()].concat())?;
        write_block(&mut output, block::HEAD, &serde_json::to_vec(head)?)?;
        Ok(Self {
            output,
            pending: Vec::new(),
            segment: 0,
            segment_bytes: 0,
            segment_starts: Vec::new(),
            defined: FxHashSet::default(),
        })
    }

    pub fn write(&mut self, event: &Event, tables: &Tables) -> io::Result<()> {
        let mut failure = None;
        event.kind.for_each_reference(|reference| {
            failure = self.define(reference, tables).err().or(failure.take())
        });
        failure.map_or(Ok(()), Err)?;
        self.push(&Item::Event(Cow::Borrowed(event)))?;
        if self.pending.len() >= BLOCK_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.flush_as(block::EVENTS)
    }

    pub fn segment_is_full(&self) -> bool {
        self.segment_bytes() >= SEGMENT_BYTES
    }

    pub(super) fn segment_bytes(&self) -> usize {
        self.segment_bytes + self.pending.len()
    }

    pub fn start_segment(&mut self, checkpoint: &Checkpoint, tables: &Tables) -> io::Result<()> {
        self.flush()?;
        self.segment += 1;
        self.segment_starts.push(self.output.stream_position()?);
        self.defined.clear();
        for &(library, _) in checkpoint.processes.iter().flat_map(|process| &process.libraries) {
            self.define(Reference::Library(library), tables)?;
        }
        self.push(&Item::Checkpoint { segment: self.segment, state: Cow::Borrowed(checkpoint) })?;
        self.flush_as(block::CHECKPOINT)?;
        self.segment_bytes = 0;
        Ok(())
    }

    /// Starts a segment that readers take to follow a hole.
    pub fn resume(&mut self, checkpoint: &Checkpoint, tables: &Tables) -> io::Result<()> {
        self.segment += 1;
        self.start_segment(checkpoint, tables)
    }

    pub fn finish(mut self, report: &Report) -> io::Result<W> {
        self.flush()?;
        let summary_offset = self.output.stream_position()?;
        write_block(&mut self.output, block::SUMMARY, &serde_json::to_vec(report)?)?;
        self.output.seek(SeekFrom::Start(SUMMARY_POINTER_OFFSET))?;
        self.output.write_all(&summary_offset.to_le_bytes())?;
        Ok(self.output)
    }

    fn define(&mut self, reference: Reference, tables: &Tables) -> io::Result<()> {
        if !self.defined.insert(reference) {
            return Ok(());
        }
        match reference {
            Reference::Library(id) => self.push(&Item::Library(id, Cow::Borrowed(tables.library(id)))),
            Reference::Stack(id) => {
                let stack = tables.stack(id);
                let runs = stack.frames.chunk_by(|one, next| one.location.library == next.location.library);
                for library in runs.filter_map(|run| run[0].location.library) {
                    self.define(Reference::Library(library), tables)?;
                }
                self.push(&Item::Stack(id, Cow::Borrowed(stack)))
            }
        }
    }

    fn push(&mut self, item: &Item) -> io::Result<()> {
        postcard::to_io(item, &mut self.pending).map(drop).map_err(io::Error::other)
    }

    fn flush_as(&mut self, kind: u8) -> io::Result<()> {
        if !self.pending.is_empty() {
            write_block(&mut self.output, kind, &self.pending)?;
            self.segment_bytes += self.pending.len();
            self.pending.clear();
        }
        Ok(())
    }
}

/// For the end of a finished trace. Readers add them to its head.
pub fn append_names(output: &mut impl Write, files: &[StoredFile]) -> io::Result<()> {
    write_block(output, block::NAMES, &serde_json::to_vec(files)?)
}

fn write_block(output: &mut impl Write, kind: u8, content: &[u8]) -> io::Result<()> {
    let packed = lz4_flex::block::compress(content);
    let [packed_bytes, content_bytes, checksum] =
        [packed.len() as u32, content.len() as u32, super::checksum(kind, &packed)].map(u32::to_le_bytes);
    output.write_all(&[&[kind][..], &packed_bytes, &content_bytes, &checksum, &packed].concat())
}
