//! The names of the files in a job's folder: `JOB.RANK.PID.ldtrace`. No two writers share one, so none locks.

use std::collections::BTreeMap;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use ldtrace_model::trace::Placement;

pub const EXTENSION: &str = "ldtrace";

pub fn default_name(job: &str) -> PathBuf {
    format!("job-{job}.{EXTENSION}").into()
}

pub fn create(folder: &Path) -> io::Result<()> {
    match DirBuilder::new().mode(0o700).create(folder) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists && !folder.is_dir() => {
            Err(io::ErrorKind::NotADirectory.into())
        }
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// In a container a rerun may have the same name and pids as the run before, and then needs a greater `turn`.
pub fn file_of(folder: &Path, placement: &Placement, turn: u32) -> PathBuf {
    let rank = placement.rank.map_or_else(
        || nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned(),
        |rank| rank.to_string(),
    );
    let turn = if turn > 1 { format!(".{turn}") } else { String::new() };
    folder.join(format!("{}.{rank}{turn}.{}.{EXTENSION}", placement.job, std::process::id()))
}

/// The files of each job that has any there.
pub fn jobs(folder: &Path) -> io::Result<BTreeMap<String, Vec<PathBuf>>> {
    let mut jobs: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for path in folder.read_dir()?.flatten().map(|entry| entry.path()) {
        if let Some(job) = job_of(&path) {
            jobs.entry(job).or_default().push(path);
        }
    }
    Ok(jobs)
}

/// If it is named as a rank's file is.
pub fn job_of(file: &Path) -> Option<String> {
    match file.file_name()?.to_string_lossy().split('.').collect::<Vec<_>>()[..] {
        [job, _, .., pid, EXTENSION] if pid.parse::<u32>().is_ok() => Some(job.to_owned()),
        _ => None,
    }
}
