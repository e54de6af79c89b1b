//! Answers the UI's questions about a job's code.

use ldtrace_model::report::Frame;
use ldtrace_model::tables::{Library, Location, StackId, Tables};
use ldtrace_model::words::file_name;
use ldtrace_ui::Lookup;

use crate::arch::Machine;
use crate::symbols::Names;
use crate::{libcs, rules};

pub struct Code<'a> {
    pub tables: &'a Tables,
    pub names: &'a dyn Names,
}

impl Lookup for Code<'_> {
    fn tables(&self) -> &Tables {
        self.tables
    }

    fn function(&self, location: Location) -> Option<String> {
        self.names.symbol(self.tables.library(location.library?), location.offset).map(|symbol| symbol.name)
    }

    fn stack(&self, stack: StackId) -> Vec<Frame> {
        rules::name_frames(self.tables.stack(stack), self.tables, self.names, |_| false)
    }

    fn needed(&self, library: &Library) -> Vec<String> {
        let links = self.names.links(library).unwrap_or_default();
        links.needed.iter().map(|name| file_name(name).to_owned()).collect()
    }

    fn is_plumbing(&self, library: &Library) -> bool {
        libcs::is_own_library(&library.short_name())
    }

    fn register_names(&self, count: usize) -> &'static [&'static str] {
        Machine::with_register_count(count).map_or(&[], |machine| machine.register_names)
    }
}
