//! Puts an ldtrace in front of the program on a launcher's command line.

use std::ffi::OsString;
use std::path::Path;

use super::launcher::LaunchLine;

/// A host that cannot see ldtrace must still run the program. `$0` is ldtrace, and `$1` how many words follow it.
/// It sets no variable, since the job may export one of any name.
const IF_PRESENT: &str = r#"[ -x "$0" ] && shift && exec "$0" "$@"; shift $(($1 + 1)); "#;
/// Slurm puts the current folder in front of a name that starts with a dot.
const AS_SLURM_WOULD: &str = r#"case $1 in .*) exec "$(pwd -P)/$@";; esac; "#;
const ON_PATH_OR_HERE: &str = r#"command -v "$1" >/dev/null && exec "$@"; exec ./"$@""#;

/// `own` are the arguments of each rank's ldtrace.
pub fn around_program(
    line: &LaunchLine,
    command: &[OsString],
    program: usize,
    own: &[OsString],
) -> std::io::Result<Vec<OsString>> {
    let ((launcher, options), rank) = (command[..program].split_at(line.start + 1), &command[program..]);
    // Slurm would name the job after the shell. The user's own option comes later, and wins.
    let name = Path::new(&rank[0]).file_name().filter(|_| line.names_the_job());
    let naming = Vec::from_iter(name.into_iter().flat_map(|name| ["--job-name".into(), name.to_owned()]));
    // dash drops exported functions, such as `module`. With -p, bash passes them on and reads no start-up file.
    let shell = if Path::new("/bin/bash").exists() { ["/bin/bash", "-pc"] } else { ["/bin/sh", "-c"] };
    let script = [IF_PRESENT, if line.is_srun() { AS_SLURM_WOULD } else { "" }, ON_PATH_OR_HERE].concat();
    let script = [script.into(), std::env::current_exe()?.into(), own.len().to_string().into()];
    Ok([launcher, &naming, options, &shell.map(Into::into), &script, own, rank].concat())
}
