//! A process that called `MPI_Abort`, or that was killed from outside the job.

use ldtrace_model::event::Call;
use ldtrace_model::report::{Confidence, Kind};
use ldtrace_model::signal::Signal;

use super::draft::Draft;
use super::scene::Scene;
use crate::replay::Failure;

pub fn find(scene: &Scene) -> Vec<Draft> {
    aborted(scene).or_else(|| killed(scene)).into_iter().collect()
}

fn aborted(scene: &Scene) -> Option<Draft> {
    let abort = scene.process.image.runtimes.abort.as_ref()?;
    let Call::Runtime { arguments: [_, code], .. } = abort.call else { return None };
    // Fortran and Python reach it through the bindings' own function of that name.
    let is_binding = |name: String| {
        name.to_ascii_lowercase().contains("abort") && name.to_ascii_lowercase().contains("mpi")
    };
    let is_mpi = |library| {
        scene.library_name(library).to_ascii_lowercase().trim_start_matches("lib").starts_with("mpi")
    };
    let mut callers = scene.own_frames(&abort.at).skip(1);
    let caller = callers.find(|&frame| {
        !scene.function(frame).is_some_and(is_binding)
            && !frame.location.library.is_some_and(|id| is_mpi(id) && !scene.is_program(id))
    });
    let mut summary = format!("{} called MPI_Abort", scene.actor(caller, &abort.at));
    summary.extend(scene.head.core.is_none().then(|| format!(" with code {}", code as i32)));
    let exception = scene.process.image.loader_errors.last_words.exception.as_ref();
    summary.extend(exception.map(|exception| format!(", after an uncaught {exception}")));
    let mut draft = Draft::error(Kind::Crash, Confidence::Proven, summary);
    draft.explains_failure = true;
    draft.clue("aborted", scene.call_text(&abort.call), &abort.at);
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
    if !is_oom && !job_has_failed {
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
