//! `ldtrace run --repeat`.

use std::fs;
use std::path::Path;

use anyhow::Context;
use ldtrace_model::event::Ending;
use ldtrace_ui::shell_word;

use super::output::{TraceFile, fresh_name, name_beside};
use super::{run, say};
use crate::cli::Run;
use crate::cluster::placement;
use crate::supervisor::Relay;

/// Every run saves its trace under the one name. A good one is moved aside before the next.
pub fn repeat(mut options: Run, count: u32) -> anyhow::Result<Ending> {
    if placement::detect(options.per_rank, options.job.as_deref()).is_some() {
        say("a rank cannot rerun by itself, so it runs once; put `ldtrace run --repeat` before the launcher");
        return run::trace_job(&options);
    }
    let path = options.output.get_or_insert_with(|| fresh_name(&options.command[0])).clone();
    let good = name_beside(&path, "good");
    for path in [&path, &good] {
        let is_plain = path.symlink_metadata().ok().is_none_or(|metadata| metadata.is_file());
        anyhow::ensure!(is_plain, "--repeat renames its traces, and {} is no plain file", path.display());
        TraceFile::open(Some(path), &options.command[0])?;
    }
    let quoted = |path: &Path| shell_word(&path.to_string_lossy());
    let (mut relay, mut number) = (Relay::take_over(), 1);
    loop {
        let ending = relay.run(|| run::run(&options)).context("cannot start a run")?;
        if !ending.is_success() {
            say(match number {
                1 => "the first run failed, so there is no good trace to compare".into(),
                _ => format!(
                    "run {number} of {count} failed; compare: ldtrace diff {} {}",
                    quoted(&good),
                    quoted(&path)
                ),
            });
            return Ok(ending);
        }
        if number == count || relay.was_told_to_end {
            _ = (number > 1).then(|| discard(&good));
            say(format_args!("no run of {number} failed"));
            return Ok(ending);
        }
        _ = discard(&good);
        fs::rename(&path, &good).with_context(|| format!("cannot keep the trace as {}", good.display()))?;
        number += 1;
    }
}

/// It is a folder only if an earlier run of this series made one for its ranks.
fn discard(trace: &Path) -> std::io::Result<()> {
    if trace.is_dir() { fs::remove_dir_all(trace) } else { fs::remove_file(trace) }
}
