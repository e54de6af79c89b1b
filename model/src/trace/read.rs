use std::io::{self, Read, Seek, SeekFrom};

use super::{BLOCK_HEADER_BYTES, Checkpoint, Head, Item, MAGIC, MAX_BLOCK_BYTES, VERSION, block};
use crate::event::Event;
use crate::names::StoredFile;
use crate::report::Report;
use crate::tables::Tables;

/// Each real event has a time of its own, and so takes bytes in the file however well it is compressed.
const FREE_ITEMS: u64 = 1 << 16;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("this is not an ldtrace trace")]
    Foreign,
    #[error("this trace is in format {0}, which needs a newer ldtrace")]
    Newer(u32),
    #[error("this trace is cut short or damaged before its first event")]
    NoHead,
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    Event(Event),
    /// Segments are missing before this point, and this is the state after them.
    Resume(Checkpoint),
}

/// Reads as much as the file has. The tables always cover the entries read so far.
pub struct TraceReader<R> {
    input: R,
    pub head: Head,
    pub tables: Tables,
    summary_offset: u64,
    block: Vec<u8>,
    block_position: usize,
    segment: u32,
    /// One more for each byte that is read.
    items_allowed: u64,
    end: Option<End>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Summary,
    Damage,
    /// Something with a good checksum that this release does not know.
    Addition,
}

struct Block {
    kind: u8,
    content: Vec<u8>,
    packed_bytes: usize,
}

impl<R: Read + Seek> TraceReader<R> {
    pub fn new(mut input: R) -> Result<Self, ReadError> {
        if read_array(&mut input)? != Some(MAGIC) {
            return Err(ReadError::Foreign);
        }
        let version = u32::from_le_bytes(read_array(&mut input)?.ok_or(ReadError::NoHead)?);
        if version > VERSION {
            return Err(ReadError::Newer(version));
        }
        let summary_offset = u64::from_le_bytes(read_array(&mut input)?.ok_or(ReadError::NoHead)?);
        let mut head: Head = read_json(&mut input, block::HEAD)?.ok_or(ReadError::NoHead)?;
        let events = input.stream_position()?;
        head.files.extend(appended_names(&mut input, summary_offset)?.unwrap_or_default());
        input.seek(SeekFrom::Start(events))?;
        let tables = Tables::default();
        Ok(Self {
            input,
            head,
            tables,
            summary_offset,
            block: Vec::new(),
            block_position: 0,
            segment: 0,
            items_allowed: FREE_ITEMS,
            end: None,
        })
    }

    /// The report that was stored when the job ended, read without touching the events.
    pub fn summary(&mut self) -> io::Result<Option<Report>> {
        let position = self.input.stream_position()?;
        let length = self.input.seek(SeekFrom::End(0))?;
        self.input.seek(SeekFrom::Start(self.summary_offset.min(length)))?;
        let report = read_json(&mut self.input, block::SUMMARY)?;
        self.input.seek(SeekFrom::Start(position))?;
        Ok(report)
    }

    /// How many bytes of the file have been read.
    pub fn position(&mut self) -> io::Result<u64> {
        self.input.stream_position()
    }

    /// Whether the entries ran out before the end that a finished trace has.
    pub fn is_cut_short(&self) -> bool {
        matches!(self.end, Some(End::Damage | End::Addition))
    }

    /// Whether they ran out at something that a later release has added to the format.
    pub fn needs_newer_reader(&self) -> bool {
        self.end == Some(End::Addition)
    }

    pub fn next_entry(&mut self) -> io::Result<Option<Entry>> {
        while let Some(item) = self.next_item()? {
            match item {
                Item::Library(id, library) => self.tables.define_library(id, library.into_owned()),
                Item::Stack(id, stack) => self.tables.define_stack(id, stack.into_owned()),
                Item::Event(event) => return Ok(Some(Entry::Event(event.into_owned()))),
                Item::Checkpoint { segment, state } => {
                    if std::mem::replace(&mut self.segment, segment).checked_add(1) != Some(segment) {
                        return Ok(Some(Entry::Resume(state.into_owned())));
                    }
                }
            }
        }
        Ok(None)
    }

