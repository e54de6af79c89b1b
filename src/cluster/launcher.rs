//! Reads a launcher's command line, to see whether its ranks will start out of ptrace's reach, and where the program is.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::supervisor;

/// Options are written without their dashes, and separated by spaces.
struct Launcher {
    names: &'static [&'static str],
    flags: &'static str,
    with_one_value: &'static str,
    with_two_values: &'static str,
    /// Those that list other hosts. `None` if ranks always start from a daemon.
    hosts: Option<&'static str>,
}

const LAUNCHERS: [Launcher; 2] = [
    Launcher {
        names: &["srun"],
        flags: "l label O overcommit overlap exact exclusive s oversubscribe u unbuffered v verbose Q quiet K K0 K1 \
            kill-on-bad-exit k no-kill pty E preserve-env contiguous X disable-status propagate spread-job use-min-nodes \
            quit-on-interrupt nice",
        with_one_value: "n ntasks N nodes c cpus-per-task p partition t time A account J job-name w nodelist x exclude m \
            distribution o output e error i input D chdir q qos C constraint G gpus r relative mpi mem mem-per-cpu gres jobid \
            export cpu-bind ntasks-per-node gpus-per-node gpus-per-task hint reservation comment mem-bind gpu-bind mem-per-gpu \
            cpus-per-gpu ntasks-per-socket ntasks-per-core ntasks-per-gpu threads-per-core cores-per-socket sockets-per-node \
            F nodefile d dependency L licenses M clusters W wait signal network cpu-freq gres-flags open-mode task-prolog \
            task-epilog mail-type mail-user time-min tmp",
        with_two_values: "",
        hosts: None,
    },
    // Open MPI and MPICH agree on every option that is listed here.
    Launcher {
        names: &["mpirun", "mpiexec", "orterun", "prterun"],
        flags: "oversubscribe allow-run-as-root tag-output timestamp-output report-bindings display-map use-hwthread-cpus l \
            prepend-rank genvall envall v verbose q quiet",
        with_one_value: "n np c N ppn npernode H host hosts hostfile machinefile f x map-by bind-to rank-by wdir prefix launcher \
            launcher-exec iface genvlist envlist default-hostfile rankfile rf wd",
        with_two_values: "mca gmca prtemca pmixmca genv env",
        hosts: Some("H host hosts hostfile machinefile f default-hostfile rankfile rf app configfile"),
    },
];

/// They run the rest of their command line as it is.
const WRAPPERS: [&str; 7] = ["env", "timeout", "time", "nice", "nohup", "stdbuf", "salloc"];

/// A launcher takes its hosts from the allocation that it runs in.
const NODE_COUNTS: [&str; 2] = ["SLURM_JOB_NUM_NODES", "PBS_NUM_NODES"];

#[derive(Debug, PartialEq, Eq)]
pub enum Reach {
    /// Every rank is a descendant.
    Local,
    /// The program is the word with this index.
    Remote { program: usize },
    /// Ranks start elsewhere, but the word with this index cannot be read for certain.
    InDoubt { word: usize },
}

fn lists(options: &str, name: &str) -> bool {
    options.split_whitespace().any(|option| option == name)
}

fn is_this_host(list: &str) -> bool {
    let own = nix::unistd::gethostname().unwrap_or_default();
    list.split(',')
        .filter_map(|host| host.split(':').next())
        .all(|host| ["localhost", "127.0.0.1"].contains(&host) || own == host)
}

/// Debian has `mpirun.mpich`, and Intel `mpiexec.hydra`.
fn stem(program: &str) -> &str {
    Path::new(program).file_stem().and_then(|stem| stem.to_str()).unwrap_or_default()
}

/// The first word that is not surely a wrapper's. An option that may take the next word as its value is not passed.
fn after_wrappers(words: &[String]) -> Option<usize> {
    let is_wrapper = |word: &str| WRAPPERS.contains(&ldtrace_model::words::file_name(word));
    let is_number = |word: &str| word.trim_end_matches(['s', 'm', 'h', 'd']).parse::<u32>().is_ok();
    let is_setting = |index: usize, word: &str| {
        let has_number = word.ends_with(|last: char| last.is_ascii_digit())
            || words.get(index + 1).is_some_and(|next| is_number(next));
        let is_assignment = word.split_once('=').is_some_and(|(name, _)| !name.contains('/'));
        index > 0 && (is_number(word) || is_assignment || (word.starts_with('-') && has_number))
    };
    words.iter().enumerate().position(|(index, word)| !is_wrapper(word) && !is_setting(index, word))
}

