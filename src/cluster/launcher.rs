//! Reads a launcher's command line, to see whether its ranks will start out of ptrace's reach, and where the program is.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use ldtrace_model::words::file_name;
use ldtrace_probes::launchers::{NODE_COUNTS, Options, Role, Starter, lists};

use crate::supervisor;

#[derive(Debug, PartialEq, Eq)]
pub enum Reach {
    /// Every rank is a descendant.
    Local,
    /// The program is the word with this index.
    Remote { program: usize },
    /// Ranks start elsewhere, but the word with this index cannot be read for certain.
    InDoubt { word: usize },
}

fn is_this_host(list: &str) -> bool {
    let own = nix::unistd::gethostname().unwrap_or_default();
    list.split(',')
        .filter_map(|host| host.split(':').next())
        .all(|host| ["localhost", "127.0.0.1"].contains(&host) || own == host)
}

fn role_of(word: &str) -> Option<&'static Role> {
    Some(&Starter::named(file_name(word))?.role)
}

/// How many words the first of these takes, if it is a known option.
fn length_of_option(words: &[String], options: &Options) -> Option<usize> {
    let word = words.first()?;
    let name = word.trim_start_matches('-');
    let has_attached_value = match word.starts_with("--") {
        true => name.contains('='),
        false => {
            options.is_getopt && name.get(..1).is_some_and(|letter| lists(options.with_one_value, letter))
        }
    };
    if lists(options.with_two_values, name) {
        // A name and its value may be one word.
        let is_joined = name.ends_with("env") && words.get(1)?.contains('=');
        Some(if is_joined { 2 } else { 3 })
    } else if lists(options.with_one_value, name) {
        Some(2)
    } else {
        // As in `nice -10`.
        let is_number = options.is_getopt && name.parse::<u8>().is_ok();
        (word == "--" || lists(options.flags, name) || has_attached_value || is_number).then_some(1)
    }
}

/// The index that follows the options of the command at `start`, or else that of the first unknown one.
fn after_options(words: &[String], start: usize, options: &Options) -> Result<usize, usize> {
    let mut index = start + 1;
    while let Some(word) = words.get(index).filter(|word| word.starts_with('-')) {
        index += length_of_option(&words[index..], options).ok_or(index)?;
        if word == "--" {
            break;
        }
    }
    Ok(index)
}

/// The index of the first word that is no wrapper's, or else that of a wrapper's unknown option.
fn after_wrappers(words: &[String]) -> Result<usize, usize> {
    let is_assignment = |word: &&String| word.split_once('=').is_some_and(|(name, _)| !name.contains('/'));
    let mut index = 0;
    loop {
        index = match words.get(index).and_then(|word| role_of(word)) {
            Some(Role::Wrapper { options, operands }) => after_options(words, index, options)? + operands,
            Some(Role::Allocator { options }) => after_options(words, index, options)?,
            _ => return Ok(index),
        };
        index += words.iter().skip(index).take_while(is_assignment).count();
    }
}

/// A command that starts with a launcher, or with wrappers and then a launcher.
pub struct LaunchLine {
    words: Vec<String>,
    /// The index of the launcher's own word.
    pub start: usize,
    options: &'static Options,
    hosts: Option<&'static str>,
    /// The index of a wrapper's unknown option, after which the launcher is only a guess.
    doubt: Option<usize>,
}

impl LaunchLine {
    pub fn of(command: &[OsString]) -> Option<Self> {
        let words: Vec<_> = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let (mut places, doubt) = match after_wrappers(&words) {
            Ok(start) => (start..start + 1, None),
            Err(unknown) => (unknown + 1..words.len(), Some(unknown)),
        };
        let (start, options, hosts) = places.find_map(|start| match role_of(words.get(start)?)? {
            &Role::Launcher { options, hosts } => Some((start, options, hosts)),
            _ => None,
        })?;
        Some(Self { words, start, options, hosts, doubt })
    }

    pub fn is_srun(&self) -> bool {
        self.hosts.is_none()
    }

    pub fn reach(&self) -> Reach {
        let has_nodes = NODE_COUNTS.iter().any(|name| std::env::var(name).is_ok_and(|count| count != "1"));
        // MPICH's launcher goes through srun even on one node.
        let is_hydra = |path: PathBuf| path.to_string_lossy().contains("hydra");
        let uses_srun = std::env::var_os("SLURM_JOB_ID").is_some()
            && find_command(&self.words[self.start])
                .and_then(|path| path.canonicalize().ok())
                .is_some_and(is_hydra);
        self.reach_if(has_nodes || uses_srun)
    }