    fn next_item(&mut self) -> io::Result<Option<Item<'static>>> {
        while self.end.is_none() {
            if self.block_position < self.block.len() {
                if let Ok((item, rest)) = postcard::take_from_bytes(&self.block[self.block_position..]) {
                    self.block_position = self.block.len() - rest.len();
                    let left = self.items_allowed.checked_sub(1);
                    self.items_allowed = left.ok_or_else(|| past_limit("more events than it has bytes"))?;
                    return Ok(Some(item));
                }
                // Leaving it out could pair a call with the wrong return.
                self.end = Some(End::Addition);
                break;
            }
            match read_block(&mut self.input)? {
                Some(Block { kind: block::EVENTS | block::CHECKPOINT, content, packed_bytes }) => {
                    (self.block, self.block_position) = (content, 0);
                    self.items_allowed += packed_bytes as u64;
                }
                Some(Block { kind: block::SUMMARY, .. }) => self.end = Some(End::Summary),
                Some(Block { kind: b'a'..=b'z', .. }) => {}
                Some(Block { kind: block::HEAD, .. }) | None => self.end = Some(End::Damage),
                Some(_) => self.end = Some(End::Addition),
            }
        }
        Ok(None)
    }
}

fn past_limit(what: &str) -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        format!("this trace unpacks to {what}, which is past ldtrace's limit"),
    )
}

fn appended_names(
    input: &mut (impl Read + Seek),
    summary_offset: u64,
) -> io::Result<Option<Vec<StoredFile>>> {
    let length = input.seek(SeekFrom::End(0))?;
    input.seek(SeekFrom::Start(summary_offset.min(length)))?;
    let Some([block::SUMMARY, a, b, c, d, ..]) = read_array::<BLOCK_HEADER_BYTES>(input)? else {
        return Ok(None);
    };
    input.seek_relative(u32::from_le_bytes([a, b, c, d]).into())?;
    read_json(input, block::NAMES)
}

fn read_array<const N: usize>(input: &mut impl Read) -> io::Result<Option<[u8; N]>> {
    let mut bytes = [0; N];
    match input.read_exact(&mut bytes) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
        result => result.map(|()| Some(bytes)),
    }
}

fn read_json<T: serde::de::DeserializeOwned>(input: &mut impl Read, kind: u8) -> io::Result<Option<T>> {
    let block = read_block(input)?.filter(|block| block.kind == kind);
    Ok(block.and_then(|block| serde_json::from_slice(&block.content).ok()))
}

/// `None` if the block is incomplete or damaged.
fn read_block(input: &mut impl Read) -> io::Result<Option<Block>> {
    /// The most by which LZ4 can shrink anything.
    const MAX_RATIO: usize = 255;

    let Some([kind, words @ ..]) = read_array::<BLOCK_HEADER_BYTES>(input)? else { return Ok(None) };
    let (words, _) = words.as_chunks();
    let [packed_bytes, content_bytes, checksum] = [0, 1, 2].map(|index| u32::from_le_bytes(words[index]));
    let (packed_bytes, content_bytes) = (packed_bytes as usize, content_bytes as usize);
    if packed_bytes > MAX_BLOCK_BYTES || content_bytes > packed_bytes * MAX_RATIO {
        return Ok(None);
    }
    let mut packed = Vec::new();
    input.take(packed_bytes as u64).read_to_end(&mut packed)?;
    if packed.len() != packed_bytes || super::checksum(kind, &packed) != checksum {
        return Ok(None);
    }
    if content_bytes > MAX_BLOCK_BYTES {
        return Err(past_limit(&format!("a block of more than {} MiB", MAX_BLOCK_BYTES >> 20)));
    }
    let content = lz4_flex::block::decompress(&packed, content_bytes).ok();
    Ok(content.filter(|content| content.len() == content_bytes).map(|content| Block {
        kind,
        content,
        packed_bytes,
    }))
}
