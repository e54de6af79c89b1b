//! Runs and measures whole commands.

use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

pub const LDTRACE: &str = env!("CARGO_BIN_EXE_ldtrace");

fn command(words: &[&str], folder: &Path) -> Result<Command> {
    let loopback = include_str!("../../scripts/loopback.env").lines().filter(|line| !line.starts_with('#'));
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).current_dir(folder).envs(loopback.filter_map(|line| line.split_once('=')));
    // Cargo's own search path would slow every load.
    command.env_remove("LD_LIBRARY_PATH");
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(folder.join("stderr"))?);
    Ok(command)
}

pub fn seconds(words: &[&str], folder: &Path) -> Result<f64> {
    let mut command = command(words, folder)?;
    let start = Instant::now();
    let status = command.status().with_context(|| format!("cannot run {}", words[0]))?;
    let elapsed = start.elapsed();
    // gdb fails when it has no stack to show, and diff when it finds a difference.
    ensure!(
        status.success() || words.contains(&"gdb") || (words.contains(&"diff") && status.code() == Some(1)),
        "{words:?} failed: {}",
        std::fs::read_to_string(folder.join("stderr"))?
    );
    Ok(elapsed.as_secs_f64())
}

/// Polled, because the kernel's figure for an ended process includes its children.
pub fn peak_kilobytes(field: &str, words: &[&str], folder: &Path) -> Result<u64> {
    let mut child = command(words, folder)?.spawn()?;
    let mut peak = 0;
    while child.try_wait()?.is_none() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id()))?;
        let line = status.lines().find_map(|line| line.strip_prefix(field));
        peak = peak.max(line.map_or(Ok(0), |line| line.trim_end_matches("kB").trim().parse())?);
    }
    Ok(peak)
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
