//! A thread's stack, with the registers of each frame.

use ldtrace_model::Tid;
use ldtrace_model::tables::{Frame, Omission, Stack, Tables};

use super::dump::Dump;
use crate::arch::Registers;
use crate::collect::AddressMap;
use crate::glibc;
use crate::memory::{Memory, ReadAhead};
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
    pub fn walk(&self, tid: Tid, registers: Registers, unwinder: &mut Unwinder) -> Walk {
        let (stack, registers) =
            unwinder.unwind_with_registers(registers, &ReadAhead::new(self.memory), self.map);
        Walk { tid, stack, registers }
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
        self.is_in(frame, glibc::is_own_library)
    }

    pub fn is_in_loader(&self, frame: Frame) -> bool {
        self.is_in(frame, glibc::is_loader_name)
    }

    pub fn mapping_at(&self, address: u64) -> Option<&Mapping> {
        self.mappings.iter().find(|mapping| mapping.range.contains(&address))
    }
}
