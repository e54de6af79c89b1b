//! The story of one symbol: who defines it, who is bound to which, and who looked it up.

use ldtrace_model::answers::why::{Bound, Definer, Lookup, SymbolStory};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Group;
use crate::history::{History, Scopes};
use crate::symbols::demangle;

pub fn stories(groups: &[Group], scopes: &[Scopes], symbol: &str) -> Vec<SymbolStory> {
    let mut stories: Vec<SymbolStory> = Vec::new();
    for (Group { who, history }, scopes) in groups.iter().zip(scopes) {
        let story = SymbolStory {
            who: who.clone(),
            symbol: symbol.to_owned(),
            demangled: demangle(symbol),
            definers: definers(history, scopes, symbol),
            bindings: bindings(history, scopes, symbol),
            lookups: lookups(history, symbol),
        };
        match stories.iter_mut().find(|other| tell_the_same(other, &story)) {
            Some(other) => other.who.add(who),
            None if story.definers.is_empty() && story.bindings.is_empty() && story.lookups.is_empty() => {}
            None => stories.push(story),
        }
    }
    stories
}

fn tell_the_same(one: &SymbolStory, other: &SymbolStory) -> bool {
    let results = |story: &SymbolStory| -> Vec<_> {
        story.lookups.iter().map(|it| (it.handle.clone(), it.found, it.provider.clone())).collect()
    };
    (&one.definers, &one.bindings, results(one)) == (&other.definers, &other.bindings, results(other))
}

fn definers(history: &History, scopes: &Scopes, symbol: &str) -> Vec<Definer> {
    let found = (0..history.objects.len()).filter_map(|object| {
        let linkage = scopes.linkage(object)?;
        let (definition, version) = linkage.definition_of_any_version(symbol)?;
        let place = scopes.global.place_of(object);
        let definer = Definer {
            path: history.path_of(object),
            global: place.is_some(),
            weak: definition.is_weak,
            data: definition.is_data,
            version: version.map(str::to_owned),
        };
        Some((place.unwrap_or(usize::MAX), definer))
    });
    let (mut found, mut seen): (Vec<_>, _) = (found.collect(), FxHashSet::default());
    found.sort_by_key(|&(place, _)| place);
    found.into_iter().map(|(_, definer)| definer).filter(|it| seen.insert(it.path.clone())).collect()
}

fn bindings(history: &History, scopes: &Scopes, symbol: &str) -> Vec<Bound> {
    let mut seen = FxHashSet::default();
    let mut bindings = Vec::new();
    for object in 0..history.objects.len() {
        let references = scopes.linkage(object).map(|it| it.references_to(symbol.as_bytes()));
        for resolution in references.into_iter().flatten().map(|it| scopes.resolve(object, &it)) {
            let [provider, later_provider] =
                [resolution.provider, resolution.later].map(|it| it.map(|it| history.path_of(it)));
            let referrer = history.path_of(object);
            if seen.insert((referrer.clone(), provider.clone(), later_provider.clone())) {
                bindings.push(Bound { referrer, provider, later_provider, certain: resolution.is_certain });
            }
        }
    }
    bindings
}

fn lookups(history: &History, symbol: &str) -> Vec<Lookup> {
    let (run, mut places, mut lookups) = (history.run, FxHashMap::default(), Vec::new());
    let own = history.lookups.iter().filter(|it| it.row >= history.stint.first_own_row);
    for lookup in own.filter(|lookup| lookup.symbol.as_bytes() == symbol.as_bytes()) {
        let (handle, by) = (history.handle_name(lookup), run.caller_title(lookup.row));
        let (found, provider) = (lookup.found, lookup.provider.map(|provider| history.path_of(provider)));
        let place =
            *places.entry((handle.clone(), by.clone(), found, provider.clone())).or_insert_with(|| {
                lookups.push(Lookup {
                    time_ns: run.time_of(lookup.row),
                    handle,
                    by,
                    found,
                    provider,
                    count: 0,
                });
                lookups.len() - 1
            });
        lookups[place].count = lookups[place].count.saturating_add(run.timeline.row(lookup.row).count);
    }
    lookups
}
