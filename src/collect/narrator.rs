//! Collects the events of a process that is known from its core. Their times are given afterwards.

use std::rc::Rc;
use std::sync::Arc;

use ldtrace_model::event::{Delivery, Event, EventKind, FaultDetail, Snapshot};
use ldtrace_model::tables::{Library, LibraryId, Stack, StackId, Tables};
use ldtrace_model::{Pid, Tid};

use super::{AddressMap, Collector, Mapped, Origin, program};
use crate::arch::Registers;
use crate::elf::ElfFile;
use crate::inject::Record;
use crate::inspect::arguments::ArgumentReader;
use crate::memory::{Memory, ReadAhead};
use crate::procfs::Mapping;
use crate::supervisor::ExecFacts;
use crate::symbols::Symbolizer;
use crate::sys::signals::SignalInfo;

pub struct Narrator {
    collector: Collector,
    pid: Pid,
}

/// A thread at the moment when a signal reached it.
pub struct Struck<'a> {
    pub tid: Tid,
    pub info: SignalInfo,
    pub registers: Registers,
    pub memory: &'a dyn Memory,
    pub mappings: &'a [Mapping],
}

impl Narrator {
    /// `tables` are those of the events that came before, if any did.
    pub fn new(pid: Pid, tables: Tables) -> Self {
        Self { collector: Collector { tables, ..Collector::new(Arc::default(), 0, Vec::new()) }, pid }
    }

    fn origin(&self, tid: Tid) -> Origin {
        Origin { pid: self.pid, tid, time_ns: 0 }
    }

    fn map_mut(&mut self) -> &mut AddressMap {
        Rc::make_mut(&mut self.collector.process(self.origin(self.pid)).map)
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

    pub fn tell(&mut self, tid: Tid, event: EventKind) {
        self.collector.emit(self.origin(tid), event);
    }

    pub fn exec(&mut self, facts: &ExecFacts) {
        let program = program(facts, &mut self.collector.secrets);
        self.tell(self.pid, EventKind::Exec(Arc::new(program)));
    }

    pub fn load(&mut self, tid: Tid, library: Library, file: Option<Arc<ElfFile>>) {
        self.collector.add_library(self.origin(tid), library, file, None);
    }

    /// Takes up a library whose load is among the events that came before.
    pub fn recall(&mut self, id: LibraryId, file: Option<Arc<ElfFile>>) {
        let Library { range, bias, handle, .. } = self.tables().library(id).clone();
        self.map_mut().load(handle.0, Mapped { id, range: range.start.0..range.end.0, bias, file });
    }

    /// The same for its unloading.
    pub fn recall_unload(&mut self, handle: u64) {
        self.map_mut().unload(handle);
    }

    pub fn unload(&mut self, handle: u64) {
        self.collector.on_unload(self.origin(self.pid), handle);
    }

    pub fn set_recorder(&mut self, base: u64) {
        self.map_mut().recorder = Some(base);
    }

    pub fn record(&mut self, record: &Record) {
        self.collector.on_record(record, record.header.time_ns);
    }

    /// `complete` adds what only the reader of the core can tell.
    pub fn signal(
        &mut self,
        thread: Struck,
        symbolizer: &Symbolizer,
        complete: impl FnOnce(&mut Stack, &mut FaultDetail),
    ) {
        let Struck { tid, info, registers, memory, mappings } = thread;
        let (map, memory) = (self.map(), &ReadAhead::new(memory));
        let mut detail =
            self.collector.fault_detail(self.origin(tid), info, &registers, memory, Some(mappings));
        let Collector { tables, unwinder, .. } = &mut self.collector;
        detail.arguments =
            ArgumentReader { map: &map, tables, memory, symbolizer }.read(unwinder, registers, info.address);
        let mut unwound = unwinder.unwind(registers, memory, &*map);
        complete(&mut unwound.stack, &mut detail);
        detail.abort_message = detail.abort_message.map(|text| self.collector.secrets.message(&text));
        let snapshot = Some(Snapshot { stack: self.intern(unwound.stack), positions: unwound.positions });
        let SignalInfo { signal, code, sender, .. } = info;
        let delivery = Delivery { signal, code, sender, snapshot, fault: Some(Box::new(detail)) };
        self.tell(tid, EventKind::Signal(Arc::new(delivery)));
    }

    /// Those told since the last call.
    pub fn take_events(&mut self) -> Vec<Event> {
        self.collector.take_events(true)
    }

    pub fn into_tables(self) -> Tables {
        self.collector.tables
    }
}
