//! Findings as text, whether they come from a trace, a core or a log.

use std::io::{self, Write};

use anstyle::AnsiColor;
use ldtrace_model::report::{Confidence, Finding, Frame, RankList, Report, Severity, Step};
use ldtrace_model::words::{counted, file_name};

use crate::layout::{BOLD, library_width, write_labelled, write_rows};
use crate::stack;
use crate::text::Plain;

/// After these, findings get only their sentence.
pub const IN_FULL: usize = 3;
const MAX_FINDINGS: usize = 20;
const REGISTERS_PER_LINE: usize = 4;

/// `byline` says whose a finding is, and how sure. Returns how many there are to show.
pub fn write(
    output: &mut impl Write,
    findings: &[Finding],
    verbose: bool,
    in_full: usize,
    byline: impl Fn(&Finding) -> String,
) -> io::Result<usize> {
    let shown: Vec<_> =
        findings.iter().filter(|finding| verbose || finding.severity != Severity::Note).collect();
    let limit = if verbose { usize::MAX } else { MAX_FINDINGS };
    for (index, finding) in shown.iter().enumerate().take(limit) {
        write_sentence(output, finding)?;
        writeln!(output, "  {}", Plain(byline(finding)))?;
        if verbose || index < in_full {
            write_body(output, finding, verbose)?;
        }
        writeln!(output)?;
    }
    if shown.len() > limit {
        writeln!(output, "… and {} more findings (-v shows them)", shown.len() - limit)?;
    }
    Ok(shown.len())
}

/// For a report that knows its processes. `source` is what proves the finding.
pub fn byline(report: &Report, finding: &Finding, source: &str) -> String {
    let pid = finding.pids.first().copied().unwrap_or_default();
    let process = report.processes.iter().rfind(|process| process.pid == pid);
    let mut who = format!("{}, pid {pid}", process.map_or("", |process| file_name(&process.program)));
    if !finding.ranks.is_empty() {
        who = format!("{} ({who})", RankList(&finding.ranks));
    } else if finding.pids.len() > 1 {
        who += &format!(" and {} more", finding.pids.len() - 1);
    }
    match finding.confidence {
        Confidence::Proven => format!("{who}; proven by {source}"),
        Confidence::Likely => format!("{who}; likely: the facts fit, but one link is inferred"),
    }
}

/// `1 error, 2 warnings`.
pub fn tallies(report: &Report) -> String {
    let count =
        |severity| report.findings.iter().filter(|finding| finding.severity == severity).count() as u64;
    let tallies =
        [(count(Severity::Error), "error", "errors"), (count(Severity::Warning), "warning", "warnings")];
    let tallies: Vec<_> = tallies
        .into_iter()
        .filter(|tally| tally.0 > 0)
        .map(|(count, one, many)| counted(count, one, many))
        .collect();
    let suppressed =
        if report.suppressed > 0 { format!(" ({} suppressed)", report.suppressed) } else { String::new() };
    let nothing = if report.unseen_ranks.is_some() {
        "no verdict, as part of the job was not seen; no finding"
    } else {
        "nothing wrong found"
    };
    (if tallies.is_empty() { nothing.into() } else { tallies.join(", ") }) + &suppressed
}

fn write_sentence(output: &mut impl Write, finding: &Finding) -> io::Result<()> {
    let color = match finding.severity {
        Severity::Error => AnsiColor::Red,
        Severity::Warning => AnsiColor::Yellow,
        Severity::Note => AnsiColor::Cyan,
    };
    let (style, severity, kind) = (color.on_default().bold(), finding.severity.name(), finding.kind.name());
    writeln!(output, "{style}{severity}[{kind}]{style:#}{BOLD}: {}{BOLD:#}", Plain(&finding.summary))
}

fn write_body(output: &mut impl Write, finding: &Finding, verbose: bool) -> io::Result<()> {
    let has_several_threads = finding.evidence.windows(2).any(|pair| pair[0].tid != pair[1].tid);
    let mut above: &[Frame] = &[];
    let mut stacks = Vec::new();
    for step in &finding.evidence {
        stacks.push(if verbose { stack::unfolded(&step.stack) } else { stack::folded(&step.stack, above) });
        above = &step.stack;
    }
    let width = library_width(&stacks);
    for (step, rows) in finding.evidence.iter().zip(&stacks) {
        let thread = if has_several_threads { format!(" (thread {})", step.tid) } else { String::new() };
        write_labelled(output, &step.label, &format!("{}{thread}", step.text))?;
        write_rows(output, rows, width)?;
        if verbose {
            write_registers(output, step)?;
        }
    }
    finding.notes.iter().try_for_each(|note| write_labelled(output, "note", note))?;
    finding.advice.iter().try_for_each(|advice| write_labelled(output, "try", advice))
}

fn write_registers(output: &mut impl Write, step: &Step) -> io::Result<()> {
    step.registers.chunks(REGISTERS_PER_LINE).try_for_each(|registers| {
        let cells: String =
            registers.iter().map(|(name, value)| format!("  {name:3} {:<18}", value.to_string())).collect();
        write_labelled(output, "", cells.trim_end())
    })
}
