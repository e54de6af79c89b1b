//! What led to each load, and to each attempt at one.

use ldtrace_model::answers::why::{How, Link};
use ldtrace_model::event::dlopen_flag_names;
use ldtrace_model::timeline::RowId;
use ldtrace_model::words::file_name;
use rustc_hash::FxHashSet;

use crate::history::{History, Request};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Item {
    Loaded(usize),
    /// A search that led to no load.
    Sought(usize),
    /// A `dlopen` that failed without trying a path: the loader remembers folders that are missing.
    Refused(usize),
}

impl History<'_> {
    /// In the order they happened. A forked child's are only its own.
    pub(super) fn items(&self) -> Vec<Item> {
        let sought = (0..self.searches.len()).filter(|&search| self.searches[search].object.is_none());
        let searchers: FxHashSet<_> = self.searches.iter().map(|search| search.request).collect();
        let refused = (1..self.requests.len())
            .filter(|&request| self.requests[request].error.is_some() && !searchers.contains(&request));
        let mut items: Vec<_> = (0..self.objects.len()).map(Item::Loaded).collect();
        items.extend(sought.map(Item::Sought).chain(refused.map(Item::Refused)));
        items.retain(|&item| self.row_of(item) >= self.stint.first_own_row);
        items.sort_by_key(|&item| self.row_of(item));
        items
    }

    pub(super) fn row_of(&self, item: Item) -> RowId {
        match item {
            Item::Loaded(object) => self.objects[object].loaded,
            Item::Sought(search) => self.searches[search].tries[0].row,
            Item::Refused(request) => self.requests[request].row,
        }
    }

    pub(super) fn search_of(&self, item: Item) -> Option<usize> {
        match item {
            Item::Loaded(object) => self.objects[object].search,
            Item::Sought(search) => Some(search),
            Item::Refused(_) => None,
        }
    }

    fn request_index(&self, item: Item) -> usize {
        match item {
            Item::Loaded(object) => self.objects[object].request,
            Item::Sought(search) => self.searches[search].request,
            Item::Refused(request) => request,
        }
    }

    pub(super) fn request_of(&self, item: Item) -> &Request {
        &self.requests[self.request_index(item)]
    }

    /// Its path, or the name that was asked for if no file was found.
    pub(super) fn title_of(&self, item: Item) -> String {
        let asked = || self.request_of(item).path.clone().unwrap_or_default().to_string();
        match item {
            Item::Loaded(object) => self.path_of(object),
            Item::Sought(search) => match (self.searches[search].found(), self.how(item)) {
                (Some(found), _) => found.path.to_string(),
                (None, How::Dlopen) => asked(),
                (None, _) => self.searches[search].name.clone(),
            },
            Item::Refused(_) => asked(),
        }
    }

    pub(super) fn how(&self, item: Item) -> How {
        let (request, search) = (self.request_index(item), self.search_of(item));
        let is_first = |search: usize| search == 0 || self.searches[search - 1].request != request;
        match search {
            _ if item == Item::Loaded(0) => How::Program,
            None if matches!(item, Item::Loaded(object) if self.is_unseen(object)) => How::Unseen,
            None if request == 0 => How::Kernel,
            Some(search) if self.is_preload(search) => How::Preloaded,
            Some(search) if request == 0 || !is_first(search) => How::Needed,
            _ if self.requests[request].path.is_some() => How::Dlopen,
            _ => How::Libc,
        }
    }

    fn needer(&self, item: Item) -> Option<Item> {
        let needer = self.searches[self.search_of(item)?].needer?;
        Some(self.searches[needer].object.map_or(Item::Sought(needer), Item::Loaded))
    }

    pub(super) fn parent(&self, item: Item) -> Option<Item> {
        let request = self.request_of(item);
        let parent = match self.how(item) {
            How::Program => return None,
            How::Needed => self.needer(item).or(request.root.map(Item::Loaded)),
            _ => request.caller.map(Item::Loaded),
        };
        // Each parent is older than its child, so that no damaged trace makes a circle.
        let began = |item| self.search_of(item).map_or(self.row_of(item), |it| self.row_of(Item::Sought(it)));
        let program = (!self.objects.is_empty()).then_some(Item::Loaded(0));
        parent.filter(|&parent| began(parent) < began(item)).or(program)
    }

    /// The item, and then each that led to it.
    pub(super) fn lineage(&self, item: Item) -> impl Iterator<Item = Item> {
        std::iter::successors(Some(item), |&item| self.parent(item))
    }

    pub(super) fn link(&self, item: Item) -> Link {
        let (title, how, request) = (self.title_of(item), self.how(item), self.request_of(item));
        let name = |title: &str| file_name(title).to_owned();
        let has_file = match item {
            Item::Loaded(_) => true,
            Item::Sought(search) => self.searches[search].found().is_some(),
            Item::Refused(_) => false,
        };
        let is_known = |parent: &Item| match *parent {
            Item::Loaded(object) => self.run.names.links(self.objects[object].library).is_some(),
            _ => true,
        };
        Link {
            name: name(&title),
            path: has_file.then_some(title),
            how,
            by: match how {
                How::Needed => self.parent(item).filter(is_known).map(|parent| name(&self.title_of(parent))),
                How::Dlopen | How::Libc => self.run.caller_title(request.row),
                _ => None,
            },
            flags: (how == How::Dlopen).then(|| dlopen_flag_names(request.flags)),
        }
    }

    /// A failed start-up is no failure of the libraries that it did load.
    pub(super) fn error_of(&self, item: Item) -> Option<String> {
        let is_spared = self.request_index(item) == 0 && self.link(item).path.is_some();
        let error = self.request_of(item).error.as_ref().map(ToString::to_string);
        let is_named = |error: &String| error.starts_with(&self.title_of(item));
        let not_found = || {
            (!matches!(item, Item::Loaded(_)) && self.link(item).path.is_none()).then(|| "not found".into())
        };
        error.filter(|error| !is_spared || is_named(error)).or_else(not_found)
    }
}
