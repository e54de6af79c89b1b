//! Whether part of a job ran where ldtrace could not see it. No such job may be called healthy.

use std::collections::BTreeMap;

use ldtrace_model::report::{RankList, Role, left_no_trace, missing_ranks};
use ldtrace_model::trace::Head;
use ldtrace_model::words::file_name;
use ldtrace_probes::launchers::{self, SCHEDULER_HOSTS};
use ldtrace_ui::shell_word;

use crate::collect::privacy::start_of_partial;
use crate::replay::{Job, Process, Standing};

const SPAWNED: &str = "the ranks that MPI_Comm_spawn started";

/// How many ranks the launcher told its ranks that there are.
pub fn rank_count(head: &Head, job: &Job, standings: &[Standing]) -> Option<u32> {
    let members = job.processes.iter().zip(standings).filter(|(_, standing)| standing.family.is_some());
    // A core is of one process, and so may be a job that only inherited a rank's variables.
    let is_launched = head.attached.is_some()
        || head.placement.is_some()
        || standings.iter().any(|it| it.role == Role::Launcher);
    let is_whole = head.core.is_none() && !job.processes.iter().any(|process| process.has_forgotten_ranks);
    members.filter_map(|(process, _)| size_told_to(process)).max().filter(|_| is_launched && is_whole)
}

fn size_told_to(process: &Process) -> Option<u32> {
    launchers::SIZE_VARIABLES.iter().find_map(|name| process.program.variable(name)?.to_str().parse().ok())
}

/// What was seen below one launcher. Every launch counts its ranks from 0, so each is judged alone.
#[derive(Default)]
struct Launch {
    is_idle: bool,
    ranks: Vec<u32>,
    size: Option<u32>,
    has_other_hosts: bool,
    has_spawned: bool,
}

/// Which ranks ran out of reach of this ldtrace, and how to trace them.
pub fn by_launch(head: &Head, job: &Job, standings: &[Standing]) -> Option<String> {
    if head.core.is_some() {
        return None;
    }
    let unseen = launches(job, standings).into_iter().find_map(|(index, launch)| {
        let launcher = &job.processes[index];
        Some(launch.unseen(launcher)? + &remedy(head, launcher))
    });
    // The launcher starts them, and is outside a rank's ldtrace.
    let has_spawned = head.placement.is_some() && job.processes.iter().any(|process| process.has_spawned);
    unseen.or(has_spawned.then(|| format!("{SPAWNED}, as no ldtrace stands in front of them")))
}

/// By the index of the launcher, or of a process that spawned ranks without one.
fn launches(job: &Job, standings: &[Standing]) -> BTreeMap<usize, Launch> {
    let mut launches: BTreeMap<_, Launch> = BTreeMap::new();
    for (index, (process, standing)) in job.processes.iter().zip(standings).enumerate() {
        let launcher = job.ancestors(index).find(|ancestor| launches.contains_key(ancestor));
        if let Some(launch) = launcher.and_then(|launcher| launches.get_mut(&launcher)) {
            launch.has_other_hosts |= process.was_given_a_daemon;
            launch.has_spawned |= process.has_spawned;
            launch.ranks.extend(standing.rank());
            launch.size = launch.size.max(standing.family.and_then(|_| size_told_to(process)));
        }
        let is_agent = launcher.is_some() && process.was_given_a_daemon;
        let is_launcher = process.is_launcher() && !is_agent && !is_only_asked(process);
        let has_spawned = launcher.is_none() && process.has_spawned;
        if is_launcher || has_spawned {
            let mut names = process.program.environment.iter().map(|(name, _)| name.to_str());
            let has_other_hosts = names.any(|name| SCHEDULER_HOSTS.contains(&&*name));
            let is_idle = is_launcher && process.is_idle_launcher(*standing);
            launches.insert(index, Launch { is_idle, has_other_hosts, has_spawned, ..Launch::default() });
        }
    }
    launches
}

fn is_only_asked(launcher: &Process) -> bool {
    let words: Vec<_> = launcher.program.arguments.iter().skip(1).map(|word| word.to_str()).collect();
    launchers::is_only_asked(&launcher.name(), &Vec::from_iter(words.iter().map(AsRef::as_ref)))
}

impl Launch {
    fn unseen(&self, launcher: &Process) -> Option<String> {
        let name = launcher.name();
        let size = self.size.filter(|_| !launcher.has_forgotten_ranks);
        let missing = missing_ranks(size.unwrap_or(0), self.ranks.iter().copied());
        if self.is_idle {
            Some(format!("{name} started no rank within ptrace's reach, so nothing is known of its ranks"))
        } else if !missing.is_empty() {
            Some(left_no_trace(format!("{} of {name} (pid {})", RankList(&missing), launcher.pid)))
        } else if self.has_other_hosts && self.has_spawned {
            Some(format!("{SPAWNED} on other hosts"))
        } else {
            (self.has_other_hosts && size.is_none())
                .then(|| format!("the ranks that {name} started on other hosts"))
        }
    }
}

/// A launcher that is the command itself gets its advice from `run`, which can look at files.
fn remedy(head: &Head, launcher: &Process) -> String {
    let arguments = &launcher.program.arguments;
    let words: Vec<_> = arguments.iter().map(|word| word.to_str()).collect();
    let is_known = launchers::has_readable_line(&launcher.name());
    if let Some(attachment) = &head.attached {
        // Ranks that refused are on this host, and the report says why.
        let remedy = "; under Slurm, run: srun --jobid=JOB --overlap ldtrace attach";
        if attachment.not_seen.is_empty() { remedy.into() } else { String::new() }
    } else if !launcher.is_launcher() || (is_known && head.command.ends_with(arguments)) {
        String::new()
    } else if words.iter().any(|word| file_name(word) == env!("CARGO_PKG_NAME")) {
        "; they have an ldtrace of their own, so give their folder to `ldtrace report`".into()
    } else if !is_known || words.iter().any(|word| start_of_partial(word).is_some()) {
        "; put `ldtrace run --` right in front of srun or mpirun, or of the program that they start".into()
    } else {
        let words: Vec<_> = words.iter().map(|word| shell_word(word)).collect();
        format!("; where the job starts it, run: ldtrace run -- {}", words.join(" "))
    }
}
