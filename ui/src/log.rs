//! The diagnosis of a log as text. It is a trace's, but for the lines that say who and how sure.

use std::io::{self, Write};

use ldtrace_model::report::{Confidence, Finding, RankList, Report};
use ldtrace_model::words::counted;

use crate::findings::{self, tallies};
use crate::layout::write_lines;

const FINDINGS_IN_FULL: usize = 5;
const MAX_PIDS: usize = 4;

pub fn write(output: &mut impl Write, report: &Report, verbose: bool) -> io::Result<()> {
    let mut all = report.findings.clone();
    // Printers that know a frame's source leave its library out.
    for frame in all.iter_mut().flat_map(|finding| &mut finding.evidence).flat_map(|step| &mut step.stack) {
        if frame.library.is_none() && frame.function.is_some() && !frame.python {
            frame.library = Some("(not logged)".into());
        }
    }
    let shown = findings::write(output, &all, verbose, FINDINGS_IN_FULL, byline)?;
    write_lines(output, "", &report.failures)?;
    write_lines(output, "not seen: ", &report.not_seen)?;
    writeln!(output, "ldtrace: {}", verdict(report, all.len() - shown))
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
