//! Reads a launcher's command line, to see whether its ranks will start out of ptrace's reach, and where the program is.

use std::ffi::OsString;
use std::ops::Range;
use std::path::PathBuf;

use ldtrace_model::words::file_name;
use ldtrace_probes::launchers::{HOST_FILES, NODE_COUNTS, Obstacle, Options, Role, Starter, lists};

use super::lookup::file_here;
use super::preload;
use crate::supervisor;

#[derive(Debug, PartialEq, Eq)]
pub enum Reach {
    /// Every rank is a descendant.
    Local,
    /// The program is the word with this index.
    Remote { program: usize },
    /// Ranks start elsewhere, but an ldtrace in front of the program might change the job.
    InDoubt(Doubt),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Doubt {
    /// The word with this index cannot be read for certain.
    Word(usize),
    Obstacle(Sighting),
    /// The library in this variable would be loaded into bash and ldtrace too.
    Preload(&'static str),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Sighting {
    pub obstacle: &'static Obstacle,
    /// Of the option, variable or program.
    pub name: String,
    /// The words of an option.
    pub words: Option<Range<usize>>,
}

fn is_this_host(list: &str) -> bool {
    let own = nix::unistd::gethostname().unwrap_or_default();
    list.split(',')
        .filter_map(|host| host.split(':').next())
        .all(|host| ["localhost", "127.0.0.1"].contains(&host) || own == host)
}

fn is_among(options: &str, word: &str) -> bool {
    word.starts_with('-') && lists(options, word.trim_start_matches('-'))
}

fn role_of(word: &str) -> Option<&'static Role> {
    Some(&Starter::named(file_name(word))?.role)
}

/// How many words the first of these takes, if it is a known option.
fn length_of_option(words: &[String], options: &Options) -> Option<usize> {
    let word = words.first()?;
    let name = word.trim_start_matches('-');
    if options.is_getopt && !word.starts_with("--") {
        // As in `nice -10`.
        let is_one_flag = lists(options.flags, name) || name.parse::<u8>().is_ok();
        return if is_one_flag { Some(1) } else { length_of_letters(name, options) };
    }
    if let Some((name, _)) = name.split_once('=').filter(|_| word.starts_with("--")) {
        (lists(options.with_one_value, name) || lists(options.flags, name)).then_some(1)
    } else if lists(options.with_two_values, name) {
        // A name and its value may be one word.
        let is_joined = name.ends_with("env") && words.get(1)?.contains('=');
        Some(if is_joined { 2 } else { 3 })
    } else if lists(options.with_one_value, name) || is_given_ranks(words, options) {
        Some(2)
    } else {
        (word == "--" || lists(options.flags, name)).then_some(1)
    }
}

/// As in `-s all` or `-s 0,2-5`, unless a program has that name.
fn is_given_ranks(words: &[String], options: &Options) -> bool {
    let [option, value, ..] = words else { return false };
    let is_list = lists("all none", value) || value.split([',', '-']).all(|rank| rank.parse::<u32>().is_ok());
    is_among(options.with_ranks, option) && is_list && find_command(value).is_none()
}

/// For `-lu`, `-N2` or `-lN 2`: flags, and then at most one letter with a value.
fn length_of_letters(letters: &str, options: &Options) -> Option<usize> {
    let rest = letters.trim_start_matches(|letter: char| lists(options.flags, &letter.to_string()));
    if rest.is_empty() {
        return (!letters.is_empty()).then_some(1);
    }
    let (letter, value) = rest.split_at_checked(1)?;
    lists(options.with_one_value, letter).then_some(if value.is_empty() { 2 } else { 1 })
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
    pub words: Vec<String>,
    /// The index of the launcher's own word.
    pub start: usize,
    options: &'static Options,
    hosts: Option<&'static str>,
    obstacles: &'static [Obstacle],
    /// The index of a wrapper's unknown option, after which the launcher is only a guess.
    doubt: Option<usize>,
}

impl LaunchLine {
    pub fn of(command: &[OsString]) -> Option<Self> {
        Self::of_words(command.iter().map(|word| word.to_string_lossy().into_owned()).collect())
    }

    pub fn of_words(words: Vec<String>) -> Option<Self> {
        let (mut places, doubt) = match after_wrappers(&words) {
            Ok(start) => (start..start + 1, None),
            Err(unknown) => (unknown + 1..words.len(), Some(unknown)),
        };
        let (start, options, hosts, obstacles) =
            places.find_map(|start| match role_of(words.get(start)?)? {
                &Role::Launcher { options, hosts, obstacles } => Some((start, options, hosts, obstacles)),
                _ => None,
            })?;
        Some(Self { words, start, options, hosts, obstacles, doubt })
    }

