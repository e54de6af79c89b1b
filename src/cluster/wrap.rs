//! Puts an ldtrace in front of the program on a launcher's command line.

use std::ffi::OsString;
use std::path::Path;

use ldtrace_ui::shell_word;

use super::launcher::{Doubt, LaunchLine};
use super::preload;
use crate::collect::privacy::Secrets;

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

/// Why the command was left as it is, and what the user should run.
pub fn advice(line: &LaunchLine, command: &[OsString], doubt: &Doubt) -> String {
    let shown =
        Secrets::of_own_environment().command_line(command.iter().map(|word| word.as_encoded_bytes()));
    let words: Vec<_> = shown.iter().map(|word| word.to_str().into_owned()).collect();
    let (programs, tracer) = (line.likely_programs(), tracer());
    let (reason, remedy) = match doubt {
        &Doubt::Word(word) => (
            format!("ldtrace cannot read `{}` for certain", shell_word(&words[word])),
            by_hand(&words, &programs).unwrap_or_else(|| format!("put `{tracer}` in front of each program")),
        ),
        Doubt::Obstacle(name, obstacle) => (format!("`{name}` {}", obstacle.effect), obstacle.remedy.into()),
        Doubt::Preload(name) => (
            format!("{name} would apply to ldtrace too"),
            with_own_preload(line, &words, &programs).unwrap_or_else(|| {
                format!(
                    "keep it from the launcher, and put `{tracer} env {name}=...` in front of each program"
                )
            }),
        ),
    };
    format!("ranks on other hosts were not traced, because {reason}; {remedy}")
}

/// By its whole path, since neither ssh nor `--export=NONE` passes `PATH` on.
fn tracer() -> String {
    let path = std::env::current_exe().unwrap_or_else(|_| "ldtrace".into());
    format!("{} run -o job.ldtrace --", shell_word(&path.to_string_lossy()))
}

fn by_hand(words: &[String], programs: &[usize]) -> Option<String> {
    let mut words: Vec<_> = words.iter().map(|word| shell_word(word)).collect();
    programs.iter().for_each(|&program| words[program] = format!("{} {}", tracer(), words[program]));
    (!programs.is_empty()).then(|| format!("run: {}", words.join(" ")))
}

fn with_own_preload(line: &LaunchLine, words: &[String], programs: &[usize]) -> Option<String> {
    let &[program] = programs else { return None };
    let (launch, env) = preload::moved_to_program(line, &words[..program])?;
    by_hand(&[&launch, &env, &words[program..]].concat(), &[launch.len()])
}
