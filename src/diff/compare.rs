//! The differences between the facts of two counterparts.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use ldtrace_model::answers::Who;
use ldtrace_model::answers::diff::{Difference, Kind};
use ldtrace_model::tables::FileIdentity;
use ldtrace_model::timeline::RowId;
use ldtrace_probes::runtimes;

use super::digest::{Digest, Fact, side_by_side};
use super::pairs::Pair;

/// This many libraries that moved between the same two folders are one difference.
const MIN_MOVED_TOGETHER: usize = 3;

pub fn difference(kind: Kind, subject: &str, [good, bad]: [Option<String>; 2], who: &Who) -> Difference {
    Difference {
        kind,
        subject: subject.to_owned(),
        good,
        bad,
        members: Vec::new(),
        suspect: false,
        who: who.clone(),
    }
}

pub fn differences(pair: &Pair) -> Vec<Difference> {
    let [Some(good), Some(bad)] = pair else {
        let ran = pair.each_ref().map(|side| side.as_ref().map(|_| "ran".to_owned()));
        return pair.iter().flatten().map(|it| difference(Kind::Process, "", ran.clone(), &it.who)).collect();
    };
    let horizons = [horizon(good, bad), horizon(bad, good)];
    let (mut found, mut unreached) = (Vec::new(), [BTreeSet::new(), BTreeSet::new()]);
    for ((kind, subject), facts) in unequal_facts(good, bad) {
        let values = || facts.map(|fact| fact.map(Fact::listed_values));
        match facts {
            [Some(one), Some(other)] if one.values == other.values => found.extend(
                rebuilt(one, other).map(|(path, builds)| difference(Kind::Build, path, builds, &bad.who)),
            ),
            [Some(one), Some(other)] if *kind == Kind::Library => {
                let [good_path, bad_path] = values();
                let remark = match one.builds.values().eq(other.builds.values()) {
                    _ if one.builds.is_empty() || other.builds.is_empty() => "",
                    true => " (the same build)",
                    false => " (another build)",
                };
                found.push(difference(
                    Kind::Path,
                    subject,
                    [good_path, bad_path.map(|it| it + remark)],
                    &bad.who,
                ));
            }
            [Some(_), Some(_)] => found.push(difference(*kind, subject, values(), &bad.who)),
            [Some(only), None] | [None, Some(only)] => {
                let side = usize::from(facts[0].is_none());
                let is_in_both = |library: &String| {
                    [good, bad].iter().all(|it| it.facts.contains_key(&(Kind::Library, library.clone())))
                };
                let may_be_fatal = only.is_failure && [good, bad][side].has_failed;
                if only.first_row > horizons[side] && !may_be_fatal {
                    unreached[side].extend((*kind == Kind::Library).then_some(subject));
                } else if *kind == Kind::Library && runtimes::plugin(subject).is_some() {
                    found.push(difference(Kind::Plugin, subject, values(), &bad.who));
                } else if only.library.as_ref().is_none_or(is_in_both) || only.is_failure {
                    found.push(difference(*kind, subject, values(), &bad.who));
                }
            }
            [None, None] => {}
        }
    }
    for (side, names) in unreached.into_iter().enumerate().filter(|(_, names)| !names.is_empty()) {
        let loaded = [0, 1].map(|it| (it == side).then(|| "loaded later".to_owned()));
        let members = names.into_iter().cloned().collect();
        found.push(Difference { members, ..difference(Kind::Unreached, "", loaded, &bad.who) });
    }
    with_moves_folded(found)
}

/// Of what may be millions, only these few are sorted.
fn unequal_facts<'a>(
    good: &'a Digest,
    bad: &'a Digest,
) -> BTreeMap<&'a (Kind, String), [Option<&'a Fact>; 2]> {
    let is_same = |one: &Fact, other: &Fact| one.values == other.values && one.builds == other.builds;
    let of_good = side_by_side(&good.facts, &bad.facts).map(|(key, own, other)| (key, [Some(own), other]));
    let only_bad = side_by_side(&bad.facts, &good.facts).filter(|(.., other)| other.is_none());
    (of_good.filter(|(_, facts)| !matches!(facts, [Some(one), Some(other)] if is_same(one, other))))
        .chain(only_bad.map(|(key, fact, _)| (key, [None, Some(fact)])))
        .collect()
}

/// If the other failed: the row at which this one did the last thing that both did.
fn horizon(own: &Digest, other: &Digest) -> RowId {
    let shared = side_by_side(&own.steps, &other.steps).filter_map(|(_, &row, other)| other.and(Some(row)));
    if other.has_failed { shared.max().unwrap_or(0) } else { RowId::MAX }
}

fn rebuilt<'a>(good: &'a Fact, bad: &'a Fact) -> impl Iterator<Item = (&'a String, [Option<String>; 2])> {
    let describe =
        |build: &FileIdentity| Some(format!("{} bytes, hash {:08x}", build.size, build.hash >> 32));
    good.builds.iter().filter_map(move |(path, build)| {
        let other = bad.builds.get(path).filter(|&other| other != build)?;
        Some((path, [build, other].map(describe)))
    })
}

fn with_moves_folded(differences: Vec<Difference>) -> Vec<Difference> {
    let folder = |path: &Option<String>| {
        let path = path.as_ref().filter(|path| path.starts_with('/') && !path.contains("; "))?;
        Some(format!("{}/", Path::new(path).parent()?.display()))
    };
    let mut moves: BTreeMap<_, Vec<Difference>> = BTreeMap::new();
    for it in differences {
        let folders =
            folder(&it.good).zip(folder(&it.bad)).filter(|(good, bad)| it.kind == Kind::Path && good != bad);
        moves.entry(folders).or_default().push(it);
    }
    let folded = moves.into_iter().flat_map(|(folders, moved)| match folders {
        Some((good, bad)) if moved.len() >= MIN_MOVED_TOGETHER => vec![Difference {
            members: moved.iter().map(|it| it.subject.clone()).collect(),
            ..difference(Kind::Path, "", [Some(good), Some(bad)], &moved[0].who)
        }],
        _ => moved,
    });
    folded.collect()
}
