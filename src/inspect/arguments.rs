//! Reads the arguments of the innermost functions of a faulting thread.

use ldtrace_model::event::Arguments;
use ldtrace_model::tables::Tables;

use crate::arch::Registers;
use crate::collect::AddressMap;
use crate::libcs;
use crate::memory::Memory;
use crate::symbols::{FrameState, Symbolizer};
use crate::unwind::{Unwinder, Visit};

const FRAMES: usize = 3;
/// A fault this near below the stack pointer is in a prologue, before the arguments are in their places.
const PROLOGUE_REACH: u64 = 64 << 10;

pub struct ArgumentReader<'a, 's> {
    pub map: &'a AddressMap,
    pub tables: &'a Tables,
    pub memory: &'a dyn Memory,
    pub symbolizer: &'a Symbolizer<'s>,
}

impl ArgumentReader<'_, '_> {
    pub fn read(&self, unwinder: &mut Unwinder, registers: Registers, fault_address: u64) -> Vec<Arguments> {
        let is_overflow = registers.sp().is_some_and(|sp| sp.abs_diff(fault_address) < PROLOGUE_REACH);
        let (mut found, mut frame, mut frames_read) = (Vec::new(), 0, 0);
        unwinder.unwind_visiting(registers, self.memory, self.map, |visit| {
            if frames_read < FRAMES
                && !(is_overflow && frame == 0)
                && let Some(functions) = self.of_frame(&visit)
            {
                let known = functions.into_iter().zip(0..).filter(|(values, _)| !values.is_empty());
                found.extend(known.map(|(values, inlining)| Arguments { frame, inlining, values }));
                frames_read += 1;
            }
            frame += 1;
        });
        found
    }

    fn of_frame(&self, visit: &Visit) -> Option<Vec<Vec<(String, String)>>> {
        let library = self.tables.library(visit.frame.location.library?);
        // An unloaded library's code never ran.
        self.map
            .loaded_at(visit.registers.pc()?)
            .filter(|_| !libcs::is_own_library(&library.short_name()))?;
        let state = FrameState {
            address: visit.frame.lookup_offset(),
            bias: library.bias,
            registers: visit.registers,
            canonical_frame_address: visit.caller.and_then(Registers::sp),
            memory: self.memory,
        };
        Some(self.symbolizer.arguments(library, &state))
    }
}
