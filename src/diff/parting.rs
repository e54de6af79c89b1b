//! The first point at which two counterparts do different things.

use ldtrace_model::answers::diff::{Parting, Step};
use ldtrace_model::report::Finding;
use ldtrace_model::timeline::{Class, RowId};

use super::digest::{Digest, side_by_side};
use super::pairs::Pair;

/// That of the process with the bad side's first finding, or else of the first that parts.
pub fn first(pairs: &[Pair], finding: Option<&Finding>) -> Option<Parting> {
    let mut parted: Vec<_> = (pairs.iter())
        .filter_map(|[good, bad]| {
            let (good, bad) = (good.as_ref()?, bad.as_ref()?);
            let firsts = [first_alone(good, bad), first_alone(bad, good)];
            firsts.iter().any(Option::is_some).then_some((good, bad, firsts))
        })
        .collect();
    let culprit = finding.and_then(|finding| finding.pids.first());
    parted.sort_by_key(|(_, bad, _)| !culprit.is_some_and(|pid| bad.who.pids.contains(pid)));
    let &(good, bad, firsts) = parted.first()?;
    let texts =
        |firsts: [Option<(RowId, &String)>; 2]| firsts.map(|first| first.map(|(_, text)| text.clone()));
    let mut who = bad.who.clone();
    parted.iter().filter(|other| texts(other.2) == texts(firsts)).for_each(|other| who.add(&other.1.who));
    let is_before = |digest: &Digest, first: Option<(RowId, _)>, text: &String| {
        digest.steps.get(text).is_some_and(|&row| first.is_none_or(|(first, _)| row < first))
    };
    let shared = bad
        .steps
        .iter()
        .filter(|(text, _)| is_before(good, firsts[0], text) && is_before(bad, firsts[1], text));
    Some(Parting {
        who,
        after: shared.max_by_key(|&(text, row)| (row, text)).map(|(text, _)| text.clone()),
        good: firsts[0].map(|first| step(good, first)),
        bad: firsts[1].map(|first| step(bad, first)),
    })
}

fn first_alone<'a>(own: &'a Digest, other: &'a Digest) -> Option<(RowId, &'a String)> {
    let alone = side_by_side(&own.steps, &other.steps).filter(|(.., other)| other.is_none());
    alone.map(|(text, &row, _)| (row, text)).min()
}

fn step(digest: &Digest, (row, text): (RowId, &String)) -> Step {
    let run = digest.histories[0].run;
    let mut calls = [row].into_iter().chain(run.timeline.enclosing(row).next());
    // The stack of a runtime call starts in the function that was called.
    let by = calls
        .find_map(|row| run.caller_title(row))
        .filter(|_| run.timeline.span(row).class != Class::Runtime);
    Step { text: text.clone(), time_ns: run.time_of(row), by }
}
