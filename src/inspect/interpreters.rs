//! Finds the file that `execve` lacked, when it failed with ENOENT on a program that exists.

use std::fs::File;
use std::os::unix::fs::FileExt;

use ldtrace_model::event::MissingInterpreter;
use ldtrace_model::{Text, Tid};
use nix::errno::Errno;
use object::read::ReadCache;
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, elf};

use crate::procfs;

/// The kernel's limits on scripts that run scripts, and on their first line.
const MAX_DEPTH: usize = 6;
const LINE_BYTES: usize = 256;

/// As the thread sees the file system.
pub fn missing(tid: Tid, program: Text) -> Option<MissingInterpreter> {
    let (mut file, mut needer) = (procfs::open_as(tid, program.as_path()).ok()?, program.clone());
    for _ in 0..MAX_DEPTH {
        let of_script = named_by_script(&file);
        let is_script = of_script.is_some();
        let interpreter = of_script
            .or_else(|| named_by_elf::<elf::FileHeader64<_>>(&file))
            .or_else(|| named_by_elf::<elf::FileHeader32<_>>(&file))?;
        match procfs::open_as(tid, interpreter.as_path()) {
            Ok(next) => (file, needer) = (next, interpreter),
            Err(Errno::ENOENT) => {
                return Some(MissingInterpreter { program, needer, interpreter, is_script });
            }
            Err(_) => break,
        }
    }
    None
}

/// As for the kernel, a carriage return is part of the name.
fn named_by_script(file: &File) -> Option<Text> {
    let mut start = [0; LINE_BYTES];
    file.read_at(&mut start, 0).ok()?;
    let line = start.strip_prefix(b"#!")?.split(|byte| b"\n\0".contains(byte)).next()?;
    line.split(|byte| b" \t".contains(byte)).find(|word| !word.is_empty()).map(Text::from)
}

fn named_by_elf<Header: FileHeader<Endian = Endianness>>(file: &File) -> Option<Text> {
    let bytes = &ReadCache::new(file);
    let header = Header::parse(bytes).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, bytes).ok()?;
    let short = segments.iter().filter(|segment| segment.p_filesz(endian).into() <= libc::PATH_MAX as u64);
    short.filter_map(|segment| segment.interpreter(endian, bytes).ok()?).map(Text::from).next()
}
