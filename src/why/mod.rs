//! Answers `ldtrace why`.

mod chain;
mod library;
mod matching;
mod paths;
mod symbol;
mod tree;

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};

use ldtrace_model::answers::Who;
use ldtrace_model::answers::why::Why;
use ldtrace_model::report::SCHEMA;
use rustc_hash::{FxHashMap, FxHasher};

use self::matching::Matches;
use crate::history::{History, Run, Scopes, Stint};

/// A partial name may match thousands.
const MAX_ANSWERED: usize = 8;

/// Processes that asked the same of the loader, and the history of the first.
struct Group<'a> {
    who: Who,
    history: History<'a>,
}

pub fn why(run: &Run, stints: &[Stint], name: Option<&str>) -> Why {
    let groups = groups(run, stints);
    let objects = groups.iter().flat_map(|group| &group.history.objects).map(|object| object.library);
    let mut why = Why { schema: SCHEMA, name: name.map(str::to_owned), ..Why::default() };
    let mut needs_symbols = false;
    match name.map(|name| matching::find(&groups, name)) {
        None => why.trees = tree::trees(&groups),
        Some(Matches::Libraries(mut paths)) => {
            why.other_matches = paths.split_off(paths.len().min(MAX_ANSWERED));
            why.libraries = paths.iter().flat_map(|path| library::stories(&groups, path)).collect();
        }
        Some(Matches::Symbols(mut symbols)) => {
            let others = symbols.split_off(symbols.len().min(MAX_ANSWERED));
            why.other_matches = others.iter().map(|symbol| crate::symbols::demangle(symbol)).collect();
            let scopes: Vec<_> = groups.iter().map(|group| Scopes::of(&group.history)).collect();
            why.symbols = symbols.iter().flat_map(|name| symbol::stories(&groups, &scopes, name)).collect();
            needs_symbols = true;
        }
        Some(Matches::Near(names)) => (why.near_names, needs_symbols) = (names, true),
    }
    let unread = objects.filter(|library| match needs_symbols {
        _ if library.path.is_empty() => false,
        true => run.names.file(library).is_none(),
        false => run.names.links(library).is_none(),
    });
    why.unread_files =
        unread.map(|library| library.path.to_string()).collect::<BTreeSet<_>>().into_iter().collect();
    why
}

fn groups<'a>(run: &'a Run<'a>, stints: &'a [Stint]) -> Vec<Group<'a>> {
    let (mut groups, mut places) = (Vec::<Group>::new(), FxHashMap::default());
    for stint in stints {
        let history = History::of(run, stint);
        let place = *places.entry(fingerprint(&history)).or_insert(groups.len());
        match groups.get_mut(place) {
            Some(group) => group.who.add(&stint.who),
            None => groups.push(Group { who: stint.who.clone(), history }),
        }
    }
    groups
}

fn fingerprint(history: &History) -> u64 {
    let hasher = &mut FxHasher::default();
    for object in &history.objects {
        (&object.library.path, object.library.identity, object.unloaded.is_some()).hash(hasher);
    }
    history.requests.iter().for_each(|it| (&it.path, it.flags, it.caller, &it.error).hash(hasher));
    history.searches.iter().flat_map(|search| &search.tries).for_each(|it| (&it.path, it.errno).hash(hasher));
    history.lookups.iter().for_each(|it| (&it.symbol, it.object, it.found, it.provider).hash(hasher));
    history.closes.iter().for_each(|(_, object)| object.hash(hasher));
    hasher.finish()
}
