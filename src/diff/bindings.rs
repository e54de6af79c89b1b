//! The references that get their definitions from another library.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::hash::Hash;

use ldtrace_model::answers::Who;
use ldtrace_model::answers::diff::{Difference, Kind};
use ldtrace_model::words::listed;
use rustc_hash::{FxHashMap, FxHashSet};

use super::compare::difference;
use super::digest::PROGRAM;
use super::masks::Masks;
use super::pairs::Pair;
use crate::elf::{Linkage, Wanted};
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
    let (scopes, titles) = (histories.map(Scopes::of), titles(histories, masks));
    let mut changes = Changes::new();
    let firsts = titles.each_ref().map(|titles| {
        titles.iter().enumerate().rev().map(|(object, title)| (title, object)).collect::<FxHashMap<_, _>>()
    });
    for (&title, &good) in &firsts[0] {
        let Some(&bad) = firsts[1].get(title) else { continue };
        let searched = [(0, good), (1, bad)].map(|(side, object)| {
            let scope = [object].into_iter().chain(scopes[side].searched_by(object));
            scope.map(|it| (it, (histories[side].objects[it].library.identity, &*titles[side][it]))).collect()
        });
        let odd = odd_ones(&searched);
        if odd.is_empty() {
            continue;
        }
        let may_change =
            |symbol: Wanted| odd.iter().any(|&(side, object)| scopes[side].defines(object, symbol));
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

/// The side and object of those that keep two scopes from being the same files in the same order. Only a symbol
/// that one of these defines can change.
fn odd_ones<File: Eq + Hash>(scopes: &[Vec<(usize, File)>; 2]) -> Vec<(usize, usize)> {
    let [mut good, mut bad] = scopes.each_ref().map(|scope| {
        let mut seen = FxHashSet::default();
        scope.iter().filter(|(_, file)| seen.insert(file)).collect::<VecDeque<_>>()
    });
    let mut odd = Vec::new();
    while let (Some(one), Some(other)) = (good.front(), bad.front()) {
        let in_bad = bad.iter().position(|it| it.1 == one.1);
        let in_good = good.iter().position(|it| it.1 == other.1);
        // Of two that are out of step, the one that moved further is set aside.
        match in_bad.unwrap_or(usize::MAX).cmp(&in_good.unwrap_or(usize::MAX)) {
            _ if in_bad == Some(0) => _ = (good.pop_front(), bad.pop_front()),
            Ordering::Less => odd.extend(bad.pop_front().map(|it| (1, it.0))),
            _ => odd.extend(good.pop_front().map(|it| (0, it.0))),
        }
    }
    odd.extend(good.iter().map(|it| (0, it.0)).chain(bad.iter().map(|it| (1, it.0))));
    odd
}
