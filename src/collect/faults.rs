//! What a fault was: the instruction, the memory that it touched, and the files that changed before it.

use std::rc::Rc;
use std::sync::Arc;

use ldtrace_model::event::{Access, AccessKind, Delivery, EventKind, FaultDetail, Region};
use ldtrace_model::signal::{Signal, code};
use ldtrace_model::tables::LibraryId;
use ldtrace_model::{Address, Text};

use super::{AddressMap, Collector, Origin};
use crate::arch::{self, Registers};
use crate::elf::stamp_of;
use crate::inspect::arguments::ArgumentReader;
use crate::inspect::bindings::Scope;
use crate::inspect::python;
use crate::libcs::glibc;
use crate::memory::{Memory, ReadAhead};
use crate::procfs::{self, Mapping, Status};
use crate::supervisor::Inspection;
use crate::symbols::Symbolizer;
use crate::sys::signals::SignalInfo;

/// A virtual machine may take handled faults by the thousand, and reading its mappings is slow.
const THOROUGH_FAULTS: u32 = 8;
const OVERRUN_REACH: u64 = 64;

impl Collector {
    pub(super) fn on_fault(
        &mut self,
        at: Origin,
        info: SignalInfo,
        inspection: &Inspection,
        symbolizer: &Symbolizer,
    ) {
        let mappings = self.mappings_at_fault(at, info, inspection);
        let mut detail =
            self.fault_detail(at, info, &inspection.registers, &*inspection.memory, mappings.as_deref());
        let (map, mut python) = (self.process(at).map.clone(), None);
        if mappings.is_some() {
            python = python::layout_in(&map);
            detail.changed_files = self.changed_files(at, &map);
            if let Some(access) = detail
                .access
                .as_mut()
                .filter(|access| matches!(access.region, Region::Unmapped | Region::PastMapping))
                && self
                    .process(at)
                    .forked_from
                    .is_some_and(|parent| procfs::is_kept_from_children(parent, access.address.0))
            {
                access.region = Region::NotInherited;
            }
            symbolizer.use_files(map.loaded().filter_map(|library| library.file.clone()));
            let memory = &ReadAhead::new(&*inspection.memory);
            let reader = ArgumentReader { map: &map, tables: &self.tables, memory, symbolizer };
            detail.arguments = reader.read(&mut self.unwinder, inspection.unpatched_registers, info.address);
            self.report_bindings(at, inspection, Scope::Everything);
        }
        if info.signal == Signal::ABRT {
            self.report_last_words(at);
        }
        let (snapshot, fault) = (Some(self.snapshot(at, inspection, python)), Some(Box::new(detail)));
        let delivery =
            Delivery { signal: info.signal, code: info.code, sender: info.sender, snapshot, fault };
        self.emit(at, EventKind::Signal(Arc::new(delivery)));
    }

    /// A file that was replaced by another is harmless: the process keeps the old one.
    fn changed_files(&self, at: Origin, map: &AddressMap) -> Vec<(LibraryId, u64)> {
        let changed = map.loaded().filter_map(|library| {
            let before = self.stamps.get(&library.id)?;
            let path = procfs::as_seen_by(at.tid, self.tables.library(library.id).path.as_path());
            let metadata = path.metadata().ok()?;
            let now = stamp_of(&metadata);
            // A rename or a chmod changes the stamp, and nothing in the file.
            let has_other_content = || {
                let [loaded, found] = [library.file.clone(), self.files.open(&path, &path)];
                loaded.zip(found).is_some_and(|(loaded, found)| loaded.identity != found.identity)
            };
            let is_same_file = (now.device, now.inode) == (before.device, before.inode);
            (is_same_file && now != *before && (now.writing != before.writing || has_other_content()))
                .then_some((library.id, metadata.len()))
        });
        changed.collect()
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

    pub(super) fn fault_detail(
        &mut self,
        at: Origin,
        info: SignalInfo,
        registers: &Registers,
        memory: &dyn Memory,
        mappings: Option<&[Mapping]>,
    ) -> FaultDetail {
        let mut detail = FaultDetail {
            registers: registers.values().iter().copied().map(Address).collect(),
            ..FaultDetail::default()
        };
        if info.signal == Signal::ABRT {
            let message = self.abort_message(at, memory).or_else(|| self.process(at).output.abort_message());
            detail.abort_message = message.map(|text| self.secrets.message(&text));
        }
        if info.code <= 0 || [Signal::TRAP, Signal::SYS].contains(&info.signal) {
            return detail;
        }

        let is_about_memory = [Signal::SEGV, Signal::BUS].contains(&info.signal);
        let reported = Some(info.address).filter(|_| is_about_memory && info.code != code::KERNEL);
        let is_fetch = reported.is_some() && reported == registers.get(arch::PC);
        let decoded = if is_fetch { None } else { arch::decode_fault(registers, memory, reported) };
        detail.extension = decoded
            .as_ref()
            .and_then(|decoded| decoded.extension.clone())
            .filter(|_| info.signal == Signal::ILL);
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

    fn abort_message(&self, at: Origin, memory: &dyn Memory) -> Option<Text> {
        let libraries = self.processes.get(&at.pid)?.map.loaded();
        let mut copies_of_libc =
            libraries.filter(|library| glibc::is_libc_name(&self.tables.library(library.id).short_name()));
        copies_of_libc.find_map(|libc| glibc::abort_message(libc.file.as_ref()?, libc.bias, memory))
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
