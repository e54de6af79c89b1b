//! Finds a rank's program as its launcher would have, which is not as a shell does.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::{procfs, supervisor};

/// What to run in place of `program`, if that differs. The rank sees it as `argv[0]`.
pub fn as_the_launcher_would(program: &OsStr) -> Option<PathBuf> {
    if is_started_by_slurm() {
        return as_slurm_would(program);
    }
    let program = program.to_string_lossy();
    file_here(&program).filter(|_| !program.contains('/') && supervisor::find_command(&program).is_none())
}

pub(super) fn file_here(program: &str) -> Option<PathBuf> {
    Some(Path::new(".").join(program)).filter(|path| path.is_file())
}

/// Slurm names a task by its whole path. A script or `env` in between seldom does.
fn is_started_by_slurm() -> bool {
    let parent = nix::unistd::getppid().as_raw().unsigned_abs();
    std::env::args_os().next().is_some_and(|own| Path::new(&own).is_absolute())
        && procfs::read(parent, "comm") == b"slurmstepd\n"
}

/// It has no default for `PATH`, and leaves a name that is not found there to `execve`.
fn as_slurm_would(program: &OsStr) -> Option<PathBuf> {
    let name = program.to_string_lossy();
    if name.starts_with('.') {
        return Some(std::env::current_dir().ok()?.join(program));
    }
    let on_path = std::env::var_os("PATH").and_then(|_| supervisor::find_command(&name));
    (!name.contains('/')).then(|| on_path.unwrap_or_else(|| Path::new(".").join(program)))
}
