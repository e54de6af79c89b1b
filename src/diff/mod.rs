//! Answers `ldtrace diff`. Each side is reduced to sets of facts, so that order and timing do not count.

mod bindings;
mod compare;
mod digest;
mod masks;
mod pairs;
mod parting;
mod ranking;
mod suspects;

use std::collections::BTreeSet;

use ldtrace_model::answers::diff::{self, Diff};
use ldtrace_model::report::{Finding, Report, SCHEMA, Severity};
use ldtrace_model::words::listed;

use self::masks::Masks;
use crate::history::{History, Run, Stint};

const MAX_NOTED_NAMES: usize = 6;

#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub trace: &'a str,
    pub rank: Option<u32>,
    pub run: &'a Run<'a>,
    pub stints: &'a [Stint],
    pub report: &'a Report,
}

impl<'a> Side<'a> {
    fn findings(&self) -> impl Iterator<Item = &'a Finding> + use<'a> {
        let rank = self.rank;
        let is_here = move |finding: &Finding| rank.is_none_or(|rank| finding.ranks.contains(&rank));
        self.report.findings.iter().filter(move |it| it.severity != Severity::Note && is_here(it))
    }

    fn summary(&self, other: &Self, masks: &Masks) -> diff::Side {
        let others: Vec<_> = other.findings().map(|finding| masks.apply(&finding.summary)).collect();
        let own = self.findings().filter(|finding| !others.contains(&masks.apply(&finding.summary)));
        let ending_of_rank =
            self.rank.and(self.stints.first()).map(|it| self.run.timeline.processes[it.process].ending);
        diff::Side {
            trace: self.trace.to_owned(),
            rank: self.rank,
            ending: ending_of_rank.unwrap_or(self.report.ending),
            findings: own.map(|finding| finding.summary.clone()).collect(),
        }
    }
}

/// The good side is the first of every pair.
pub fn diff(sides: [Side; 2]) -> Diff {
    let histories =
        sides.map(|side| side.stints.iter().map(|stint| History::of(side.run, stint)).collect::<Vec<_>>());
    let masks = Masks::between([&histories[0], &histories[1]]);
    let pairs = pairs::pair(&sides, &histories, &masks);
    let mut differences: Vec<_> = pairs.iter().flat_map(compare::differences).collect();
    differences.extend(bindings::differences(&pairs, &masks));
    let differences = ranking::ranked(differences, sides[1].findings().next());
    let parting = parting::first(&pairs, sides[1].findings().next());
    let [good, bad] = [(0, 1), (1, 0)].map(|(own, other)| sides[own].summary(&sides[other], &masks));
    let same = differences.is_empty()
        && parting.is_none()
        && (good.findings.is_empty() && bad.findings.is_empty() && good.ending == bad.ending);
    let notes = if same { gaps(&sides).collect() } else { notes(&sides, &histories) };
    Diff { schema: SCHEMA, same, good, bad, parting, differences, notes }
}

fn gaps(sides: &[Side; 2]) -> impl Iterator<Item = String> {
    let firsts: BTreeSet<_> = sides.iter().filter_map(|side| side.report.not_seen.first()).collect();
    firsts.into_iter().map(|gap| format!("Not seen: {gap}."))
}

fn notes(sides: &[Side; 2], histories: &[Vec<History>; 2]) -> Vec<String> {
    let listed = |names: Vec<String>| (!names.is_empty()).then(|| listed(names, MAX_NOTED_NAMES));
    let commands = sides.map(|side| side.report.command.join(" "));
    let mut notes = Vec::from_iter(
        (commands[0] != commands[1])
            .then(|| format!("The commands are `{}` and `{}`.", commands[0], commands[1])),
    );
    let unkept = sides.map(|side| {
        let first = side.stints.iter().min_by_key(|stint| stint.first_own_row);
        let variables = first.into_iter().flat_map(|stint| &stint.program.environment);
        variables.filter(|(_, value)| value.is_none()).map(|(name, _)| name).collect::<BTreeSet<_>>()
    });
    for (name, own, other) in [("good", 0, 1), ("bad", 1, 0)] {
        let only = listed(unkept[own].difference(&unkept[other]).map(ToString::to_string).collect());
        notes.extend(only.map(|only| format!("Other variables that only the {name} side has: {only}.")));
    }
    let unread = histories.iter().flatten().flat_map(|history| {
        let libraries = history.objects.iter().map(|object| object.library);
        libraries.filter(|library| !library.path.is_empty() && history.run.names.file(library).is_none())
    });
    let unread: BTreeSet<_> = unread.map(|library| library.short_name()).collect();
    let unread = listed(unread.into_iter().collect());
    notes.extend(
        unread.map(|it| format!("Bindings that depend on gone or changed files are not compared: {it}.")),
    );
    notes.extend(gaps(sides));
    notes
}
