//! Reads what a diagnosis needs from a stopped thread, before it runs on.

use std::rc::Rc;
use std::sync::Arc;

use ldtrace_model::event::{EventKind, Snapshot, Stall};
use ldtrace_probes::python::Layout;

use super::{Collector, Origin};
use crate::inspect::bindings::{self, Scope};
use crate::inspect::python;
use crate::inspect::waits::{ThreadIdentity, Waits};
use crate::memory::ReadAhead;
use crate::procfs;
use crate::supervisor::{Inspection, Occasion};
use crate::symbols::Symbolizer;

impl Collector {
    pub(super) fn on_inspection(&mut self, at: Origin, inspection: &Inspection, symbolizer: &Symbolizer) {
        match &inspection.occasion {
            Occasion::ThreadExit => {
                let snapshot = self.snapshot(at, inspection, None);
                self.emit(at, EventKind::LastStack(Arc::new(snapshot)));
            }
            Occasion::Fault(info) => self.on_fault(at, *info, inspection, symbolizer),
            Occasion::ProcessExit { has_failed } => self.report_bindings(
                at,
                inspection,
                if *has_failed { Scope::Everything } else { Scope::Runtimes },
            ),
            Occasion::Timeout(threads) => self.on_timeout(at, inspection, threads),
        }
    }

    fn on_timeout(&mut self, at: Origin, inspection: &Inspection, threads: &[ThreadIdentity]) {
        if threads.first().is_some_and(|first| first.tid == at.tid) {
            self.load_from_mappings(at, &procfs::mappings(at.tid));
            self.report_bindings(at, inspection, Scope::Runtimes);
        }
        let map = self.process(at).map.clone();
        let python = python::layout_in(&map);
        let wait = Waits { map: &map, memory: &*inspection.memory, python, threads }.of(inspection.activity);
        let stack = self.snapshot(at, inspection, python).stack;
        self.emit(at, EventKind::Stall(Stall { stack, wait }));
    }

    pub(super) fn snapshot(
        &mut self,
        at: Origin,
        inspection: &Inspection,
        python: Option<Layout>,
    ) -> Snapshot {
        let memory = ReadAhead::new(&*inspection.memory);
        let mut unwound = self.unwind(at, inspection.unpatched_registers, &memory);
        // The outermost position is on the stack that the open calls are on.
        if let Some(position) = unwound.positions.last() {
            self.abandon_left_calls(at, position.sp.0, None, Some((inspection.unpatched_registers, &memory)));
        }
        if let Some(layout) = &python {
            unwound.stack.script = python::script(layout, &*inspection.memory, inspection.thread_pointer);
        }
        Snapshot { stack: self.intern(unwound.stack), positions: unwound.positions }
    }

    /// A handler's signals and exit follow a fault at once, and would only give the same again.
    pub(super) fn report_bindings(&mut self, at: Origin, inspection: &Inspection, scope: Scope) {
        let map = self.process(at).map.clone();
        if self.process(at).bound.replace(map.clone()).is_none_or(|bound| !Rc::ptr_eq(&bound, &map)) {
            let bindings = bindings::read(&map, &*inspection.memory, scope);
            if !bindings.is_empty() {
                self.emit(at, EventKind::Bindings(bindings.into()));
            }
        }
    }
}
