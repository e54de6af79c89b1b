//! Drops the libraries, stacks and files that nothing refers to any more.

use ldtrace_model::Pid;
use ldtrace_model::event::Reference;
use rustc_hash::FxHashSet;

use super::Collector;
use crate::unwind::Unwinder;

impl Collector {
    /// Every event must have been taken. `wanted` is what their reader still refers to.
    pub fn forget_all_but(&mut self, wanted: Vec<Reference>, is_running: impl Fn(Pid) -> bool) {
        self.processes.retain(|&pid, _| is_running(pid));
        let mapped = self.processes.values().flat_map(|process| process.map.ids());
        let mut kept: FxHashSet<_> = wanted.into_iter().chain(mapped.map(Reference::Library)).collect();
        // Without one of these, the report would say that the probe's library was never loaded.
        let probed = self.user_probes.iter().filter_map(|probe| {
            self.tables.find_library(|library| probe.names(&library.short_name())).map(Reference::Library)
        });
        kept.extend(probed);

        self.tables.retain(&mut kept);
        self.stack_ids.retain(|_, id| kept.contains(&Reference::Stack(*id)));
        self.stamps.retain(|id, _| kept.contains(&Reference::Library(*id)));
        self.library_files.retain(|id, _| kept.contains(&Reference::Library(*id)));
        self.unwinder = Unwinder::default();
        self.files.close_unused();
    }
}