    fn reach_if(&self, is_allocated: bool) -> Reach {
        let allocates = |word: &String| matches!(role_of(word), Some(Role::Allocator { .. }));
        let is_allocated = is_allocated || self.words[..self.start].iter().any(allocates);
        let reach = self.program();
        let end = if let Reach::Remote { program } = reach { program } else { self.words.len() };
        let names_other_hosts = |options: &str| {
            (self.start..end).any(|index| {
                let (word, next) = (&self.words[index], self.words.get(index + 1).map_or("", |next| next));
                let (name, value) = word.split_once('=').unwrap_or((word, next));
                name.starts_with('-') && lists(options, name.trim_start_matches('-')) && !is_this_host(value)
            })
        };
        match reach {
            _ if !is_allocated && !self.hosts.is_none_or(names_other_hosts) => Reach::Local,
            Reach::Remote { .. } => self.doubt.map_or(reach, |word| Reach::InDoubt { word }),
            _ => reach,
        }
    }

    fn program(&self) -> Reach {
        // A colon starts another program, and a file may list more.
        let starts_more =
            |word: &String| word == ":" || ["--multi-prog", "--bcast"].iter().any(|it| word.starts_with(it));
        if let Some(word) = self.words.iter().position(starts_more) {
            return Reach::InDoubt { word };
        }
        match after_options(&self.words, self.start, self.options) {
            Ok(program) if program < self.words.len() => Reach::Remote { program },
            Ok(_) => Reach::Local,
            Err(word) => Reach::InDoubt { word },
        }
    }

    /// The best guess at each program of a line that is in doubt: the first command in each part that is no option's value.
    pub fn likely_programs(&self) -> Vec<usize> {
        let colons = (0..self.words.len()).filter(|&index| self.words[index] == ":");
        let program_after = |start: usize| {
            let next = |&index: &usize| {
                let is_option = self.words.get(index)?.starts_with('-');
                Some(
                    index
                        + is_option
                            .then(|| length_of_option(&self.words[index..], self.options))
                            .flatten()
                            .unwrap_or(1),
                )
            };
            let mut places = std::iter::successors(Some(start + 1), next);
            places.find(|&index| self.words.get(index).is_some_and(|word| find_command(word).is_some()))
        };
        std::iter::once(self.start).chain(colons).filter_map(program_after).collect()
    }
}

/// Launchers also look for a bare name in the current folder, which a shell does not.
fn find_command(program: &str) -> Option<PathBuf> {
    supervisor::find_command(program).or_else(|| file_here(program))
}

/// Where a launcher would find it, if a shell would not.
pub fn in_current_folder(program: &str) -> Option<PathBuf> {
    file_here(program).filter(|_| supervisor::find_command(program).is_none())
}

fn file_here(program: &str) -> Option<PathBuf> {
    Some(Path::new(".").join(program)).filter(|path| path.is_file())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(command: &str) -> Option<LaunchLine> {
        LaunchLine::of(&command.split(' ').map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn the_program_is_found_only_where_there_is_no_doubt() {
        for (command, expected) in [
            ("srun -N2 -n 4 --mpi=pmi2 -l ./app -n 3", Reach::Remote { program: 6 }),
            ("srun -K1 -- -app", Reach::Remote { program: 3 }),
            ("/opt/bin/mpirun.openmpi --mca btl tcp --host a,b -np 2 app", Reach::Remote { program: 8 }),
            ("mpiexec -f hosts -genv A=1 app x", Reach::Remote { program: 5 }),
            ("mpiexec -f hosts -genv A B=1 app x", Reach::Remote { program: 6 }),
            ("timeout 10 env A=1 srun app", Reach::Remote { program: 5 }),
            ("salloc -N2 mpirun app", Reach::Remote { program: 3 }),
            ("salloc -p batch srun -N2 ./app", Reach::Remote { program: 5 }),
            (
                "nice -5 timeout -s KILL 1.5m env -u srun time -o srun.log srun app",
                Reach::Remote { program: 13 },
            ),
            ("salloc --new-option x srun -N2 ./app", Reach::InDoubt { word: 1 }),
            ("env --new-option mpirun -n 2 ./app -f input", Reach::Local),
            ("srun --new-option 3 ./app", Reach::InDoubt { word: 1 }),
            ("mpirun -H a,b -n 1 ./one : -n 1 ./two", Reach::InDoubt { word: 6 }),
            ("mpirun -n 2 ./app -f input", Reach::Local),
            ("mpirun --host localhost:2 --new-option ./app", Reach::Local),
        ] {
            assert_eq!(line(command).unwrap().reach_if(false), expected, "{command}");
        }
        for command in [
            "python3 srun",
            "timeout 5 echo srun.log x",
            "time -o srun.log app x",
            "env A=1 python3 job.py mpirun x",
            "time.sh srun x",
            "timeout -s",
        ] {
            assert!(line(command).is_none(), "{command}");
        }
    }

    #[test]
    fn the_value_of_a_known_option_is_never_taken_for_the_program() {
        assert_eq!(line("srun --new 3 -J sh env : -J env sh").unwrap().likely_programs(), [5, 9]);
    }
}
