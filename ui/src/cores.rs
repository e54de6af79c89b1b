//! The diagnosis of core files as text.

use std::io::{self, Write};

use ldtrace_model::Tid;
use ldtrace_model::cores::{CoreReport, ThreadGroup};
use ldtrace_model::report::{Frame, RankList, Severity};
use ldtrace_model::words::{counted, listed};
use rustc_hash::FxHashSet;

use crate::findings::{self, IN_FULL, byline, tallies};
use crate::layout::{library_width, write_labelled, write_lines, write_rows};
use crate::stack;

const MAX_GROUPS: usize = 12;
const MAX_TIDS: usize = 3;

pub fn write(output: &mut impl Write, cores: &CoreReport, verbose: bool) -> io::Result<()> {
    let report = &cores.report;
    let source = if cores.has_trace { "the trace" } else { "the core" };
    findings::write(output, &report.findings, verbose, IN_FULL, |it| byline(report, it, source))?;
    write_threads(output, cores, verbose)?;
    write_lines(output, "", &report.failures)?;
    write_lines(output, "not seen: ", &report.not_seen)?;
    let threads = cores.threads.iter().map(|group| group.tids.len() as u64).sum();
    let who = if cores.cores.len() == 1 && !cores.has_trace { "the process" } else { "the job" };
    writeln!(
        output,
        "ldtrace: {} in {} with {}; {who} {}",
        tallies(report),
        counted(cores.cores.len() as u64, "core", "cores"),
        counted(threads, "thread", "threads"),
        report.ending.map_or("was still running".into(), |ending| ending.to_string())
    )
}

fn write_threads(output: &mut impl Write, cores: &CoreReport, verbose: bool) -> io::Result<()> {
    // These steps of a finding have shown where their threads were at the end.
    let steps =
        cores.report.findings.iter().filter(|it| it.severity == Severity::Error).flat_map(|it| &it.evidence);
    let told: FxHashSet<_> =
        steps.filter(|step| ["fault", "waits"].contains(&&*step.label)).map(|step| step.tid).collect();
    let is_told = |tid: &Tid| told.contains(tid);
    let is_news = |group: &&ThreadGroup| {
        verbose || !(group.tids.iter().all(is_told) || (group.signalled && group.tids.iter().any(is_told)))
    };
    let groups: Vec<_> = cores.threads.iter().filter(is_news).collect();
    let shown = &groups[..if verbose { groups.len() } else { groups.len().min(MAX_GROUPS) }];
    let stacks: Vec<_> = shown.iter().map(|group| rows(&group.stack, verbose)).collect();
    let width = library_width(&stacks);
    for (group, rows) in shown.iter().zip(&stacks) {
        write_labelled(output, if group.tids.len() == 1 { "thread" } else { "threads" }, &members(group))?;
        write_rows(output, rows, width)?;
    }
    if groups.len() > shown.len() {
        writeln!(output, "… and {} more stacks (-v shows them)", groups.len() - shown.len())?;
    }
    if shown.is_empty() { Ok(()) } else { writeln!(output) }
}

/// A thread that is only in libc would fold to nothing.
fn rows(frames: &[Frame], verbose: bool) -> Vec<stack::StackRow> {
    if verbose || frames.iter().all(|frame| frame.plumbing) {
        stack::unfolded(frames)
    } else {
        stack::folded(frames, &[])
    }
}

pub(crate) fn members(group: &ThreadGroup) -> String {
    let mut text = listed(&group.tids, MAX_TIDS);
    if !group.ranks.is_empty() {
        text += &format!(", of {}", RankList(&group.ranks));
    }
    if group.signalled {
        text += ", which took the signal";
    }
    text
}
