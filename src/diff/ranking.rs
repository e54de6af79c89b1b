//! Makes one of the differences that many processes share, and puts the likeliest causes first.

use std::cmp::Reverse;

use ldtrace_model::answers::diff::{Difference, Kind};
use ldtrace_model::report::Finding;
use ldtrace_model::words::file_name;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mention {
    Nowhere,
    InEvidence,
    InSummary,
}

pub fn ranked(differences: Vec<Difference>, finding: Option<&Finding>) -> Vec<Difference> {
    let mut merged = merged(differences);
    let words = finding.map(mentions).unwrap_or_default();
    let mention = |name: &str| {
        let name = file_name(name.split(" on ").next().unwrap_or(name));
        words.get(name).copied().unwrap_or(Mention::Nowhere)
    };
    let best_mention = |it: &Difference| match it.kind {
        Kind::Unreached => Mention::Nowhere,
        _ => it.members.iter().map(|member| mention(member)).fold(mention(&it.subject), Mention::max),
    };
    for it in &mut merged {
        it.members.sort_by_key(|member| Reverse(mention(member)));
        it.suspect = best_mention(it) != Mention::Nowhere;
    }
    // A setting is a cause, where the rest may be its effects.
    merged.sort_by_cached_key(|it| {
        let is_one_sided = it.good.is_none() || it.bad.is_none();
        let is_minor = (is_one_sided && it.kind != Kind::Environment) || it.kind == Kind::Ending;
        let size = Reverse(if it.kind == Kind::Path { it.members.len() } else { 0 });
        (it.kind != Kind::Environment, Reverse(best_mention(it)), is_minor, it.kind, it.bad.is_none(), size)
    });
    merged
}

fn merged(differences: Vec<Difference>) -> Vec<Difference> {
    let (mut merged, mut places) = (Vec::<Difference>::new(), FxHashMap::default());
    for it in differences {
        let key = (it.kind, it.subject.clone(), it.good.clone(), it.bad.clone());
        let place = *places.entry(key).or_insert(merged.len());
        match merged.get_mut(place) {
            Some(earlier) => {
                earlier.who.add(&it.who);
                earlier.members.extend(it.members);
                earlier.members.sort();
                earlier.members.dedup();
            }
            None => merged.push(it),
        }
    }
    merged
}

fn mentions(finding: &Finding) -> FxHashMap<&str, Mention> {
    fn words(text: &str) -> impl Iterator<Item = &str> {
        let words = text.split(|it: char| !it.is_alphanumeric() && !"_-+.:".contains(it));
        words.map(|word| word.trim_end_matches(['.', ':'])).filter(|word| !word.is_empty())
    }
    let frames = finding.evidence.iter().flat_map(|step| &step.stack).filter(|frame| !frame.plumbing);
    let texts = (finding.evidence.iter().map(|step| &step.text))
        .chain(finding.notes.iter().chain(&finding.advice))
        .chain(frames.filter_map(|frame| frame.library.as_ref()));
    let evidence = texts.flat_map(|text| words(text)).map(|word| (word, Mention::InEvidence));
    evidence.chain(words(&finding.summary).map(|word| (word, Mention::InSummary))).collect()
}
