//! What a core says of the process besides its memory. These layouts are the same on every 64-bit machine.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use ldtrace_model::signal::Signal;
use ldtrace_model::{Pid, Text, Tid};
use object::LittleEndian as Le;
use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::elf::{NoteIterator, ProgramHeader};

use super::Error;
use super::signals::read_signal_info;
use super::source::Source;
use crate::arch::{Machine, Registers};
use crate::memory::{Memory, MemoryCopy, read_value};
use crate::procfs::{Auxv, Mapping};
use crate::sys::signals::SignalInfo;

/// A thread takes up to 12 kB, most of it vector registers.
const MAX_NOTE_BYTES: u64 = 256 << 20;

/// Offsets in `elf_prstatus`.
const STATUS_SIGNAL: u64 = 12;
const STATUS_TID: u64 = 32;
const STATUS_REGISTERS: u64 = 112;
const MAX_REGISTER_WORDS: usize = 48;
/// Offsets in `elf_prpsinfo`.
const INFO_FLAGS: u64 = 8;
const INFO_PID: u64 = 24;
const INFO_NAME: u64 = 40;
const INFO_ARGUMENTS: u64 = 56;
pub const FORKED_WITHOUT_EXEC: u64 = 0x40;

#[derive(Default)]
pub struct Notes {
    pub pid: Pid,
    /// It was forked, and has not called `exec` since.
    pub is_fork: bool,
    /// The first 15 bytes of the program's name.
    pub name: Text,
    /// The first 80 bytes of the command line.
    pub arguments: Text,
    /// The one that took the signal is first.
    pub threads: Vec<Thread>,
    /// What ended the process. qemu gives only its number.
    pub signal: Option<Signal>,
    pub signal_info: Option<SignalInfo>,
    pub auxv: Auxv,
    /// By address. qemu lists none.
    pub files: Vec<Mapping>,
}

pub struct Thread {
    pub tid: Tid,
    pub registers: Registers,
    /// Its whole register set, and a few words after that.
    pub kernel_words: Vec<u64>,
    pub thread_pointer: Option<u64>,
}

impl Notes {
    pub fn read<'a>(
        source: &mut Source,
        machine: &'static Machine,
        segments: impl Iterator<Item = &'a ProgramHeader64<Le>>,
    ) -> Result<Self, Error> {
        let mut notes = Self::default();
        let mut total = 0u64;
        for segment in segments {
            total = total.saturating_add(segment.p_filesz(Le));
            if total > MAX_NOTE_BYTES {
                return Err(Error::TooLarge("256 MB of notes"));
            }
            let bytes = source.bytes(segment.p_offset(Le), segment.p_filesz(Le))?;
            let all = NoteIterator::<FileHeader64<Le>>::new(Le, 4, &bytes).into_iter().flatten();
            for note in all
                .map_while(Result::ok)
                .filter(|note| [elf::ELF_NOTE_CORE, elf::ELF_NOTE_LINUX].contains(&note.name()))
            {
                notes.add(machine, note.n_type(Le), note.desc());
            }
        }
        if notes.pid == 0 {
            notes.pid = notes.threads.first().map_or(0, |thread| thread.tid);
        }
        notes.files.sort_by_key(|file| file.range.start);
        Ok(notes)
    }

    fn add(&mut self, machine: &'static Machine, kind: elf::NoteType, bytes: &[u8]) -> Option<()> {
        let note = MemoryCopy { start: 0, bytes };
        match kind {
            elf::NT_PRSTATUS => {
                let registers = Registers::of_kernel(machine, &note, STATUS_REGISTERS)?;
                if self.threads.is_empty() {
                    let signal = Signal(read_value::<i16>(&note, STATUS_SIGNAL)?.into());
                    // Only gdb describes the process first, and it names the signal that it stopped it with.
                    let is_gdbs = self.pid != 0 && (signal == Signal::TRAP || !signal.is_fault());
                    self.signal = Some(signal).filter(|signal| signal.0 > 0 && !is_gdbs);
                }
                let words = (STATUS_REGISTERS..).step_by(8).map_while(|offset| note.word(offset));
                let kernel_words: Vec<_> = words.take(MAX_REGISTER_WORDS).collect();
                let thread_pointer =
                    machine.thread_pointer.and_then(|index| kernel_words.get(index).copied());
                self.threads.push(Thread {
                    tid: read_value(&note, STATUS_TID)?,
                    registers,
                    kernel_words,
                    thread_pointer,
                });
            }
            elf::NT_PRPSINFO => {
                self.is_fork = note.word(INFO_FLAGS)? & FORKED_WITHOUT_EXEC != 0;
                self.pid = read_value(&note, INFO_PID)?;
                (self.name, self.arguments) = (note.text(INFO_NAME), note.text(INFO_ARGUMENTS));
            }
            elf::NT_SIGINFO if self.threads.len() == 1 => {
                self.signal_info = read_signal_info(&note, 0).filter(|info| Some(info.signal) == self.signal)
            }
            elf::NT_ARM_TLS => self.threads.last_mut()?.thread_pointer = note.word(0),
            elf::NT_AUXV => self.auxv = Auxv(bytes.to_vec()),
            elf::NT_FILE => self.files = mapped_files(bytes)?,
            _ => {}
        }
        Some(())
    }

    pub fn file_at(&self, address: u64) -> Option<&Mapping> {
        let before = &self.files[..self.files.partition_point(|file| file.range.start <= address)];
        before.last().filter(|file| address < file.range.end)
    }
}

/// A count, the unit of offsets, a table of ranges and offsets, and then the names.
fn mapped_files(bytes: &[u8]) -> Option<Vec<Mapping>> {
    let (head, rest) = bytes.split_at_checked(16)?;
    let [count, unit]: [u64; 2] = bytemuck::pod_read_unaligned(head);
    let (table, names) = rest.split_at_checked((count as usize).checked_mul(24)?)?;
    let entries = table.chunks_exact(24).map(bytemuck::pod_read_unaligned::<[u64; 3]>);
    let files = entries.zip(names.split(|&byte| byte == 0)).map(|([start, end, offset], name)| Mapping {
        range: start..end,
        permissions: "r-xp".into(),
        file_offset: offset.wrapping_mul(unit),
        inode: 0,
        name: crate::elf::without_deletion_mark(OsStr::from_bytes(name).as_ref()),
    });
    Some(files.collect())
}
