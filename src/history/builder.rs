//! Gives each search and load to the request that caused it, and each library its dependencies.

use std::sync::Arc;

use ldtrace_model::event::{Call, EventKind};
use ldtrace_model::names::Links;
use ldtrace_model::tables::LibraryId;
use ldtrace_model::timeline::{Class, RowId};
use ldtrace_model::words::file_name;
use ldtrace_model::{Address, Text};
use rustc_hash::FxHashMap;

use super::{History, Lookup, Object, Request, Run, Search, Stint, Try};
use crate::symbols::links_of;

struct Builder<'a> {
    history: History<'a>,
    by_id: FxHashMap<LibraryId, usize>,
    /// The objects that are loaded now, in order.
    live: Vec<usize>,
    /// By the row of the `dlopen`.
    calls: FxHashMap<RowId, usize>,
    /// The request that is searching and mapping. The loader's lock allows only one.
    mapping: Option<Mapping>,
    namespaces: i64,
}

#[derive(Clone, Copy)]
struct Mapping {
    request: usize,
    thread: u32,
    first_search: usize,
    first_object: usize,
}

impl<'a> History<'a> {
    pub fn of(run: &'a Run<'a>, stint: &'a Stint) -> Self {
        let (objects, requests, searches, lookups, closes) = Default::default();
        let history = History { run, stint, objects, requests, searches, lookups, closes };
        let (by_id, live, calls) = Default::default();
        let mut builder = Builder { history, by_id, live, calls, mapping: None, namespaces: 0 };
        builder.mapping_at(stint.rows[0]);
        stint.rows.iter().for_each(|&row| builder.add(row));
        builder.finish_mapping();
        let Builder { mut history, by_id, calls, .. } = builder;
        for (row, request) in calls {
            let opened = run.timeline.span(row).library.and_then(|id| by_id.get(&id).copied());
            history.requests[request].root = opened.or(history.requests[request].root);
        }
        history
    }
}

