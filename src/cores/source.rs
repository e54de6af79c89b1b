//! The bytes of a core. One that is compressed or piped is unpacked into a nameless, sparse temporary file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::time::SystemTime;

use ldtrace_probes::layout::PAGE;
use nix::fcntl::{FcntlArg, OFlag, fcntl};

use super::Error;
use crate::symbols::MAX_XZ_WINDOW_KB;

const CHUNK_BYTES: usize = 128 << 10;
/// A few megabytes of zstd can stand for this many zeroes.
const MAX_UNPACKED_BYTES: u64 = 1 << 40;
const MAGIC_BYTES: usize = 4;

pub struct Source {
    file: File,
    /// How much of it there is so far.
    pub length: u64,
    /// What is still to be unpacked.
    stream: Option<Box<dyn Read>>,
    /// Why unpacking stopped early.
    pub damage: Option<io::Error>,
    pub modified: SystemTime,
}

impl Source {
    pub fn open(path: &Path) -> Result<Self, Error> {
        // Opening a FIFO that has no writer would block.
        let mut file =
            File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
        fcntl(&file, FcntlArg::F_SETFL(OFlag::empty())).map_err(io::Error::from)?;
        let metadata = file.metadata()?;
        let modified = metadata.modified()?;
        let mut magic = Vec::new();
        (&mut file).take(MAGIC_BYTES as u64).read_to_end(&mut magic)?;
        if metadata.is_file() && magic == object::elf::ELFMAG {
            return Ok(Self { file, length: metadata.len(), stream: None, damage: None, modified });
        }
        let packed = BufReader::with_capacity(CHUNK_BYTES, io::Cursor::new(magic.clone()).chain(file));
        let stream: Box<dyn Read> = match magic[..] {
            [0x7f, b'E', b'L', b'F'] => Box::new(packed),
            // The second is the index with which `pzstd` starts.
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50, 0x2a, 0x4d, 0x18] => {
                Box::new(zstd::Decoder::with_buffer(packed)?)
            }
            [0x04, 0x22, 0x4d, 0x18] => Box::new(Lz4Frames(lz4_flex::frame::FrameDecoder::new(packed))),
            [0xfd, b'7', b'z', b'X'] => {
                Box::new(lzma_rust2::XzReader::new_mem_limit(packed, true, MAX_XZ_WINDOW_KB))
            }
            [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
            _ => return Err(Error::of_magic(&magic)),
        };
        let file = tempfile::tempfile().map_err(Error::NoRoom)?;
        Ok(Self { file, length: 0, stream: Some(stream), damage: None, modified })
    }

    /// A process's `mem` file, in which offsets are addresses.
    pub fn of_memory(file: File) -> Self {
        Self { file, length: i64::MAX as u64, stream: None, damage: None, modified: SystemTime::now() }
    }

    /// Makes at least this much readable, if the core is that long.
    pub fn unpack_to(&mut self, wanted: u64) -> Result<(), Error> {
        if self.stream.is_some() && wanted > MAX_UNPACKED_BYTES {
            return Err(Error::TooLarge("1 TiB to unpack"));
        }
        let mut chunk = Vec::new();
        while let Some(stream) = self.stream.as_mut().filter(|_| self.length < wanted) {
            chunk.clear();
            self.damage = stream.take(CHUNK_BYTES as u64).read_to_end(&mut chunk).err();
            if chunk.len() < CHUNK_BYTES {
                self.stream = None;
            }
            self.append(&chunk).map_err(Error::NoRoom)?;
        }
        Ok(())
    }

    /// Most of a core is pages of zeroes, which are left as holes.
    fn append(&mut self, chunk: &[u8]) -> io::Result<()> {
        let is_used: Vec<_> = chunk.chunks(PAGE).map(|page| page != &[0; PAGE][..page.len()]).collect();
        let mut start = 0;
        for run in is_used.chunk_by(|one, next| one == next) {
            let end = chunk.len().min(start + run.len() * PAGE);
            if run[0] {
                self.file.write_all_at(&chunk[start..end], self.length + start as u64)?;
            }
            start = end;
        }
        self.length += chunk.len() as u64;
        self.file.set_len(self.length)
    }

    pub fn prefetch(&self, bytes: Range<u64>) {
        super::prefetch::start_reading(&self.file, bytes);
    }

    /// Returns how much of the buffer it filled.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> usize {
        let length = buffer.len().min(self.length.saturating_sub(offset) as usize);
        self.file.read_exact_at(&mut buffer[..length], offset).map_or(0, |()| length)
    }

    /// As many of these bytes as there are.
    pub fn bytes(&mut self, offset: u64, length: u64) -> Result<Vec<u8>, Error> {
        self.unpack_to(offset.saturating_add(length))?;
        let mut bytes = vec![0; length.min(self.length.saturating_sub(offset)) as usize];
        self.file.read_exact_at(&mut bytes, offset.min(self.length))?;
        Ok(bytes)
    }
}

/// The decoder stops after each frame, and a file may hold several.
struct Lz4Frames<R: Read>(lz4_flex::frame::FrameDecoder<R>);

impl<R: BufRead> Read for Lz4Frames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.0.read(buffer)?;
            if length > 0 || buffer.is_empty() || self.0.get_mut().fill_buf()?.is_empty() {
                return Ok(length);
            }
        }
    }
}
