//! All that each program of a job asked of the loader. Unlike a replay, it keeps what went well.

mod builder;
mod global_scope;
mod scopes;
mod stints;

pub use scopes::{Resolution, Scopes};
pub use stints::Stint;

use ldtrace_model::event::{Call, EventKind};
use ldtrace_model::report::Frame;
use ldtrace_model::tables::{self, Library, LibraryId, Stack, Tables};
use ldtrace_model::timeline::{RowId, Timeline};
use ldtrace_model::{Address, Text};

use crate::replay::Standing;
use crate::symbols::Names;
use crate::{libcs, rules};

/// A whole trace, and the names of its code.
pub struct Run<'a> {
    pub timeline: &'a Timeline,
    /// By index of process.
    pub standings: Vec<Standing>,
    pub tables: &'a Tables,
    pub names: &'a dyn Names,
}

/// Objects, requests and searches refer to each other by index.
pub struct History<'a> {
    pub run: &'a Run<'a>,
    pub stint: &'a Stint,
    /// In the order they were loaded, so the program is the first.
    pub objects: Vec<Object<'a>>,
    /// The first is start-up.
    pub requests: Vec<Request>,
    pub searches: Vec<Search>,
    pub lookups: Vec<Lookup>,
    pub closes: Vec<(RowId, usize)>,
}

pub struct Object<'a> {
    pub id: LibraryId,
    pub library: &'a Library,
    pub loaded: RowId,
    pub unloaded: Option<RowId>,
    pub request: usize,
    /// The kernel maps a few without one.
    pub search: Option<usize>,
    /// All by which the loader knows it.
    pub names: Vec<String>,
    pub needs: Vec<usize>,
}

/// Start-up, a `dlopen`, or a load that libc made for itself.
pub struct Request {
    /// The row that has its stack.
    pub row: RowId,
    /// What `dlopen` was given.
    pub path: Option<Text>,
    pub flags: i32,
    pub namespace: i64,
    pub caller: Option<usize>,
    /// What it opened, or had got as far as loading.
    pub root: Option<usize>,
    /// What it loaded.
    pub objects: Vec<usize>,
    pub error: Option<Text>,
}

/// The paths that were tried for one name.
pub struct Search {
    pub name: String,
    pub request: usize,
    pub tries: Vec<Try>,
    /// The search that found the first file to need this one.
    pub needer: Option<usize>,
    /// It may be one that was already loaded under another name.
    pub object: Option<usize>,
}

pub struct Try {
    pub row: RowId,
    pub path: Text,
    pub errno: i32,
}

pub struct Lookup {
    pub row: RowId,
    pub symbol: Text,
    pub handle: Address,
    pub object: Option<usize>,
    /// `None` if the call never returned.
    pub found: Option<bool>,
    pub provider: Option<usize>,
}

impl Search {
    pub fn found(&self) -> Option<&Try> {
        self.tries.last().filter(|last| last.errno == 0)
    }
}

impl Object<'_> {
    pub fn is_there_at(&self, row: RowId) -> bool {
        self.unloaded.is_none_or(|unloaded| row < unloaded)
    }
}

impl History<'_> {
    /// It was only found among the process's mappings, so nothing tells how it came.
    pub fn is_unseen(&self, object: usize) -> bool {
        let it = &self.objects[object];
        let is_from_kernel =
            object == 0 || it.library.path.is_empty() || libcs::is_loader_name(&it.library.name.file_name());
        it.search.is_none() && !is_from_kernel
    }

    pub fn loading_request(&self, object: usize) -> &Request {
        &self.requests[self.objects[object].request]
    }

    pub fn path_of(&self, object: usize) -> String {
        let Library { name, path, .. } = self.objects[object].library;
        if path.is_empty() { name } else { path }.to_string()
    }

    pub fn name_of(&self, object: usize) -> String {
        self.objects[object].library.short_name()
    }

    pub fn handle_name(&self, lookup: &Lookup) -> String {
        match (lookup.object, lookup.handle) {
            (Some(object), _) => self.name_of(object),
            (None, Address(0)) => "RTLD_DEFAULT".into(),
            (None, Address(u64::MAX)) => "RTLD_NEXT".into(),
            (None, _) => "an unknown handle".into(),
        }
    }
}

impl<'a> Run<'a> {
    pub fn time_of(&self, row: RowId) -> u64 {
        self.timeline.span(row).time_ns
    }

    pub fn call_at(&self, row: RowId) -> Option<Call> {
        match self.timeline.kind(row) {
            EventKind::Enter { call, .. } => Some(call),
            _ => None,
        }
    }

    pub fn stack_at(&self, row: RowId) -> Option<&'a Stack> {
        Some(self.tables.stack(self.timeline.kind(row).stack()?))
    }

    pub fn named_stack(&self, row: RowId) -> Vec<Frame> {
        let name = |stack| rules::name_frames(stack, self.tables, self.names, |_| false);
        self.stack_at(row).map(name).unwrap_or_default()
    }

    fn calling_frame(&self, row: RowId) -> Option<tables::Frame> {
        let is_outside_libc =
            |library| !libcs::is_own_library(&self.tables.library(library).name.file_name());
        let mut frames = self.stack_at(row)?.frames.iter().copied();
        frames.find(|frame| frame.location.library.is_some_and(is_outside_libc))
    }

    /// The function that made the row's call, or the Python line that it only works for.
    pub fn caller_title(&self, row: RowId) -> Option<String> {
        rules::caller_title(self.calling_frame(row), self.stack_at(row)?, self.tables, self.names)
    }
}
