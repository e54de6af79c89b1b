//! Reads what a diagnosis needs from a stopped thread, before it runs on.

use std::rc::Rc;
use std::sync::Arc;

use ldtrace_model::event::{Access, AccessKind, Delivery, EventKind, FaultDetail, Region, Snapshot};
use ldtrace_model::signal::{Signal, code};
use ldtrace_model::{Address, Text};

use super::{Collector, Origin};
use crate::memory::ReadAhead;
use crate::procfs::{self, Mapping, Status};
use crate::supervisor::{Inspection, Occasion};
use crate::sys::signals::SignalInfo;
use crate::{arch, glibc};

/// A virtual machine may take handled faults by the thousand, and reading its mappings is slow.
const THOROUGH_FAULTS: u32 = 8;
const OVERRUN_REACH: u64 = 64;

impl Collector {
    pub(super) fn on_inspection(&mut self, at: Origin, inspection: &Inspection) {
        let event = match inspection.occasion {
            Occasion::ThreadExit => EventKind::LastStack(Arc::new(self.snapshot(at, inspection))),
            Occasion::Fault(info) => {
                let mappings = self.mappings_at_fault(at, info, inspection);
                let fault = Some(Box::new(self.fault_detail(at, info, inspection, mappings.as_deref())));
                let snapshot = Some(self.snapshot(at, inspection));
                EventKind::Signal(Arc::new(Delivery {
                    signal: info.signal,
                    code: info.code,
                    sender: info.sender,
                    snapshot,
                    fault,
                }))
            }
        };
        self.emit(at, event);
    }

    fn snapshot(&mut self, at: Origin, inspection: &Inspection) -> Snapshot {
        let memory = ReadAhead::new(&*inspection.memory);
        let map = self.process(at).map.clone();
        let unwound = self.unwinder.unwind(inspection.unpatched_registers, &memory, &*map);
        // The outermost position is on the stack that the open calls are on.
        if let Some(position) = unwound.positions.last() {
            self.abandon_left_calls(at, position.sp.0, None, Some(&memory));
        }
        Snapshot { stack: self.intern(unwound.stack), positions: unwound.positions }
    }

    fn mappings_at_fault(
        &mut self,
        at: Origin,
        info: SignalInfo,
        inspection: &Inspection,
    ) -> Option<Vec<Mapping>> {
        let pc = inspection.registers.get(arch::PC)?;
        let process = self.process(at);
        process.faults = process.faults.saturating_add(1);
        let was_unloaded =
            |address| process.map.loaded_at(address).is_none() && process.map.unloaded_at(address).is_some();
        let is_worth_it = process.faults <= THOROUGH_FAULTS
            || was_unloaded(pc)
            || was_unloaded(info.address)
            || !Status::of(at.tid).signals("SigCgt").contains(info.signal);
        let mappings = is_worth_it.then(|| procfs::mappings(at.tid))?;
        if mappings.iter().any(|mapping| mapping.range.contains(&pc) && mapping.is_executable())
            && was_unloaded(pc)
        {
            Rc::make_mut(&mut process.map).forget_unloaded_at(pc);
        }
        self.load_from_mappings(at, &mappings);
        Some(mappings)
    }

    fn fault_detail(
        &mut self,
        at: Origin,
        info: SignalInfo,
        inspection: &Inspection,
        mappings: Option<&[Mapping]>,
    ) -> FaultDetail {
        let Inspection { registers, memory, .. } = inspection;
        let mut detail = FaultDetail {
            registers: registers.values().iter().copied().map(Address).collect(),
            ..FaultDetail::default()
        };
        if info.signal == Signal::ABRT {
            detail.abort_message = self.abort_message(at, inspection);
        }
        if info.code <= 0 || [Signal::TRAP, Signal::SYS].contains(&info.signal) {
            return detail;
        }

        let is_about_memory = [Signal::SEGV, Signal::BUS].contains(&info.signal);
        let reported = Some(info.address).filter(|_| is_about_memory && info.code != code::KERNEL);
        let is_fetch = reported.is_some() && reported == registers.get(arch::PC);
        let decoded = if is_fetch { None } else { arch::decode_fault(registers, &**memory, reported) };
        let (instruction, used) = decoded.map(|decoded| (decoded.text, decoded.access)).unzip();
        let used = used.flatten().filter(|_| is_about_memory);
        detail.instruction = instruction;
        detail.access = reported.or(used.as_ref().map(|used| used.address)).map(|address| Access {
            kind: if is_fetch {
                AccessKind::Execute
            } else {
                used.as_ref().map_or(AccessKind::Unknown, |used| used.kind)
            },
            address: Address(address),
            location: self.process(at).map.locate(address),
            region: mappings.map_or(Region::NotLookedUp, |mappings| region_at(address, mappings)),
            base_register: used.and_then(|used| used.base_register),
        });
        detail
    }

    fn abort_message(&self, at: Origin, inspection: &Inspection) -> Option<Text> {
        let libraries = self.processes.get(&at.pid)?.map.loaded();
        let mut copies_of_libc =
            libraries.filter(|library| glibc::is_libc_name(&self.tables.library(library.id).short_name()));
        copies_of_libc
            .find_map(|libc| glibc::abort_message(libc.file.as_ref()?, libc.bias, &*inspection.memory))
    }
}

fn region_at(address: u64, mappings: &[Mapping]) -> Region {
    match mappings.iter().rfind(|mapping| mapping.range.start <= address) {
        Some(mapping) if address < mapping.range.end => {
            Region::Mapped { permissions: mapping.permissions.clone(), name: mapping.name.as_path().into() }
        }
        Some(mapping) if address - mapping.range.end < OVERRUN_REACH => Region::PastMapping,
        _ => Region::Unmapped,
    }
}
