//! The references that get their definitions from another library.

use std::collections::{BTreeMap, BTreeSet};

use ldtrace_model::answers::Who;
use ldtrace_model::answers::diff::{Difference, Kind};
use ldtrace_model::words::listed;
use rustc_hash::{FxHashMap, FxHashSet};

use super::compare::difference;
use super::digest::PROGRAM;
use super::masks::Masks;
use super::pairs::Pair;
use super::suspects::{Side, Suspects};
use crate::elf::Linkage;
use crate::history::{History, Object, Scopes};
use crate::symbols::demangle;

/// The referrers and symbols that go from one provider to another.
type Changes = BTreeMap<[String; 2], (BTreeSet<String>, BTreeSet<String>)>;

const NOTHING: &str = "nothing";

pub fn differences(pairs: &[Pair], masks: &Masks) -> Vec<Difference> {
    let (mut known, mut found) = (FxHashMap::default(), Vec::new());
    for pair in pairs {
        let [Some(good), Some(bad)] = pair else { continue };
        // Of several processes of one program, the one that loaded most stands for all.
        let [Some(one), Some(other)] =
            [good, bad].map(|it| it.histories.iter().max_by_key(|it| it.objects.len()))
        else {
            continue;
        };
        let loads = [one, other].map(|history| history.load_fingerprint());
        if loads[0] != loads[1] {
            found.extend(describe(
                known.entry(loads).or_insert_with(|| changes([one, other], masks)),
                &bad.who,
            ));
        }
    }
    found
}

fn describe(changes: &Changes, who: &Who) -> Vec<Difference> {
    let described = changes.iter().map(|(providers, (referrers, symbols))| {
        let providers = providers.each_ref().map(|provider| Some(format!("bound to {provider}")));
        Difference {
            members: symbols.iter().cloned().collect(),
            ..difference(Kind::Binding, &format!("in {}", listed(referrers, 1)), providers, who)
        }
    });
    described.collect()
}

/// By file name, so that a library that only moved changes no binding; by path where names are shared.
fn titles(histories: [&History; 2], masks: &Masks) -> [Vec<String>; 2] {
    let mut shared = FxHashSet::default();
    for history in histories {
        let mut paths = FxHashMap::default();
        for Object { library, .. } in &history.objects {
            if *paths.entry(library.short_name()).or_insert(&library.path) != &library.path {
                shared.insert(library.short_name());
            }
        }
    }
    histories.map(|history| {
        let title = |object| match history.name_of(object) {
            _ if object == 0 => PROGRAM.into(),
            name if shared.contains(&name) => masks.apply(&history.path_of(object)),
            name => masks.apply(&name),
        };
        (0..history.objects.len()).map(title).collect()
    })
}

fn changes(histories: [&History; 2], masks: &Masks) -> Changes {
    let [good, bad] = titles(histories, masks);
    let sides = [(histories[0], good), (histories[1], bad)].map(|(history, titles)| Side {
        history,
        scopes: Scopes::of(history),
        titles,
    });
    let (scopes, titles) = (sides.each_ref().map(|it| &it.scopes), sides.each_ref().map(|it| &it.titles));
    let (mut suspects, mut changes) = (Suspects::new(&sides), Changes::new());
    let firsts = titles.map(|titles| {
        titles.iter().enumerate().rev().map(|(object, title)| (title, object)).collect::<FxHashMap<_, _>>()
    });
    for (&title, &good) in &firsts[0] {
        let Some(&bad) = firsts[1].get(title) else { continue };
        let Some(may_change) = suspects.of([good, bad]) else { continue };
        let references = |side: usize, object| -> Vec<_> {
            let all = scopes[side].linkage(object).into_iter().flat_map(Linkage::distinct_references);
            all.filter(|reference| may_change(reference.symbol)).collect()
        };
        let is_rebuilt =
            histories[0].objects[good].library.identity != histories[1].objects[bad].library.identity;
        let (old, new) = (references(0, good), is_rebuilt.then(|| references(1, bad)));
        let (before, after) =
            (scopes[0].providers(good, &old), scopes[1].providers(bad, new.as_ref().unwrap_or(&old)));
        for (symbol, provider) in before {
            let Some(&other) = after.get(symbol) else { continue };
            let providers =
                [(0, provider), (1, other)].map(|(side, it)| it.map_or(NOTHING, |it| &titles[side][it]));
            if providers[0] != providers[1] {
                let (referrers, symbols) = changes.entry(providers.map(str::to_owned)).or_default();
                referrers.insert(title.clone());
                symbols.insert(demangle(&String::from_utf8_lossy(symbol)));
            }
        }
    }
    changes
}