    pub fn is_srun(&self) -> bool {
        self.hosts.is_none()
    }

    /// As the launcher gets it: from an `env` on the line, or else from ldtrace's own environment.
    pub fn variable(&self, name: &str) -> Option<String> {
        let assigned =
            self.words[..self.start].iter().rev().find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
        assigned.map(str::to_owned).or_else(|| Some(std::env::var_os(name)?.to_string_lossy().into_owned()))
    }

    fn has_allocator(&self) -> bool {
        self.words[..self.start].iter().any(|word| matches!(role_of(word), Some(Role::Allocator { .. })))
    }

    /// Whether Slurm names the job after the program. In an allocation, a name would replace the ranks' `SLURM_JOB_NAME`.
    pub fn names_the_job(&self) -> bool {
        self.is_srun() && !self.has_allocator() && self.variable("SLURM_JOB_NAME").is_none()
    }

    /// Whether it asks for nodes, and so may wait for days before a rank starts.
    pub fn joins_a_queue(&self) -> bool {
        self.has_allocator() || (self.is_srun() && self.variable("SLURM_JOB_ID").is_none())
    }

    pub fn reach(&self) -> Reach {
        let has_nodes = NODE_COUNTS.iter().any(|name| self.variable(name).is_some_and(|count| count != "1"));
        // MPICH's launcher goes through srun even on one node.
        let is_hydra = |path: PathBuf| path.to_string_lossy().contains("hydra");
        let uses_srun = self.variable("SLURM_JOB_ID").is_some()
            && find_command(&self.words[self.start])
                .and_then(|path| path.canonicalize().ok())
                .is_some_and(is_hydra);
        let has_host_file = HOST_FILES.iter().any(|name| self.variable(name).is_some());
        self.reach_if(has_nodes || uses_srun || has_host_file)
    }

    fn reach_if(&self, is_given_hosts: bool) -> Reach {
        let program = self.program();
        let end = program.unwrap_or(self.words.len());
        let names_other_hosts = |options: &str| {
            self.options_before(end).any(|(name, value)| is_among(options, name) && !is_this_host(value))
        };
        let stays_here =
            !is_given_hosts && !self.has_allocator() && !self.hosts.is_none_or(names_other_hosts);
        let obstacle = self.obstacles().next();
        let has_no_program = program.is_ok_and(|program| program >= self.words.len());
        if stays_here || (has_no_program && obstacle.is_none()) {
            return Reach::Local;
        }
        let doubt = (obstacle.map(Doubt::Obstacle))
            .or_else(|| self.preloading_variable().map(Doubt::Preload))
            .or(self.doubt.map(Doubt::Word));
        match (doubt, program) {
            (Some(doubt), _) => Reach::InDoubt(doubt),
            (None, Err(word)) => Reach::InDoubt(Doubt::Word(word)),
            (None, Ok(program)) => Reach::Remote { program },
        }
    }

    /// Its index, or else that of the word that cannot be read.
    fn program(&self) -> Result<usize, usize> {
        // A colon starts another program.
        let colon = self.words.iter().position(|word| word == ":");
        colon.map_or_else(|| after_options(&self.words, self.start, self.options), Err)
    }

    /// Each of the launcher's words as an option's name, with what would be its value.
    fn options_before(&self, end: usize) -> impl Iterator<Item = (&str, &str)> {
        (self.start..end.min(self.words.len())).map(|index| {
            let (word, next) = (&self.words[index], self.words.get(index + 1).map_or("", |next| next));
            word.split_once('=').unwrap_or((word, next))
        })
    }

    /// Where the launcher's own words end, or are likely to.
    fn end_of_launch(&self) -> usize {
        let program = self.program().ok().or_else(|| self.likely_programs().first().copied());
        program.map_or(self.words.len(), |program| program.min(self.words.len()))
    }

    pub fn obstacles(&self) -> impl Iterator<Item = Sighting> {
        let end = self.end_of_launch();
        self.obstacles.iter().flat_map(move |obstacle| {
            let options = (self.start..).zip(self.options_before(end));
            let options = options.filter(|&(index, (name, _))| {
                is_among(obstacle.options, name) && !is_given_ranks(&self.words[index..], self.options)
            });
            let options = options.map(|(index, (name, _))| {
                let length = length_of_option(&self.words[index..], self.options).unwrap_or(1);
                (name, Some(index..self.words.len().min(index + length)))
            });
            let variables =
                obstacle.variables.split_whitespace().filter(|name| self.variable(name).is_some());
            let program = self.words.get(end).map(|word| file_name(word));
            let others = variables.chain(program.filter(|name| lists(obstacle.programs, name)));
            let sightings = options.chain(others.map(|name| (name, None)));
            sightings.map(move |(name, words)| Sighting { obstacle, name: name.to_owned(), words })
        })
    }

