//! Puts an ldtrace in front of the program on a launcher's command line.

use std::ffi::OsString;
use std::path::Path;

use ldtrace_ui::shell_word;

use super::launcher::LaunchLine;
use crate::collect::privacy::Secrets;

/// A host that cannot see ldtrace must still run the program. `$0` is ldtrace, and `$1` how many words follow it.
/// It sets no variable, since the job may export one of any name.
const IF_PRESENT: &str = r#"[ -x "$0" ] && shift && exec "$0" "$@"; shift $(($1 + 1)); command -v "$1" >/dev/null && exec "$@"; exec ./"$@""#;
const BY_HAND: &str = "ldtrace run -o job.ldtrace --";

/// `own` are the arguments of each rank's ldtrace.
pub fn around_program(
    line: &LaunchLine,
    command: &[OsString],
    program: usize,
    own: &[OsString],
) -> std::io::Result<Vec<OsString>> {
    let ((launcher, options), rank) = (command[..program].split_at(line.start + 1), &command[program..]);
    // Slurm would name the job after the shell. The user's own option comes later, and wins.
    let name = Path::new(&rank[0])
        .file_name()
        .filter(|_| line.is_srun() && std::env::var_os("SLURM_JOB_NAME").is_none());
    let naming = Vec::from_iter(name.into_iter().flat_map(|name| ["--job-name".into(), name.to_owned()]));
    // dash drops exported functions, such as `module`. With -p, bash passes them on and reads no start-up file.
    let shell = if Path::new("/bin/bash").exists() { ["/bin/bash", "-pc"] } else { ["/bin/sh", "-c"] };
    let script = [IF_PRESENT.into(), std::env::current_exe()?.into(), own.len().to_string().into()];
    Ok([launcher, &naming, options, &shell.map(Into::into), &script, own, rank].concat())
}

/// What the user should run, when the word with this index could not be read for certain.
pub fn advice(line: &LaunchLine, command: &[OsString], doubtful: usize) -> String {
    let shown =
        Secrets::of_own_environment().command_line(command.iter().map(|word| word.as_encoded_bytes()));
    let mut words: Vec<_> = shown.iter().map(|word| shell_word(&word.to_str())).collect();
    let reason = format!(
        "ranks on other hosts were not traced, because ldtrace cannot read `{}` for certain",
        words[doubtful]
    );
    let programs = line.likely_programs();
    if words[doubtful].starts_with("--bcast") {
        return format!("{reason}; leave that out, or copy the program with sbcast");
    }
    if programs.is_empty() || words[doubtful].starts_with("--multi-prog") {
        return format!("{reason}; put `{BY_HAND}` in front of each program");
    }
    programs.into_iter().for_each(|program| words[program] = format!("{BY_HAND} {}", words[program]));
    format!("{reason}; run: {}", words.join(" "))
}
