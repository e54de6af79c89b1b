//! Whether part of a job ran where ldtrace could not see it. No such job may be called healthy.

use std::collections::BTreeMap;

use ldtrace_model::report::{RankList, Role, left_no_trace, missing_ranks};
use ldtrace_model::trace::Head;
use ldtrace_probes::launchers;

use crate::replay::{Job, Process, Standing};

const QUESTIONS: [&str; 7] = ["--version", "-version", "-V", "--help", "-h", "--usage", "-info"];

/// How many ranks the launcher told its ranks that there are.
pub fn rank_count(head: &Head, job: &Job, standings: &[Standing]) -> Option<u32> {
    let members = job.processes.iter().zip(standings).filter(|(_, standing)| standing.family.is_some());
    // A core is of one process, and so may be a job that only inherited a rank's variables.
    let is_launched = head.attached.is_some()
        || head.placement.is_some()
        || standings.iter().any(|it| it.role == Role::Launcher);
    members
        .filter_map(|(process, _)| size_told_to(process))
        .max()
        .filter(|_| is_launched && head.core.is_none() && job.forgotten == 0)
}

fn size_told_to(process: &Process) -> Option<u32> {
    launchers::SIZE_VARIABLES.iter().find_map(|name| process.program.variable(name)?.to_str().parse().ok())
}

fn is_launcher(process: &Process) -> bool {
    process.has_own_program && launchers::starts_ranks(&process.name())
}

/// What the job's list of ranks cannot show.
pub fn by_launch(head: &Head, job: &Job, standings: &[Standing]) -> Option<String> {
    if head.core.is_some() || job.forgotten > 0 {
        return None;
    }
    by_idle_launcher(head, job, standings).or_else(|| of_one_of_several_launches(job, standings))
}

/// Every launch counts its ranks from 0, so one's would stand in for another's.
fn of_one_of_several_launches(job: &Job, standings: &[Standing]) -> Option<String> {
    let launch_of = |index: usize| {
        let launcher = job.ancestors(index).find(|&ancestor| is_launcher(&job.processes[ancestor]))?;
        Some((launcher, size_told_to(&job.processes[index])?))
    };
    let mut launches: BTreeMap<_, Vec<u32>> = BTreeMap::new();
    for (index, standing) in standings.iter().enumerate() {
        if let Some(launch) = standing.family.and_then(|_| launch_of(index)) {
            launches.entry(launch).or_default().extend(standing.rank());
        }
    }
    launches.iter().filter(|_| launches.len() > 1).find_map(|(&(launcher, size), present)| {
        let (launcher, missing) = (&job.processes[launcher], missing_ranks(size, present.iter().copied()));
        let ranks = format!("{} of {} (pid {})", RankList(&missing), launcher.name(), launcher.pid);
        (!missing.is_empty()).then(|| left_no_trace(ranks))
    })
}

fn by_idle_launcher(head: &Head, job: &Job, standings: &[Standing]) -> Option<String> {
    let is_launching = |process: &Process| {
        let is_question =
            process.program.arguments.get(1).is_none_or(|word| QUESTIONS.contains(&&*word.to_str()));
        is_launcher(process) && !is_question
    };
    let mut idle =
        job.processes.iter().zip(standings).filter(|(_, standing)| standing.role != Role::Launcher);
    let (launcher, _) = idle.find(|(process, _)| is_launching(process))?;
    let remedy = match head.attached {
        Some(_) => "under Slurm, run: srun --jobid=JOB --overlap ldtrace attach",
        None => "put `ldtrace run --` right in front of srun or mpirun, or of the program that they start",
    };
    Some(format!(
        "{} started no rank within ptrace's reach, so nothing is known of its ranks; {remedy}",
        launcher.name()
    ))
}
