//! Derives which definition each reference gets, from the order and flags of the loads.

use std::cell::{Cell, OnceCell};
use std::hash::{Hash, Hasher};

use ldtrace_model::timeline::RowId;
use ldtrace_model::words::file_name;
use rustc_hash::{FxHashMap, FxHashSet, FxHasher};

use super::History;
use super::global_scope::GlobalScope;
use crate::elf::{Linkage, Reference, Wanted};

pub struct Scopes<'a> {
    history: &'a History<'a>,
    linkages: Vec<Option<Linkage<'a>>>,
    pub global: GlobalScope<'a>,
    /// By request.
    locals: Vec<OnceCell<Vec<usize>>>,
    /// By object.
    manners: Vec<OnceCell<Manner>>,
    has_unseen_loads: bool,
}

/// How an object's references are looked up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Manner {
    /// It comes first itself.
    is_symbolic: bool,
    /// Its local scope comes before the global one.
    is_deep: bool,
    is_lazy: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resolution {
    pub provider: Option<usize>,
    /// What a lazy reference gets if it is first called after this object was made global.
    pub later: Option<usize>,
    /// Every load was seen, and no unread file comes before the provider.
    pub is_certain: bool,
}

impl History<'_> {
    /// Breadth first.
    fn with_dependencies(&self, roots: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut seen = FxHashSet::default();
        let mut found: Vec<_> = roots.into_iter().filter(|&root| seen.insert(root)).collect();
        let mut next = 0;
        while let Some(&object) = found.get(next) {
            found.extend(self.objects[object].needs.iter().filter(|&&needed| seen.insert(needed)));
            next += 1;
        }
        found
    }

    fn local_scope(&self, request: usize) -> Vec<usize> {
        // Objects that nothing is known to need are preloaded, or are needed by an unread file.
        let own = || self.requests[request].objects.iter().copied();
        let preloaded = own().filter(|&object| self.is_preloaded(object));
        let mut scope = self.with_dependencies(self.requests[request].root.into_iter().chain(preloaded));
        let strays: Vec<_> = own()
            .filter(|object| self.objects[*object].search.is_some() && !scope.contains(object))
            .collect();
        scope.extend(strays);
        scope
    }

    /// The loader maps these before the first dependency of the program.
    fn is_preloaded(&self, object: usize) -> bool {
        let object = &self.objects[object];
        object.request == 0 && object.search.is_some_and(|search| self.is_preload(search))
    }

    pub fn is_preload(&self, search: usize) -> bool {
        let search = &self.searches[search];
        let listed = self.stint.program.variable("LD_PRELOAD").map(|list| list.to_str()).unwrap_or_default();
        let names_it = |name: &str| file_name(name) == search.name;
        // As for /etc/ld.so.preload: every file of start-up is read, and none needs it.
        let is_unasked = || {
            let links = |&object: &usize| self.run.names.links(self.objects[object].library);
            let at_start = &self.requests[0].objects;
            search.needer.is_none()
                && at_start
                    .first()
                    .and_then(links)
                    .is_some_and(|it| !it.needed.iter().any(|name| names_it(name)))
                && at_start.iter().all(|object| links(object).is_some())
        };
        search.request == 0 && (listed.split([':', ' ']).any(names_it) || is_unasked())
    }

    /// Histories that share it have the same bindings.
    pub fn load_fingerprint(&self) -> u64 {
        let hasher = &mut FxHasher::default();
        self.objects
            .iter()
            .for_each(|it| (it.library.identity, it.request, it.unloaded.is_some()).hash(hasher));
        self.requests.iter().for_each(|it| (it.flags, it.root, it.namespace).hash(hasher));
        hasher.finish()
    }

    pub fn global_scope(&self) -> Vec<(usize, RowId)> {
        let (mut namespaces, mut seen) = (FxHashSet::default(), FxHashSet::default());
        let mut global = Vec::new();
        for (index, request) in self.requests.iter().enumerate() {
            let is_first = namespaces.insert(request.namespace);
            let is_new = request.root.is_some_and(|root| !seen.contains(&root));
            if is_new && (is_first || (request.flags & libc::RTLD_GLOBAL != 0 && request.error.is_none())) {
                let added = self.local_scope(index).into_iter().filter(|&object| seen.insert(object));
                global.extend(added.map(|object| (object, request.row)));
            }
        }
        global
    }
}