/// A command that starts with a launcher, or with wrappers and then a launcher.
pub struct LaunchLine {
    words: Vec<String>,
    launcher: &'static Launcher,
    /// The index of the launcher's own word.
    pub start: usize,
}

impl LaunchLine {
    pub fn of(command: &[OsString]) -> Option<Self> {
        let words: Vec<_> = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let start = after_wrappers(&words)?;
        let launcher = LAUNCHERS.iter().find(|launcher| launcher.names.contains(&stem(&words[start])))?;
        Some(Self { words, launcher, start })
    }

    pub fn is_srun(&self) -> bool {
        self.launcher.hosts.is_none()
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
        let is_allocated = is_allocated || self.words[..self.start].iter().any(|word| stem(word) == "salloc");
        let reach = self.program();
        let end = if let Reach::Remote { program } = reach { program } else { self.words.len() };
        let names_other_hosts = |options: &str| {
            (self.start..end).any(|index| {
                let (word, next) = (&self.words[index], self.words.get(index + 1).map_or("", |next| next));
                let (name, value) = word.split_once('=').unwrap_or((word, next));
                name.starts_with('-') && lists(options, name.trim_start_matches('-')) && !is_this_host(value)
            })
        };
        if is_allocated || self.launcher.hosts.is_none_or(names_other_hosts) { reach } else { Reach::Local }
    }

    fn program(&self) -> Reach {
        // A colon starts another program, and a file may list more.
        let starts_more =
            |word: &String| word == ":" || ["--multi-prog", "--bcast"].iter().any(|it| word.starts_with(it));
        if let Some(word) = self.words.iter().position(starts_more) {
            return Reach::InDoubt { word };
        }
        let mut index = self.start + 1;
        while let Some(word) = self.words.get(index).filter(|word| word.starts_with('-')) {
            let Some(length) = self.length_of_option(index) else { return Reach::InDoubt { word: index } };
            index += length;
            if word == "--" {
                break;
            }
        }
        if index < self.words.len() { Reach::Remote { program: index } } else { Reach::Local }
    }

    /// How many words it takes, if it is known.
    fn length_of_option(&self, index: usize) -> Option<usize> {
        let (word, Launcher { flags, with_one_value, with_two_values, .. }) =
            (&self.words[index], self.launcher);
        let name = word.trim_start_matches('-');
        let has_attached_value = match word.starts_with("--") {
            true => name.contains('='),
            false => self.is_srun() && name.get(..1).is_some_and(|letter| lists(with_one_value, letter)),
        };
        if lists(with_two_values, name) {
            // A name and its value may be one word.
            let is_joined = name.ends_with("env") && self.words.get(index + 1)?.contains('=');
            Some(if is_joined { 2 } else { 3 })
        } else if lists(with_one_value, name) {
            Some(2)
        } else {
            (word == "--" || lists(flags, name) || has_attached_value).then_some(1)
        }
    }

    /// The best guess at each program of a line that is in doubt: the first command in each part that is no option's value.
    pub fn likely_programs(&self) -> Vec<usize> {
        let colons = (0..self.words.len()).filter(|&index| self.words[index] == ":");
        let program_after = |start: usize| {
            let next = |&index: &usize| {
                let is_option = self.words.get(index)?.starts_with('-');
                Some(index + is_option.then(|| self.length_of_option(index)).flatten().unwrap_or(1))
            };
            let mut places = std::iter::successors(Some(start + 1), next);
            places.find(|&index| self.words.get(index).is_some_and(|word| find_command(word).is_some()))
        };
        std::iter::once(self.start).chain(colons).filter_map(program_after).collect()
    }
}

fn find_command(program: &str) -> Option<PathBuf> {
    supervisor::find_command(program).or_else(|| in_current_folder(program))
}

/// Launchers also look for a bare name there, which a shell does not.
pub fn in_current_folder(program: &str) -> Option<PathBuf> {
    Some(Path::new(".").join(program))
        .filter(|path| path.is_file() && supervisor::find_command(program).is_none())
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
        ] {
            assert!(line(command).is_none(), "{command}");
        }
    }

    #[test]
    fn the_value_of_a_known_option_is_never_taken_for_the_program() {
        assert_eq!(line("srun --new 3 -J sh env : -J env sh").unwrap().likely_programs(), [5, 9]);
    }
}
