//! A process that called `MPI_Abort`, that MPI ended, or that was killed.

use ldtrace_model::event::{Call, Ending};
use ldtrace_model::report::{Confidence, Kind};
use ldtrace_model::signal::Signal;

use super::draft::Draft;
use super::scene::Scene;
use crate::replay::Failure;

pub fn find(scene: &Scene) -> Vec<Draft> {
    aborted(scene)
        .or_else(|| ended_by_mpi(scene))
        .or_else(|| killed(scene))
        .or_else(|| killed_from_within(scene))
        .into_iter()
        .collect()
}

fn aborted(scene: &Scene) -> Option<Draft> {
    let abort = scene.process.image.runtimes.abort.as_ref()?;
    let Call::Runtime { arguments: [_, code], .. } = abort.call else { return None };
    let mut summary = format!("{} called MPI_Abort", scene.caller_title(abort));
    summary.extend(scene.head.core.is_none().then(|| format!(" with code {}", code as i32)));
    let exception = scene.process.image.loader_errors.last_words.exception.as_ref();
    summary.extend(exception.map(|exception| format!(", after an uncaught {exception}")));
    let mut draft = Draft::error(Kind::Crash, Confidence::Proven, summary);
    draft.explains_failure = true;
    draft.clue("aborted", scene.call_text(&abort.call), &abort.at);
    Some(draft)
}

/// MPI's default error handler exits from inside the call that went wrong.
fn ended_by_mpi(scene: &Scene) -> Option<Draft> {
    let end = scene.end().filter(|_| scene.process.fatal_fault().is_none())?;
    let (function, caller) = scene.mpi_call(end)?;
    let is_early = !scene.process.acted_as_rank
        && scene.process.has_own_program
        && !scene.process.has_gap_in_this_program();
    let when = if is_early && scene.head.core.is_none() { " before MPI_Init" } else { "" };
    let places = scene.places_besides(end, &function);
    let summary = format!(
        "{} called {function}{when}{places}, and MPI ended the process with an error",
        scene.actor(caller, end)
    );
    let mut draft = Draft::error(Kind::Crash, Confidence::Proven, summary);
    draft.explain_end(scene);
    Some(draft)
}

fn killed(scene: &Scene) -> Option<Draft> {
    let Some(Failure::Killed { signal: Signal::KILL, sender: None, .. }) = scene.job.failure(scene.index)
    else {
        return None;
    };
    let is_oom = scene.process.oom_kills.is_some_and(|count| count > 0);
    // A job that went on may have ended its own child in a way that no probe sees.
    let job_has_failed = scene.job.processes.first()?.has_failed() && !scene.job.has_timed_out;
    // A rank's own ldtrace cannot tell its launcher from a stranger.
    if !is_oom && (!job_has_failed || scene.head.placement.is_some()) {
        return None;
    }
    let cause = match scene.process.oom_kills {
        Some(0) => "its cgroup counted no OOM kill",
        Some(_) => "its cgroup counted an OOM kill, so it ran out of memory",
        None => "its cgroup does not count OOM kills",
    };
    let summary = format!("{} was ended by a SIGKILL from outside the job; {cause}", scene.process.name());
    let mut draft = Draft::error(Kind::Crash, Confidence::Likely, summary);
    draft.explains_failure = true;
    draft.note("The kernel names no sender for SIGKILL. No process of the job was seen to send it.");
    draft.advise(if is_oom {
        "Give the job more memory, or fewer ranks on each node."
    } else {
        "Look for a limit of the scheduler, and at dmesg."
    });
    Some(draft)
}

/// A parent or launcher that ends its children is only tidying up.
fn killed_from_within(scene: &Scene) -> Option<Draft> {
    let Some(Failure::Killed { signal: Signal::KILL, sender: Some(sender), .. }) =
        scene.job.failure(scene.index)
    else {
        return None;
    };
    let mut lineage = std::iter::once(scene.index).chain(scene.job.ancestors(scene.index));
    let job_ending = scene.job.processes.first()?.ending()?;
    let is_jobs_end =
        [Ending::Signal(Signal::KILL), Ending::Status(128 + Signal::KILL.0 as u8)].contains(&job_ending);
    if !is_jobs_end || lineage.any(|index| scene.job.processes[index].pid == sender) {
        return None;
    }
    let summary = format!(
        "{} was ended by a SIGKILL from {}, another process of the job",
        scene.process.name(),
        scene.process_name(sender)
    );
    let mut draft = Draft::error(Kind::Crash, Confidence::Proven, summary);
    draft.explains_failure = true;
    draft.note(format!("The sender was pid {sender}."));
    Some(draft)
}
