//! Everything that is known of one job.

use ldtrace_model::report::{Report, Role};
use ldtrace_model::tables::{Library, LibraryId};
use ldtrace_model::timeline::{LibraryTrack, RowId, Timeline};
use ldtrace_model::trace::Head;

use crate::Lookup;
use crate::events::Line;
use crate::label::Label;

#[derive(Clone, Copy)]
pub struct Trace<'a> {
    pub head: &'a Head,
    pub report: &'a Report,
    pub timeline: &'a Timeline,
    pub lookup: &'a dyn Lookup,
    /// The times of a core's events give only their order.
    pub is_timed: bool,
}

impl<'a> Trace<'a> {
    pub(crate) fn library(&self, id: LibraryId) -> &'a Library {
        self.lookup.tables().library(id)
    }

    pub(crate) fn libraries(&self, process: usize) -> &'a [LibraryTrack] {
        self.timeline.libraries(process, self.lookup.tables())
    }

    pub(crate) fn with_line<T>(&self, id: RowId, read: impl FnOnce(&Line) -> T) -> T {
        read(&Line::new(&self.timeline.row(id), self.lookup))
    }

    pub(crate) fn label(&self, id: RowId) -> Label {
        self.with_line(id, Label::new)
    }

    /// `rank 3`, or the program's name.
    pub(crate) fn process_name(&self, process: usize) -> String {
        let process = &self.timeline.processes[process];
        match (process.rank, process.role) {
            (Some(rank), Role::Rank) => format!("rank {rank}"),
            _ if process.program.is_empty() => "process".into(),
            _ => process.program.file_name().into_owned(),
        }
    }

    pub(crate) fn thread_name(&self, thread: usize) -> String {
        let thread = &self.timeline.threads[thread];
        if thread.tid == self.timeline.processes[thread.process].pid {
            "main thread".into()
        } else {
            format!("thread {}", thread.tid)
        }
    }
}