impl<'a> Scopes<'a> {
    pub fn of(history: &'a History<'a>) -> Self {
        let files = history.objects.iter().map(|object| history.run.names.file(object.library));
        Self {
            history,
            linkages: files.map(|file| Linkage::of(file?)).collect(),
            global: GlobalScope::of(history),
            has_unseen_loads: (0..history.objects.len()).any(|object| history.is_unseen(object)),
            locals: vec![OnceCell::new(); history.requests.len()],
            manners: vec![OnceCell::new(); history.objects.len()],
        }
    }

    pub fn linkage(&self, object: usize) -> Option<&Linkage<'a>> {
        self.linkages[object].as_ref()
    }

    pub fn local(&self, object: usize) -> &[usize] {
        let request = self.history.objects[object].request;
        self.locals[request].get_or_init(|| self.history.local_scope(request))
    }

    pub fn manner(&self, object: usize) -> Manner {
        *self.manners[object].get_or_init(|| {
            let (flags, linkage) = (self.history.loading_request(object).flags, self.linkage(object));
            Manner {
                is_symbolic: linkage.is_some_and(Linkage::is_symbolic),
                is_deep: flags & libc::RTLD_DEEPBIND != 0,
                is_lazy: flags & libc::RTLD_NOW == 0
                    && self
                        .history
                        .stint
                        .program
                        .variable("LD_BIND_NOW")
                        .is_none_or(|value| value.is_empty())
                    && !linkage.is_some_and(Linkage::binds_now),
            }
        })
    }

    /// Of each of these references of the object, if it is certain.
    pub fn providers<'r>(
        &self,
        object: usize,
        references: &[Reference<'r>],
    ) -> FxHashMap<&'r [u8], Option<usize>> {
        let mut resolved = FxHashMap::default();
        for reference in references {
            resolved.entry(reference.symbol.name).or_insert_with(|| self.resolve(object, reference));
        }
        resolved
            .into_iter()
            .filter(|(_, it)| it.is_certain)
            .map(|(symbol, it)| (symbol, it.provider))
            .collect()
    }

    pub fn defines(&self, object: usize, symbol: Wanted) -> bool {
        self.linkage(object).is_some_and(|linkage| linkage.definition(symbol).is_some())
    }

    pub fn resolve(&self, referrer: usize, reference: &Reference) -> Resolution {
        if reference.is_protected {
            return Resolution { provider: Some(referrer), later: None, is_certain: true };
        }
        let (manner, local, symbol) = (self.manner(referrer), self.local(referrer), reference.symbol);
        let definition = |object| self.linkage(object)?.definition(symbol);
        // A program's copy of a variable is filled from the next definition.
        let is_copy = referrer == 0 && definition(0).is_some_and(|own| own.address == reference.slot);
        let serves = |&object: &usize| !(is_copy && object == 0) && self.defines(object, symbol);
        let passes_unread = Cell::new(false);
        let search = |objects: &[usize]| {
            let mut asked = objects.iter().copied().inspect(|&object| {
                passes_unread.update(|passes| passes || self.linkages[object].is_none());
            });
            asked.find(serves)
        };
        let [definers, unread] =
            [Some(symbol.name), None].map(|name| self.global.candidates(referrer, name, &self.linkages));
        let search_global = || {
            let found = definers.earlier().find(serves);
            let is_passed =
                |it| found.is_none_or(|found| self.global.place_of(it) < self.global.place_of(found));
            passes_unread.update(|passes| passes || unread.earlier().next().is_some_and(is_passed));
            found
        };
        // It stays ahead of whatever is made global later.
        let settled = (manner.is_symbolic.then(|| search(&[referrer])).flatten())
            .or_else(|| manner.is_deep.then(|| search(local))?)
            .or_else(search_global);
        let mut provider = settled.or_else(|| search(local));
        let is_unique = |&object: &usize| definition(object).is_some_and(|it| it.is_unique);
        if !is_copy && provider.as_ref().is_some_and(is_unique) {
            // The first to be bound serves the whole process, whatever its scope.
            let own_request = self.history.objects[referrer].request;
            let mut earlier =
                (0..referrer).filter(|&object| self.history.objects[object].request != own_request);
            provider = earlier.find(is_unique).or(provider);
        }
        let may_change = manner.is_lazy && reference.is_call && settled.is_none();
        let later =
            may_change.then(|| definers.later().find(|&object| self.defines(object, symbol))).flatten();
        Resolution {
            provider: provider.or(later),
            later: later.filter(|&later| provider.is_some_and(|provider| provider != later)),
            is_certain: !self.has_unseen_loads && !passes_unread.get(),
        }
    }
}
