//! Whether part of a job ran where ldtrace could not see it. No such job may be called healthy.

use ldtrace_model::report::Role;
use ldtrace_model::trace::Head;
use ldtrace_probes::launchers;

use crate::replay::{Job, Process, Standing};

const QUESTIONS: [&str; 7] = ["--version", "-version", "-V", "--help", "-h", "--usage", "-info"];

/// How many ranks the launcher told its ranks that there are.
pub fn rank_count(head: &Head, job: &Job, standings: &[Standing]) -> Option<u32> {
    let members = job.processes.iter().zip(standings).filter(|(_, standing)| standing.family.is_some());
    let size = |process: &Process| {
        launchers::SIZE_VARIABLES
            .iter()
            .find_map(|name| process.program.variable(name)?.to_str().parse().ok())
    };
    // A core is of one process, and so may be a job that only inherited a rank's variables.
    let is_launched = head.attached.is_some()
        || head.placement.is_some()
        || standings.iter().any(|it| it.role == Role::Launcher);
    members
        .filter_map(|(process, _)| size(process))
        .max()
        .filter(|_| is_launched && head.core.is_none() && job.forgotten == 0)
}

pub fn by_idle_launcher(head: &Head, job: &Job, standings: &[Standing]) -> Option<String> {
    let is_launching = |process: &Process| {
        let is_question =
            process.program.arguments.get(1).is_none_or(|word| QUESTIONS.contains(&&*word.to_str()));
        process.has_own_program && launchers::starts_ranks(&process.name()) && !is_question
    };
    let mut idle =
        job.processes.iter().zip(standings).filter(|(_, standing)| standing.role != Role::Launcher);
    let (launcher, _) = idle
        .find(|(process, _)| is_launching(process))
        .filter(|_| head.core.is_none() && job.forgotten == 0)?;
    let remedy = match head.attached {
        Some(_) => "under Slurm, run: srun --jobid=JOB --overlap ldtrace attach",
        None => "put `ldtrace run --` right in front of srun or mpirun, or of the program that they start",
    };
    Some(format!(
        "{} started no rank within ptrace's reach, so nothing is known of its ranks; {remedy}",
        launcher.name()
    ))
}