impl Builder<'_> {
    fn add(&mut self, id: RowId) {
        let timeline = self.history.run.timeline;
        let span = timeline.span(id);
        let object = span.library.and_then(|library| self.by_id.get(&library).copied());
        let is_mapping = matches!(span.class, Class::Search | Class::Load | Class::Exec | Class::Other);
        if !is_mapping && self.mapping.is_some_and(|mapping| mapping.thread == span.thread) {
            self.finish_mapping();
        }
        if matches!(span.class, Class::Constructor | Class::Destructor) {
            return;
        }
        let row = timeline.row(id);
        let result = row.outcome.as_ref().and_then(|outcome| outcome.result);
        match row.event.kind {
            EventKind::Search { path, errno } => self.add_try(Try { row: id, path, errno }),
            EventKind::Load { library, stack } => self.add_object(id, library, stack.is_some()),
            EventKind::Unload { .. } => {
                self.live.retain(|&live| Some(live) != object);
                object.into_iter().for_each(|object| self.history.objects[object].unloaded = Some(id));
            }
            EventKind::LoaderError { message, .. } => {
                if let Some(mapping) = self.mapping {
                    self.history.requests[mapping.request].error.get_or_insert(message);
                }
            }
            EventKind::Enter { call: Call::Dlopen { path, flags, namespace }, .. } => {
                let error = row.outcome.and_then(|outcome| outcome.error).filter(|_| result == Some(0));
                let request = Request { path: Some(path), flags, error, ..self.request_at(id, namespace) };
                self.calls.insert(id, self.history.requests.len());
                self.history.requests.push(request);
            }
            EventKind::Enter { call: Call::Dlsym { handle, symbol, .. }, .. } => {
                let has_it =
                    |address, object: usize| self.history.objects[object].library.range.contains(&address);
                let provider = result.and_then(|result| {
                    self.live.iter().copied().rfind(|&live| has_it(Address(result), live))
                });
                let found = result.map(|result| result != 0);
                self.history.lookups.push(Lookup { row: id, symbol, handle, object, found, provider });
            }
            EventKind::Enter { call: Call::Dlclose { .. }, .. } => {
                self.history.closes.extend(object.map(|object| (id, object)))
            }
            _ => {}
        }
    }

    fn caller_at(&self, row: RowId) -> Option<usize> {
        self.by_id.get(&self.history.run.calling_frame(row)?.location.library?).copied()
    }

    fn namespace_of(&self, object: usize) -> i64 {
        self.history.loading_request(object).namespace
    }

    fn request_at(&mut self, row: RowId, namespace: Option<i64>) -> Request {
        let caller = self.caller_at(row);
        self.namespaces += i64::from(namespace == Some(libc::LM_ID_NEWLM));
        let namespace = match namespace {
            Some(libc::LM_ID_NEWLM) => self.namespaces,
            Some(namespace) => namespace,
            None => caller.map_or(0, |caller| self.namespace_of(caller)),
        };
        Request {
            row,
            path: None,
            flags: libc::RTLD_LAZY,
            namespace,
            caller,
            root: None,
            objects: Vec::new(),
            error: None,
        }
    }

    fn mapping_at(&mut self, row: RowId) -> Mapping {
        let timeline = self.history.run.timeline;
        let thread = timeline.span(row).thread;
        let call = timeline.enclosing(row).next().and_then(|call| self.calls.get(&call).copied());
        let goes_on = |mapping: &Mapping| match call {
            Some(request) => request == mapping.request,
            None => mapping.thread == thread && self.history.requests[mapping.request].path.is_none(),
        };
        if let Some(mapping) = self.mapping.filter(goes_on) {
            return mapping;
        }
        self.finish_mapping();
        let request = call.unwrap_or_else(|| {
            let request = self.request_at(row, None);
            self.history.requests.push(request);
            self.history.requests.len() - 1
        });
        let (first_search, first_object) = (self.history.searches.len(), self.history.objects.len());
        *self.mapping.insert(Mapping { request, thread, first_search, first_object })
    }

    fn add_try(&mut self, tried: Try) {
        let Mapping { request, first_search, .. } = self.mapping_at(tried.row);
        let (name, searches) = (tried.path.file_name().into_owned(), &mut self.history.searches);
        match searches[first_search..].last_mut() {
            _ if crate::libcs::is_list_of_folders(&name) => {}
            Some(search) if search.name == name => search.tries.push(tried),
            _ => searches.push(Search { name, request, tries: vec![tried], needer: None, object: None }),
        }
    }

    fn add_object(&mut self, row: RowId, id: LibraryId, has_stack: bool) {
        let Mapping { request, first_search, .. } = self.mapping_at(row);
        let (index, library) = (self.history.objects.len(), self.history.run.tables.library(id));
        if has_stack && request > 0 && self.history.requests[request].path.is_none() {
            let Request { caller, namespace, .. } = self.request_at(row, None);
            let request = &mut self.history.requests[request];
            (request.row, request.caller, request.namespace) = (row, caller, namespace);
        }
        let History { run, objects, requests, searches, .. } = &mut self.history;
        let found_it = |&search: &usize| searches[search].found().is_some_and(|it| it.path == library.name);
        let search = (first_search..searches.len()).rfind(found_it);
        search.into_iter().for_each(|search| searches[search].object = Some(index));
        requests[request].root.get_or_insert(index);
        requests[request].objects.push(index);
        let soname = run.names.links(library).and_then(|links| links.soname.clone());
        // A file that was opened by its path does not answer to its bare name.
        let is_by_path = |path: &Text| path.as_bytes().contains(&b'/') && *path == library.name;
        let bare = (!requests[request].path.as_ref().is_some_and(is_by_path)).then(|| library.short_name());
        let names = soname.into_iter().chain(bare).chain([library.name.to_string()]).collect();
        objects.push(Object {
            id,
            library,
            loaded: row,
            unloaded: None,
            request,
            search,
            names,
            needs: vec![],
        });
        self.by_id.insert(id, index);
        self.live.push(index);
    }

    fn finish_mapping(&mut self) {
        let Some(Mapping { request, first_search, first_object, .. }) = self.mapping.take() else { return };
        let namespace = self.history.requests[request].namespace;
        let neighbours: Vec<_> =
            self.live.iter().copied().filter(|&live| self.namespace_of(live) == namespace).collect();
        let mut needers: Vec<(usize, Arc<Links>)> = Vec::new();
        for index in first_search..self.history.searches.len() {
            let links = self.identify(index, &neighbours);
            let search = &mut self.history.searches[index];
            let needs_it = |links: &Links| links.needed.iter().any(|name| file_name(name) == search.name);
            search.needer = needers.iter().find(|(_, links)| needs_it(links)).map(|&(needer, _)| needer);
            needers.extend(links.map(|links| (index, links)));
        }
        let History { run, objects, searches, .. } = &mut self.history;
        for index in first_object..objects.len() {
            let Some(links) = run.names.links(objects[index].library) else { continue };
            let known_as = |name: &String| {
                let searched =
                    || searches[first_search..].iter().find(|it| it.name == file_name(name))?.object;
                neighbours
                    .iter()
                    .copied()
                    .find(|&other| objects[other].names.contains(name))
                    .or_else(searched)
            };
            objects[index].needs = links.needed.iter().filter_map(known_as).collect();
            // The program is found by no search, but asks before any that is.
            for search in searches[first_search..].iter_mut().filter(|_| index == 0) {
                search.needer.take_if(|_| links.needed.iter().any(|name| file_name(name) == search.name));
            }
        }
    }

    /// The links of the file that a search found. If that led to no load, it may be a link to a loaded file.
    fn identify(&mut self, search: usize, neighbours: &[usize]) -> Option<Arc<Links>> {
        let History { run, stint, objects, searches, .. } = &mut self.history;
        let search = &mut searches[search];
        if let Some(object) = search.object {
            return run.names.links(objects[object].library);
        }
        let file = run.names.open(&stint.program.directory.as_path().join(search.found()?.path.as_path()))?;
        search.object =
            neighbours.iter().copied().find(|&other| objects[other].library.identity == Some(file.identity));
        match search.object {
            Some(object) => objects[object].names.push(search.name.clone()),
            None => return links_of(file).map(Arc::new),
        }
        None
    }
}
