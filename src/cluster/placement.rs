//! Whether a launcher started this ldtrace as a rank, and of which job.

use std::io::IsTerminal;

use ldtrace_model::trace::Placement;
use ldtrace_probes::launchers::{ATTEMPT, LAUNCH_NAMES, RANK_MARKERS, SIZE_VARIABLES};

use crate::procfs::{self, Status};

const MAX_NAME_CHARS: usize = 96;
const MAX_ANCESTORS: usize = 16;

pub(super) fn number(name: &str) -> Option<u32> {
    std::env::var(name).ok()?.parse().ok()
}

/// `job` is a name that the ldtrace around the launcher chose.
pub fn detect(is_asked_for: bool, job: Option<&str>) -> Option<Placement> {
    let rank = RANK_MARKERS.iter().find_map(|marker| marker.rank_in(number));
    let size = SIZE_VARIABLES.into_iter().find_map(number);
    // `srun --pty bash` gives a user's shell the variables of a rank.
    let is_interactive =
        size == Some(1) && (std::io::stderr().is_terminal() || number("SLURM_PTY_PORT").is_some());
    (is_asked_for || (rank.is_some() && !is_interactive)).then(|| {
        let name = job.map(str::to_owned).or_else(hydra_launch).or_else(named_launch);
        Placement {
            job: fit_for_a_file(&name.unwrap_or_else(|| format!("from-{}", nix::unistd::getppid()))),
            rank,
            size,
        }
    })
}

fn named_launch() -> Option<String> {
    let values =
        |names: &[&str]| names.iter().map(|name| std::env::var(name).ok()).collect::<Option<Vec<_>>>();
    let attempt = values(&[ATTEMPT]).unwrap_or_default();
    LAUNCH_NAMES.into_iter().find_map(values).map(|values| [values, attempt].concat().join("-"))
}

/// MPICH's launcher names its jobs in no variable, but all its proxies report to one address.
fn hydra_launch() -> Option<String> {
    number("PMI_RANK").or(number("PMI_ID"))?;
    let ancestors = std::iter::successors(Some(std::process::id()), |&pid| Status::of(pid).number("PPid"));
    ancestors.skip(1).take(MAX_ANCESTORS).find_map(|pid| {
        let command = procfs::read(pid, "cmdline");
        let mut words = command.split(|&byte| byte == 0).skip_while(|word| *word != b"--control-port");
        Some(format!("hydra-{}", String::from_utf8_lossy(words.nth(1)?)))
    })
}

/// A dot ends the job's part of a file name.
fn fit_for_a_file(name: &str) -> String {
    let plain = name.chars().map(|character| if character.is_ascii_alphanumeric() { character } else { '-' });
    plain.skip(name.chars().count().saturating_sub(MAX_NAME_CHARS)).collect()
}
