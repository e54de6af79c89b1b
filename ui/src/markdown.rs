//! A short report for a bug tracker.

use std::io::{self, Write};

use ldtrace_model::report::{Report, Severity};

use crate::anonymous::Identities;
use crate::text::{Plain, shell_word};

/// All that comes from the job is in code blocks, where it can be no link, mention or markup.
pub fn write(
    output: &mut impl Write,
    report: &Report,
    versions: &[String],
    mut identities: Identities,
    verbose: bool,
) -> io::Result<()> {
    let mut diagnosis = Vec::new();
    crate::report::write(&mut diagnosis, report, verbose, "")?;
    let diagnosis = anstream::adapter::strip_str(&String::from_utf8_lossy(&diagnosis)).to_string();
    let command: Vec<_> = report.command.iter().map(|word| shell_word(word)).collect();
    let job = format!("command:  {}\nversions: {}\n", Plain(command.join(" ")), Plain(versions.join(", ")));
    identities.learn_from_command(&report.command);
    [&job, &diagnosis].into_iter().for_each(|text| identities.learn_from_text(text));

    let first = report.findings.iter().find(|finding| finding.severity != Severity::Note);
    writeln!(output, "### ldtrace: {}", first.map_or("nothing wrong found", |finding| finding.kind.name()))?;
    [job, diagnosis].iter().try_for_each(|text| write_block(output, &identities.hide(text)))
}

fn write_block(output: &mut impl Write, text: &str) -> io::Result<()> {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    writeln!(output, "\n{fence}text\n{text}{fence}")
}
