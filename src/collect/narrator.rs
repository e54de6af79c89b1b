//! Collects the events of a process that is known only from its core.

use std::rc::Rc;
use std::sync::Arc;

use ldtrace_model::event::{Access, AccessKind, Delivery, Event, EventKind, FaultDetail, Region, Snapshot};
use ldtrace_model::signal::{Signal, code};
use ldtrace_model::tables::{Library, Stack, StackId, Tables};
use ldtrace_model::{Address, Pid, Tid};

use super::{AddressMap, Collector, Origin, program};
use crate::arch::{self, Registers};
use crate::elf::ElfFile;
use crate::memory::{Memory, ReadAhead};
use crate::procfs::Mapping;
use crate::supervisor::ExecFacts;
use crate::sys::signals::SignalInfo;

pub struct Narrator {
    collector: Collector,
    pid: Pid,
    time_ns: u64,
}

impl Narrator {
    pub fn new(pid: Pid, facts: &ExecFacts) -> Self {
        let mut narrator = Self { collector: Collector::new(Arc::default(), 0, Vec::new()), pid, time_ns: 0 };
        narrator.tell(pid, EventKind::Exec(Arc::new(program(facts))));
        narrator
    }

    /// A core has no clock, so each event is one tick after the last.
    fn next(&mut self, tid: Tid) -> Origin {
        self.time_ns += 1;
        Origin { pid: self.pid, tid, time_ns: self.time_ns }
    }

    pub fn tell(&mut self, tid: Tid, event: EventKind) {
        let at = self.next(tid);
        self.collector.emit(at, event);
    }

    pub fn load(&mut self, library: Library, file: Option<Arc<ElfFile>>) {
        let at = self.next(self.pid);
        self.collector.add_library(at, library, file, None);
    }

    pub fn unload(&mut self, handle: u64) {
        let at = self.next(self.pid);
        self.collector.on_unload(at, handle);
    }

    pub fn map(&self) -> Rc<AddressMap> {
        self.collector.processes.get(&self.pid).map(|process| process.map.clone()).unwrap_or_default()
    }

    pub fn tables(&self) -> &Tables {
        &self.collector.tables
    }

    pub fn intern(&mut self, stack: Stack) -> StackId {
        self.collector.intern(stack)
    }

    pub fn signal(
        &mut self,
        tid: Tid,
        info: SignalInfo,
        registers: &Registers,
        memory: &dyn Memory,
        mappings: &[Mapping],
    ) {
        let map = self.map();
        let unwound = self.collector.unwinder.unwind(*registers, &ReadAhead::new(memory), &*map);
        let snapshot = Some(Snapshot { stack: self.intern(unwound.stack), positions: unwound.positions });
        let mut detail = FaultDetail {
            registers: registers.values().iter().copied().map(Address).collect(),
            ..FaultDetail::default()
        };
        if info.signal == Signal::ABRT {
            detail.abort_message = map
                .loaded()
                .find_map(|libc| crate::glibc::abort_message(libc.file.as_ref()?, libc.bias, memory));
        }
        if info.code > 0 {
            let is_about_memory = [Signal::SEGV, Signal::BUS].contains(&info.signal);
            let reported = Some(info.address).filter(|_| is_about_memory && info.code != code::KERNEL);
            let is_fetch = reported.is_some() && reported == registers.get(arch::PC);
            let decoded = if is_fetch { None } else { arch::decode_fault(registers, memory, reported) };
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
                location: map.locate(address),
                region: mappings.iter().find(|it| it.range.contains(&address)).map_or(
                    Region::Unmapped,
                    |it| Region::Mapped {
                        permissions: it.permissions.clone(),
                        name: it.name.as_path().into(),
                    },
                ),
                base_register: used.and_then(|used| used.base_register),
            });
        }
        let delivery = Delivery {
            signal: info.signal,
            code: info.code,
            sender: info.sender,
            snapshot,
            fault: Some(Box::new(detail)),
        };
        self.tell(tid, EventKind::Signal(Arc::new(delivery)));
    }

    pub fn finish(mut self) -> (Tables, Vec<Event>) {
        let events = self.collector.take_events(true);
        (self.collector.tables, events)
    }
}
