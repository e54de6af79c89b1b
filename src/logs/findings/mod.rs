//! Says what the facts of a log support, and no more. One file for each kind of evidence.

mod context;
mod crash;
mod groups;
mod load_failure;
mod messages;
mod mixed_mpi;
mod stack;
mod stopped;
mod unloaded;

use ldtrace_model::event::Ending;
use ldtrace_model::report::{
    Confidence, Finding, Kind, Process, RankList, Report, Role, SCHEMA, Severity, Step,
};
use ldtrace_model::signal::Signal;
use ldtrace_model::words;
use rustc_hash::{FxHashMap, FxHashSet};

use super::facts::{Log, Origin};
use crate::rules::shortened;

const MAX_LISTED: usize = 8;

/// A finding, and the processes that it is about.
struct Draft<'a> {
    finding: Finding,
    origins: Vec<&'a Origin>,
}

impl<'a> Draft<'a> {
    fn error(kind: Kind, confidence: Confidence, summary: String, origins: Vec<&'a Origin>) -> Self {
        Self { finding: Finding::new(kind, Severity::Error, confidence, shortened(summary)), origins }
    }

    fn clue(&mut self, label: &str, text: impl std::fmt::Display, line: usize) -> &mut Step {
        let evidence = &mut self.finding.evidence;
        evidence.push(Step { label: label.into(), text: format!("{text} (line {line})"), ..Step::default() });
        let last = evidence.len() - 1;
        &mut evidence[last]
    }

    fn note(&mut self, note: impl Into<String>) {
        self.finding.notes.push(note.into());
    }

    fn advise(&mut self, advice: impl Into<String>) {
        self.finding.advice.push(advice.into());
    }

    fn is_error(&self) -> bool {
        self.finding.severity == Severity::Error
    }
}

pub fn diagnose(log: &Log) -> Report {
    let (groups, unexplained) = groups::of(&log.crashes);
    let mut drafts = messages::find(log, &groups);
    drafts.extend(groups.iter().filter(|group| !messages::explains(log, group)).map(|group| {
        let mut draft = stopped::find(group)
            .or_else(|| unloaded::find(group, log))
            .or_else(|| mixed_mpi::find(group))
            .unwrap_or_else(|| crash::find(group, log));
        stack::add_caveats(group, &mut draft);
        draft
    }));
    let has_failure = drafts.iter().any(Draft::is_error);
    drafts.extend(load_failure::find(&log.load_errors, has_failure));
    drafts.sort_by_key(|draft| {
        let has_stack = draft.finding.evidence.iter().any(|step| !step.stack.is_empty());
        let is_symptom = draft.finding.kind == Kind::Crash;
        (
            draft.finding.severity,
            is_symptom,
            is_symptom && !has_stack,
            draft.origins.first().map(|origin| origin.line),
        )
    });

    let drafts = merged(drafts);
    let origins = drafts.iter().flat_map(|draft| draft.origins.iter().copied());
    let processes = processes(origins.chain(unexplained.iter().map(|crash| &crash.origin)));
    let signals = || {
        log.deaths.iter().map(|death| death.signal).chain(log.crashes.iter().filter_map(|crash| crash.signal))
    };
    let lacking: Vec<_> = unexplained.iter().map(|crash| &crash.origin).collect();
    Report {
        schema: SCHEMA,
        ending: signals().find(|signal| signal.is_fault()).map(Ending::Signal),
        findings: drafts.into_iter().map(finish).collect(),
        failures: failures(log),
        not_seen: (!lacking.is_empty())
            .then(|| format!("a backtrace for the signal at {}", lines(&lacking)))
            .into_iter()
            .collect(),
        processes,
        loads: log.histories.all.iter().map(|history| history.objects.len() as u64).sum(),
        ..Report::default()
    }
}

/// Findings with the same sentence are one, as they are in a trace.
fn merged(drafts: Vec<Draft>) -> Vec<Draft> {
    let mut merged: Vec<Draft> = Vec::new();
    let mut positions = FxHashMap::default();
    for draft in drafts {
        let position =
            *positions.entry((draft.finding.kind, draft.finding.summary.clone())).or_insert(merged.len());
        let Some(first) = merged.get_mut(position) else {
            merged.push(draft);
            continue;
        };
        if draft.finding.kind == Kind::Crash && first.finding.evidence.len() < MAX_LISTED / 2 {
            let stacks = draft.finding.evidence.into_iter().filter(|step| !step.stack.is_empty());
            first.finding.evidence.extend(stacks.map(|step| Step { label: "also".into(), ..step }));
        }
        first.origins.extend(draft.origins);
    }
    merged
}

fn finish(Draft { mut finding, origins }: Draft) -> Finding {
    finding.ranks = origins.iter().filter_map(|origin| origin.rank).collect();
    finding.ranks.sort_unstable();
    finding.ranks.dedup();
    let mut seen = FxHashSet::default();
    let distinct = origins.iter().filter(|origin| seen.insert((&origin.host, origin.pid)));
    finding.pids = distinct.filter_map(|origin| origin.pid).collect();
    finding
}

/// Those that the log tells apart, by pid or by rank. An unknown pid is 0.
fn processes<'a>(origins: impl Iterator<Item = &'a Origin>) -> Vec<Process> {
    let mut seen = FxHashSet::default();
    let known = origins.filter(|origin| origin.pid.is_some() || origin.rank.is_some());
    let distinct =
        known.filter(|origin| seen.insert(origin.pid.map(|pid| (&origin.host, pid)).ok_or(origin.rank)));
    distinct
        .map(|origin| Process {
            pid: origin.pid.unwrap_or(0),
            rank: origin.rank,
            role: if origin.rank.is_some() { Role::Rank } else { Role::Process },
            parent: None,
            program: String::new(),
            ending: None,
            killed_by: None,
        })
        .collect()
}

fn failures(log: &Log) -> Vec<String> {
    let mut ranks: std::collections::BTreeMap<Signal, std::collections::BTreeSet<u32>> = Default::default();
    for (death, rank) in log.deaths.iter().filter_map(|death| Some((death, death.origin.rank?))) {
        ranks.entry(death.signal).or_default().insert(rank);
    }
    let line = |(signal, ranks)| {
        format!("launchers' notices say that {} died of {signal}", RankList(&Vec::from_iter(ranks)))
    };
    ranks.into_iter().map(line).collect()
}

/// `line 3`, or `lines 3, 9`.
fn lines(origins: &[&Origin]) -> String {
    let plural = if origins.len() == 1 { "" } else { "s" };
    format!("line{plural} {}", listed(origins.iter().map(|origin| origin.line)))
}

fn listed(items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    words::listed(items, MAX_LISTED)
}
