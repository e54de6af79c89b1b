//! Hides the names that are made up anew for each run.
//!
//! Six random letters can look like a word, so a name is hidden only if the other side has its twin.

use std::collections::BTreeSet;

use ldtrace_model::Text;
use rustc_hash::FxHashSet;

use crate::history::History;

pub const HIDDEN: &str = "*";
/// `mkstemp` picks six characters, and those at the ends may agree by chance.
const MIN_RANDOM_CHARS: usize = 6;
const MAX_CHANCE_MATCHES: usize = 2;
/// Bounds the search for twins, which is quadratic.
const MAX_NAMES: usize = 2000;
const TEMPORARY_PLACES: [&str; 5] = ["tmp", "temp", "scratch", "/dev/shm/", "/run/"];
const JOB_VARIABLES: [&str; 5] = ["SLURM_JOB_ID", "PMI_JOBID", "PMIX_NAMESPACE", "FLUX_JOB_ID", "PALS_APID"];
const SEPARATORS: [char; 5] = ['/', ':', ' ', '"', '('];

#[derive(Default)]
pub struct Masks(FxHashSet<String>);

/// The parts of one side's paths.
#[derive(Default)]
struct Parts {
    all: FxHashSet<String>,
    temporary: FxHashSet<String>,
    /// Its pids and job ids.
    numbers: FxHashSet<String>,
}

impl Parts {
    fn of(histories: &[History]) -> Self {
        let (mut parts, mut texts) = (Self::default(), FxHashSet::<&Text>::default());
        for history in histories {
            let program = &history.stint.program;
            texts.extend(history.objects.iter().map(|object| &object.library.path));
            texts.extend(history.requests.iter().filter_map(|request| request.path.as_ref()));
            texts.extend(program.environment.iter().filter_map(|(_, value)| value.as_ref()));
            texts.insert(&program.path);
            parts
                .numbers
                .extend(JOB_VARIABLES.iter().filter_map(|name| Some(program.variable(name)?.to_string())));
        }
        let processes = histories.first().into_iter().flat_map(|history| &history.run.timeline.processes);
        parts.numbers.extend(processes.map(|process| process.pid.to_string()));
        for text in texts.into_iter().map(Text::to_str) {
            for path in text.split(':').filter(|path| path.contains('/')) {
                let names = path.split(SEPARATORS).map(str::to_owned);
                let is_temporary = TEMPORARY_PLACES.iter().any(|place| path.contains(place));
                parts.temporary.extend(names.clone().filter(|_| is_temporary));
                parts.all.extend(names);
            }
        }
        parts
    }

    fn without_numbers(&self, name: &str) -> String {
        let runs = name.as_bytes().chunk_by(|one, next| one.is_ascii_digit() == next.is_ascii_digit());
        let runs = runs.map(String::from_utf8_lossy);
        // A short number is likelier to be a version.
        runs.map(
            |run| {
                if run.len() > 2 && self.numbers.contains(&*run) { HIDDEN.into() } else { run.into_owned() }
            },
        )
        .collect()
    }
}

impl Masks {
    pub fn between(sides: [&[History]; 2]) -> Self {
        let parts = sides.map(Parts::of);
        let [good, bad] = [(0, 1), (1, 0)].map(|(own, other)| {
            let only: BTreeSet<_> = parts[own].all.difference(&parts[other].all).collect();
            let only = only.into_iter().take(MAX_NAMES);
            only.map(|it| (it, parts[own].without_numbers(it), parts[own].temporary.contains(it)))
                .collect::<Vec<_>>()
        });
        let mut masks = Self::default();
        for (one, one_bare, is_temporary) in &good {
            for (other, other_bare, is_other_temporary) in &bad {
                if one_bare == other_bare
                    || (*is_temporary && *is_other_temporary && are_twins(one_bare, other_bare))
                {
                    masks.0.extend([one, other].map(|&name| name.clone()));
                }
            }
        }
        masks
    }

    pub fn apply(&self, text: &str) -> String {
        if self.0.is_empty() {
            return text.to_owned();
        }
        let parts = text.split_inclusive(SEPARATORS).flat_map(|part| {
            let name = part.trim_end_matches(SEPARATORS);
            [if self.0.contains(name) { HIDDEN } else { name }, &part[name.len()..]]
        });
        parts.collect()
    }
}

/// Whether they differ only in one stretch of characters that look random.
fn are_twins(one: &str, other: &str) -> bool {
    let (one, other) = (one.as_bytes(), other.as_bytes());
    let differs = |&place: &usize| one[place] != other[place];
    let places: Vec<_> = (0..one.len()).filter(|_| one.len() == other.len()).filter(differs).collect();
    let (Some(&first), Some(&last)) = (places.first(), places.last()) else { return false };
    let stretches = [&one[first..=last], &other[first..=last]];
    let is_token =
        |stretch: &&[u8]| stretch.iter().all(|it| it.is_ascii_alphanumeric() || b"_-".contains(it));
    // As people name things: small letters, and perhaps a number after them.
    let is_chosen = |stretch: &&[u8]| {
        let mut words = stretch.split(|byte| b"_-".contains(byte));
        words.all(|word| word.iter().skip_while(|it| it.is_ascii_lowercase()).all(u8::is_ascii_digit))
    };
    let is_from_python = one.starts_with(b"tmp") && first >= 3;
    places.len() + MAX_CHANCE_MATCHES >= MIN_RANDOM_CHARS
        && stretches.iter().all(is_token)
        && (is_from_python || !stretches.iter().all(is_chosen))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_names_are_twins_and_chosen_ones_are_not() {
        for (one, other) in [
            ("tmp.Xk29aLq0Zp", "tmp.b81MMzqe4T"),
            ("plug-a8Kq2z.so", "plug-Zr07bb.so"),
            ("tmpabcdefgh", "tmpqrstuvwx"),
            ("jit_3fa85f64", "jit_c9e1074b"),
        ] {
            assert!(are_twins(one, other), "{one}");
        }
        for (one, other) in [
            ("stable", "broken"),
            ("ompi313", "ompi402"),
            ("gcc-12.2.0", "gcc-13.1.1"),
            ("a", "b"),
            ("mpich4", "impi21"),
        ] {
            assert!(!are_twins(one, other), "{one}");
        }
    }
}
