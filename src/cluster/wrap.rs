//! Puts an ldtrace in front of the program on a launcher's command line.

use std::ffi::OsString;
use std::path::Path;

use super::launcher::LaunchLine;

// The script's `$0` is ldtrace, and `$1` how many words follow it. It makes its arguments the command to run.

/// A host that cannot see ldtrace must still run the program.
const IF_PRESENT: &str = r#"if [ -x "$0" ]; then shift; set -- "$0" "$@"; else shift $(($1 + 1)); "#;
/// Slurm puts the current folder in front of a name that starts with a dot.
const AS_SLURM_WOULD: &str = r#"case $1 in .*) set -- "$(pwd -P)/$@";; esac; "#;
const ON_PATH_OR_HERE: &str =
    r#"case $1 in */*) ;; *) command -v "$1" >/dev/null || set -- ./"$@";; esac; fi; "#;
/// `env` would take such a path for a variable.
const WITH_EQUALS_SIGN: &str = r#"case $1 in *=*) set -- /usr/bin/nice -n 0 "$@";; esac; "#;
/// A shell adds, drops and rewrites variables of its own, such as the options that a script exports. They are put
/// back as the shell was given them.
const WITH_OWN_ENVIRONMENT: &str = concat!(
    r#"while read -rd ''; do case ${REPLY%%=*} in BASH_FUNC_*) ;; BASH*|COMP_WORDBREAKS|EPOCH*|HISTCMD|IFS|LINENO|"#,
    r#"OLDPWD|OPTERR|OPTIND|PPID|PS[124]|PWD|RANDOM|REPLY|SECONDS|SHELLOPTS|SHLVL|SRANDOM|_) set -- "$REPLY" "$@";; "#,
    r#"esac; done </proc/$$/environ; exec /usr/bin/env -u PWD -u OLDPWD -u SHLVL -u _ "$@""#
);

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
    let as_launcher = if line.is_srun() { AS_SLURM_WOULD } else { "" };
    let script = [IF_PRESENT, as_launcher, ON_PATH_OR_HERE, WITH_EQUALS_SIGN, WITH_OWN_ENVIRONMENT].concat();
    let script = [script.into(), std::env::current_exe()?.into(), own.len().to_string().into()];
    Ok([launcher, &naming, options, &shell.map(Into::into), &script, own, rank].concat())
}
