//! The diagnosis of a log as text. It is a trace's, but for the lines that say who and how sure.

use std::io::{self, Write};

use ldtrace_model::report::{Confidence, Finding, RankList, Report, Severity};

use crate::report::{tallies, write_findings};
use crate::text::{Plain, counted};

const FINDINGS_IN_FULL: usize = 5;
const MAX_FINDINGS: usize = 20;
const MAX_PIDS: usize = 4;

pub fn write(output: &mut impl Write, report: &Report, verbose: bool) -> io::Result<()> {
    let (shown, hidden): (Vec<_>, Vec<_>) =
        report.findings.iter().partition(|finding| verbose || finding.severity != Severity::Note);
    let limit = if verbose { usize::MAX } else { MAX_FINDINGS };
    let frame = Report { findings: Vec::new(), processes: Vec::new(), ..report.clone() };
    for (index, finding) in shown.iter().enumerate().take(limit) {
        let text = as_in_a_trace(&frame, finding, verbose)?;
        let mut lines = text.lines().take_while(|line| !line.is_empty());
        writeln!(output, "{}\n  {}", lines.next().unwrap_or_default(), byline(finding))?;
        if verbose || index < FINDINGS_IN_FULL {
            lines.skip(1).try_for_each(|line| writeln!(output, "{line}"))?;
        }
        writeln!(output)?;
    }
    if shown.len() > limit {
        writeln!(output, "… and {} more (-v shows them)", shown.len() - limit)?;
    }
    report.failures.iter().try_for_each(|line| writeln!(output, "{}", Plain(line)))?;
    report.not_seen.iter().try_for_each(|line| writeln!(output, "not seen: {}", Plain(line)))?;
    writeln!(output, "ldtrace: {}", verdict(report, hidden.len()))
}

/// The finding's sentence, its byline and its body, up to an empty line.
fn as_in_a_trace(frame: &Report, finding: &Finding, verbose: bool) -> io::Result<String> {
    let mut finding = finding.clone();
    // Printers that know a frame's source leave its library out.
    for frame in finding.evidence.iter_mut().flat_map(|step| &mut step.stack) {
        if frame.library.is_none() && frame.function.is_some() && !frame.python {
            frame.library = Some("(not logged)".into());
        }
    }
    let mut text = Vec::new();
    write_findings(&mut text, &Report { findings: vec![finding], ..frame.clone() }, verbose, "the log")?;
    Ok(String::from_utf8_lossy(&text).into_owned())
}

fn byline(finding: &Finding) -> String {
    let mut parts = Vec::new();
    if !finding.ranks.is_empty() {
        parts.push(RankList(&finding.ranks).to_string());
    }
    let pids: Vec<_> = finding.pids.iter().take(MAX_PIDS).map(ToString::to_string).collect();
    match finding.pids.len() {
        0 => {}
        1 => parts.push(format!("pid {}", pids[0])),
        count => {
            let more = if count > MAX_PIDS { ", …" } else { "" };
            parts.push(format!("{count} processes (pids {}{more})", pids.join(", ")));
        }
    }
    let confidence = match finding.confidence {
        Confidence::Proven => "shown by the log",
        Confidence::Likely => "likely: the log fits, but one link is inferred",
    };
    if parts.is_empty() { confidence.into() } else { format!("{}; {confidence}", parts.join(", ")) }
}

fn verdict(report: &Report, hidden: usize) -> String {
    if report.findings.is_empty() {
        return match report.loads {
            0 => "nothing recognisable in this log: no signal, backtrace, loader error or LD_DEBUG output"
                .into(),
            loads => {
                format!("the log has LD_DEBUG output for {}, and no failure", counted(loads, "load", "loads"))
            }
        };
    }
    let notes = if hidden > 0 {
        format!("; -v shows {}", counted(hidden as u64, "note", "notes"))
    } else {
        String::new()
    };
    format!("{} in this log{notes}", tallies(report))
}
