//! Reads a launcher's command line, to see whether its ranks will start out of ptrace's reach, and where the program is.

use std::ffi::OsString;
use std::path::Path;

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
        flags: "l label O overcommit overlap exact exclusive s oversubscribe u unbuffered v verbose Q quiet K kill-on-bad-exit \
            k no-kill pty E preserve-env contiguous X disable-status",
        with_one_value: "n ntasks N nodes c cpus-per-task p partition t time A account J job-name w nodelist x exclude m distribution \
            o output e error i input D chdir q qos C constraint G gpus r relative mpi mem mem-per-cpu gres jobid export cpu-bind \
            ntasks-per-node gpus-per-node gpus-per-task hint reservation",
        with_two_values: "",
        hosts: None,
    },
    // Open MPI and MPICH agree on every option that is listed here.
    Launcher {
        names: &["mpirun", "mpiexec", "orterun", "prterun"],
        flags: "oversubscribe allow-run-as-root tag-output timestamp-output report-bindings display-map use-hwthread-cpus l \
            prepend-rank genvall envall v verbose q quiet",
        with_one_value: "n np c N ppn npernode H host hosts hostfile machinefile f x map-by bind-to rank-by wdir prefix launcher \
            launcher-exec iface genvlist envlist",
        with_two_values: "mca gmca prtemca pmixmca genv env",
        hosts: Some("H host hosts hostfile machinefile f"),
    },
];

/// A launcher takes its hosts from the allocation that it runs in.
const NODE_COUNTS: [&str; 2] = ["SLURM_JOB_NUM_NODES", "PBS_NUM_NODES"];

#[derive(Debug, PartialEq, Eq)]
pub enum Reach {
    /// Every rank is a descendant, or this is no launcher.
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

pub fn reach(command: &[OsString]) -> Reach {
    let is_allocated = NODE_COUNTS.iter().any(|name| std::env::var(name).is_ok_and(|count| count != "1"));
    reach_in(
        &command.iter().map(|word| word.to_string_lossy().into_owned()).collect::<Vec<_>>(),
        is_allocated,
    )
}

fn reach_in(words: &[String], is_allocated: bool) -> Reach {
    // Debian has `mpirun.mpich`, and Intel `mpiexec.hydra`.
    let name = words.first().and_then(|program| Path::new(program).file_stem()?.to_str()).unwrap_or_default();
    let Some(launcher) = LAUNCHERS.iter().find(|launcher| launcher.names.contains(&name)) else {
        return Reach::Local;
    };
    let names_other_hosts = |options: &str| {
        words.iter().enumerate().any(|(index, word)| {
            let (name, value) =
                word.split_once('=').unwrap_or((word, words.get(index + 1).map_or("", |next| next)));
            name.starts_with('-') && lists(options, name.trim_start_matches('-')) && !is_this_host(value)
        })
    };
    let reach = program_in(words, launcher);
    let options = &words[..match reach {
        Reach::Remote { program } => program,
        _ => words.len(),
    }];
    let has_hosts = |hosts| {
        names_other_hosts(hosts)
            && options
                .iter()
                .any(|word| lists(hosts, word.trim_start_matches('-').split('=').next().unwrap_or_default()))
    };
    if is_allocated || launcher.hosts.is_none_or(has_hosts) { reach } else { Reach::Local }
}

fn program_in(words: &[String], launcher: &Launcher) -> Reach {
    // A colon starts another program, and a file may list more.
    if let Some(word) = words
        .iter()
        .position(|word| word == ":" || word.starts_with("--multi-prog") || word.starts_with("--bcast"))
    {
        return Reach::InDoubt { word };
    }
    let mut index = 1;
    while let Some(word) = words.get(index).filter(|word| word.starts_with('-')) {
        let name = word.trim_start_matches('-');
        let has_attached_value = || {
            launcher.hosts.is_none()
                && !word.starts_with("--")
                && name.get(..1).is_some_and(|letter| lists(launcher.with_one_value, letter))
        };
        index += match name {
            _ if lists(launcher.with_two_values, name) => 3,
            _ if lists(launcher.with_one_value, name) => 2,
            _ if lists(launcher.flags, name)
                || (word.starts_with("--") && name.contains('='))
                || has_attached_value() =>
            {
                1
            }
            _ => return Reach::InDoubt { word: index },
        };
    }
    if index < words.len() { Reach::Remote { program: index } } else { Reach::Local }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_program_is_found_only_where_there_is_no_doubt() {
        for (command, expected) in [
            ("srun -N2 -n 4 --mpi=pmi2 -l ./app -n 3", Reach::Remote { program: 6 }),
            ("/opt/bin/mpirun.openmpi --mca btl tcp --host a,b -np 2 app", Reach::Remote { program: 8 }),
            ("srun --new-option 3 ./app", Reach::InDoubt { word: 1 }),
            ("mpirun -H a,b -n 1 ./one : -n 1 ./two", Reach::InDoubt { word: 6 }),
            ("mpirun -n 2 ./app -f input", Reach::Local),
            ("mpirun --host localhost:2 --new-option ./app", Reach::Local),
            ("python3 srun", Reach::Local),
        ] {
            assert_eq!(
                reach_in(&command.split(' ').map(String::from).collect::<Vec<_>>(), false),
                expected,
                "{command}"
            );
        }
    }
}
