//! Runs and measures whole commands in a scratch folder.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use tempfile::TempDir;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// `scripts/bench` installs PyTorch, scikit-learn, matplotlib and pystack there.
pub const CONDA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/bench-python/bin");
pub const SCIPY: &str = "import numpy, scipy.linalg, scipy.sparse, scipy.optimize";
pub const RUN: &str = "ldtrace run -o job.ldtrace --";
pub const LD_DEBUG: &str = "env LD_DEBUG=files,bindings LD_DEBUG_OUTPUT=debug";
pub const GDB: &str = "gdb -q -nx -batch -ex run -ex bt --args";

pub struct Lab(TempDir);

impl Lab {
    pub fn new(ldtrace: &Path) -> Result<Self> {
        let lab = Self(tempfile::tempdir()?);
        std::os::unix::fs::symlink(ldtrace.canonicalize()?, lab.file("ldtrace"))?;
        Ok(lab)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The line is split as a shell would split it, but no shell adds its own time.
    pub fn command(&self, line: &str) -> Result<Command> {
        let words = shlex::split(line).context("unbalanced quotes")?;
        let loopback =
            include_str!("../../scripts/loopback.env").lines().filter(|line| !line.starts_with('#'));
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(self.0.path());
        command.envs(loopback.filter_map(|line| line.split_once('=')));
        command.env("PATH", format!("{}:/usr/bin:/bin", self.0.path().display()));
        // Cargo's own search path would slow every load.
        command.env_remove("LD_LIBRARY_PATH").env("LDTRACE_CACHE", self.file("cache"));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(self.file("stderr"))?);
        Ok(command)
    }

    pub fn sh(&self, script: &str) -> Result<()> {
        self.seconds(&format!("sh -ec {}", shlex::try_quote(script)?)).map(drop)
    }

    pub fn seconds(&self, line: &str) -> Result<f64> {
        let (seconds, has_succeeded) = self.attempt(line)?;
        ensure!(has_succeeded, "{line} failed: {}", fs::read_to_string(self.file("stderr"))?);
        Ok(seconds)
    }

    /// Its seconds, and whether it succeeded.
    pub fn attempt(&self, line: &str) -> Result<(f64, bool)> {
        let mut command = self.command(line)?;
        let start = Instant::now();
        let status = command.status().with_context(|| format!("cannot run {line}"))?;
        Ok((start.elapsed().as_secs_f64(), status.success()))
    }

    pub fn compare<const N: usize>(&self, rounds: usize, lines: [&str; N]) -> Result<[Series; N]> {
        in_turns(rounds, |index| self.seconds(lines[index]))
    }

    /// Resident, with mapped files, of the largest process that the command runs.
    pub fn peak_megabytes(&self, line: &str) -> Result<f64> {
        self.attempt(&format!("time --quiet --format %M --output peak {line}"))?;
        Ok(fs::read_to_string(self.file("peak"))?.trim().parse::<f64>()? / 1024.0)
    }

    /// Of the command's own process. It is polled, since the kernel keeps no peak of it.
    pub fn private_megabytes(&self, line: &str) -> Result<f64> {
        let (mut child, mut peak) = (self.command(line)?.spawn()?, 0f64);
        while child.try_wait()?.is_none() {
            peak = peak.max(status_megabytes(child.id(), "RssAnon:").unwrap_or(0.0));
        }
        Ok(peak)
    }
}

pub fn status_megabytes(pid: u32, field: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(field))?;
    Some(value.trim_end_matches("kB").trim().parse::<f64>().ok()? / 1024.0)
}

/// From the page cache, but for the pages that a running process has mapped.
pub fn evict(path: &Path) -> Result<()> {
    let file = File::open(path)?;
    file.sync_data()?;
    Ok(posix_fadvise(file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?)
}

/// One figure for each round.
pub struct Series(Vec<f64>);

/// The things take turns, since the machine's speed drifts. A first round warms caches and does not count.
pub fn in_turns<const N: usize>(
    rounds: usize,
    measure: impl Fn(usize) -> Result<f64>,
) -> Result<[Series; N]> {
    let mut series = std::array::from_fn(|_| Series(Vec::new()));
    for round in 0..=rounds {
        for (index, series) in series.iter_mut().enumerate() {
            let figure = measure(index)?;
            series.0.extend((round > 0).then_some(figure));
        }
    }
    Ok(series)
}

impl Series {
    pub fn median(&self) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[sorted.len() / 2]
    }

    /// The median of the rounds' ratios.
    pub fn over(&self, other: &Self) -> f64 {
        Self(self.0.iter().zip(&other.0).map(|(own, other)| own / other).collect()).median()
    }

    pub fn beyond(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(own, other)| own - other).collect())
    }
}
