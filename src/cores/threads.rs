//! A thread's stack, with the registers of each frame.

use ldtrace_model::Tid;
use ldtrace_model::tables::{Frame, Omission, Stack, Tables};

use super::dump::Dump;
use super::notes::Thread;
use crate::arch::Registers;
use crate::collect::AddressMap;
use crate::inspect::waits::Activity;
use crate::libcs;
use crate::memory::{Memory, ReadAhead, read_value};
use crate::procfs::Mapping;
use crate::symbols::Names;
use crate::unwind::Unwinder;

/// The dead process, once its libraries are known.
pub struct Remains<'a> {
    pub dump: &'a Dump,
    pub memory: &'a dyn Memory,
    pub mappings: &'a [Mapping],
    pub map: &'a AddressMap,
    pub tables: &'a Tables,
    pub names: &'a dyn Names,
}

pub struct Walk {
    pub tid: Tid,
    /// Its `pthread_t`, or zero.
    pub pointer: u64,
    pub activity: Activity,
    pub stack: Stack,
    /// One for each frame.
    pub registers: Vec<Registers>,
}

impl Walk {
    /// The stack as it was when this frame was the innermost.
    pub fn stack_from(&self, index: usize) -> Stack {
        let omitted = self.stack.omitted.filter(|omitted| omitted.before_frame as usize > index);
        Stack {
            frames: self.stack.frames[index..].to_vec(),
            omitted: omitted
                .map(|omitted| Omission { before_frame: omitted.before_frame - index as u32, ..omitted }),
            ..self.stack.clone()
        }
    }
}

impl Remains<'_> {
    pub fn walk(&self, thread: &Thread, unwinder: &mut Unwinder) -> Walk {
        let (machine, memory) = (self.dump.machine, ReadAhead::new(self.memory));
        let activity = machine.activity(&thread.kernel_words, self.memory);
        let (stack, registers) = unwinder.unwind_with_registers(thread.registers, &memory, self.map);
        Walk {
            tid: thread.tid,
            pointer: control_block(thread, &memory).unwrap_or(0),
            activity,
            stack,
            registers,
        }
    }

    pub fn function(&self, frame: Frame) -> Option<String> {
        let library = self.tables.library(frame.location.library?);
        self.names.symbol(library, frame.lookup_offset()).map(|symbol| symbol.name)
    }

    fn is_in(&self, frame: Frame, is_named_so: fn(&str) -> bool) -> bool {
        frame
            .location
            .library
            .is_some_and(|library| is_named_so(&self.tables.library(library).name.file_name()))
    }

    pub fn is_in_glibc(&self, frame: Frame) -> bool {
        self.is_in(frame, libcs::is_own_library)
    }

    pub fn is_in_loader(&self, frame: Frame) -> bool {
        self.is_in(frame, libcs::glibc::is_loader_name)
    }

    pub fn mapping_at(&self, address: u64) -> Option<&Mapping> {
        self.mappings.iter().find(|mapping| mapping.range.contains(&address))
    }
}

/// On x86-64 the thread pointer points to the block, which points to itself. Elsewhere the block lies some way
/// below, and is told by the thread's id in it.
fn control_block(thread: &Thread, memory: &dyn Memory) -> Option<u64> {
    const ID_OFFSET: u64 = 208;
    const REACH: u64 = 32 << 10;
    let pointer = thread.thread_pointer?;
    let mut below = (1..REACH / 16).map(|step| (pointer & !15).wrapping_sub(16 * step));
    let has_id = |block: &u64| read_value(memory, block.wrapping_add(ID_OFFSET)) == Some(thread.tid);
    if thread.registers.machine().link_register.is_none() { Some(pointer) } else { below.find(has_id) }
}