    pub fn preloading_variable(&self) -> Option<&'static str> {
        preload::variable_in_use(self, &self.words[..self.end_of_launch()])
    }

    /// The program of each part of the line. After an unknown option, it is the first word that names a command.
    pub fn likely_programs(&self) -> Vec<usize> {
        let program_after = |start: usize| {
            let (mut index, mut is_sure) = (start + 1, true);
            loop {
                let word = self.words.get(index)?;
                if word.starts_with('-') {
                    let length = length_of_option(&self.words[index..], self.options);
                    is_sure &= length.is_some();
                    index += length.unwrap_or(1);
                } else if word == ":" {
                    return None;
                } else if is_sure || find_command(word).is_some() {
                    return Some(index);
                } else {
                    index += 1;
                }
            }
        };
        let colons = (self.start..self.words.len()).filter(|&index| self.words[index] == ":");
        std::iter::once(self.start).chain(colons).filter_map(program_after).collect()
    }
}

/// Launchers also look for a bare name in the current folder, which a shell does not.
fn find_command(program: &str) -> Option<PathBuf> {
    supervisor::find_command(program).or_else(|| file_here(program))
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
            ("mpiexec -f hosts -s all app", Reach::Remote { program: 5 }),
            ("mpiexec -s 0,2-5 -f hosts app", Reach::Remote { program: 5 }),
            ("timeout 10 env A=1 srun app", Reach::Remote { program: 5 }),
            ("salloc -N2 mpirun app", Reach::Remote { program: 3 }),
            ("salloc -p batch srun -N2 ./app", Reach::Remote { program: 5 }),
            (
                "nice -5 timeout -s KILL 1.5m env -u srun time -o srun.log srun app",
                Reach::Remote { program: 13 },
            ),
            ("salloc --new-option x srun -N2 ./app", Reach::InDoubt(Doubt::Word(1))),
            ("env --new-option mpirun -n 2 ./app -f input", Reach::Local),
            ("srun --new-option 3 ./app", Reach::InDoubt(Doubt::Word(1))),
            ("mpirun -H a,b -n 1 ./one : -n 1 ./two", Reach::InDoubt(Doubt::Word(6))),
            ("mpirun -n 2 ./app -f input", Reach::Local),
            ("setsid -w srun -lu -lN 2 -un4 --exclusive=user app --bcast", Reach::Remote { program: 8 }),
            ("srun -lY app", Reach::InDoubt(Doubt::Word(1))),
            ("srun --new-option=3 ./app", Reach::InDoubt(Doubt::Word(1))),
            ("srun java Hello", Reach::Remote { program: 1 }),
            ("srun env LD_PRELOAD=a.so app", Reach::Remote { program: 1 }),
            ("mpirun -x LD_PRELOAD=a.so app", Reach::Local),
            ("mpirun -H a -x LD_PRELOAD=a.so app", Reach::InDoubt(Doubt::Preload("LD_PRELOAD"))),
            ("env LD_AUDIT=a.so srun app", Reach::InDoubt(Doubt::Preload("LD_AUDIT"))),
            ("env SLURM_EXPORT_ENV=ALL,LD_AUDIT=a.so srun app", Reach::InDoubt(Doubt::Preload("LD_AUDIT"))),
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
    fn nothing_takes_the_place_of_a_program_that_the_launcher_acts_on() {
        for (command, expected) in [
            ("mpirun -H a --path=/opt tool", "--path"),
            ("mpirun -H a -s ./app", "-s"),
            ("mpirun -s -H a ./app", "-s"),
            ("mpirun --app programs", "--app"),
            ("mpirun -H a /opt/java Hello", "java"),
            ("srun --bcast=/tmp/app ./app", "--bcast"),
            ("env SLURM_BCAST=/tmp/app srun ./app", "SLURM_BCAST"),
            ("srun --multi-prog programs", "--multi-prog"),
            ("srun --container-image=debian app", "--container-image"),
        ] {
            let reach = line(command).unwrap().reach_if(false);
            assert!(
                matches!(&reach, Reach::InDoubt(Doubt::Obstacle(sighting)) if sighting.name == expected),
                "{reach:?}"
            );
        }
    }

    #[test]
    fn only_a_new_allocation_is_queued() {
        let commands = ["salloc mpirun app", "env SLURM_JOB_ID=1 srun app", "mpirun app"];
        assert_eq!(commands.map(|command| line(command).unwrap().joins_a_queue()), [true, false, false]);
    }

    #[test]
    fn the_value_of_a_known_option_is_never_taken_for_the_program() {
        assert_eq!(line("srun --new 3 -J sh env : -J env sh").unwrap().likely_programs(), [5, 9]);
    }
}
