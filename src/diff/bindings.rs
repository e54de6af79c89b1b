//! The references that get their definitions from another library.

use std::collections::{BTreeMap, BTreeSet};

use ldtrace_model::answers::Who;
use ldtrace_model::answers::diff::{Difference, Kind};
use rustc_hash::FxHashMap;

use super::compare::difference;
use super::digest::PROGRAM;
use super::masks::Masks;
use super::pairs::Pair;
use crate::history::{History, Scopes};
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
        let first = referrers.first().cloned().unwrap_or_default();
        let more =
            if referrers.len() > 1 { format!(" and {} more", referrers.len() - 1) } else { String::new() };
        let providers = providers.each_ref().map(|provider| Some(format!("bound to {provider}")));
        Difference {
            members: symbols.iter().cloned().collect(),
            ..difference(Kind::Binding, &format!("in {first}{more}"), providers, who)
        }
    });
    described.collect()
}

/// By file name, so that a library that only moved changes no binding; by path where names are shared.
fn titles(histories: [&History; 2], masks: &Masks) -> [Vec<String>; 2] {
    let is_shared = |name: &str| {
        histories.iter().any(|history| {
            let named = history.objects.iter().filter(|it| it.library.name.file_name() == name);
            named.map(|it| &it.library.path).collect::<BTreeSet<_>>().len() > 1
        })
    };
    histories.map(|history| {
        let title = |object| match history.name_of(object) {
            _ if object == 0 => PROGRAM.into(),
            name if is_shared(&name) => masks.apply(&history.path_of(object)),
            name => masks.apply(&name),
        };
        (0..history.objects.len()).map(title).collect()
    })
}

fn changes(histories: [&History; 2], masks: &Masks) -> Changes {
    let (scopes, titles) = (histories.map(Scopes::of), titles(histories, masks));
    let mut changes = Changes::new();
    for (good, title) in titles[0].iter().enumerate().filter(|&(at, title)| !titles[0][..at].contains(title))
    {
        let Some(bad) = titles[1].iter().position(|other| other == title) else { continue };
        let files = |side: usize, object| {
            let scope = [object].into_iter().chain(scopes[side].searched_by(object));
            scope.map(move |it| histories[side].objects[it].library.identity)
        };
        if files(0, good).eq(files(1, bad)) {
            continue;
        }
        let [before, after] = [(0, good), (1, bad)].map(|(side, object)| scopes[side].providers(object));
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
