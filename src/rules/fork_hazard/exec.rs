//! An `execve` that was given a bad pointer, and the race for the environment that can give it one.

use ldtrace_model::report::{Confidence, Kind, Severity};

use super::super::draft::Draft;
use super::super::scene::Scene;
use super::show_fork;
use crate::replay::{BadExec, EnvironmentChange, Forked, Process, Slot};

/// A change of the environment by one thread, while another was on its way to exec or was reading it.
fn racing_change(process: &Process) -> Option<&EnvironmentChange> {
    let forked = process.forked.as_ref()?;
    let victim = process
        .fatal_fault()
        .filter(|_| !process.has_own_program)
        .map(|fault| &fault.first.at)
        .or(forked.exec.as_ref())?;
    forked.environment_changes.iter().find(|change| change.at.tid != victim.tid)
}

pub(super) fn environment_race(scene: &Scene, forked: &Forked) -> Option<Draft> {
    let process = scene.process;
    let change = racing_change(process)?;
    let changer = scene.own_frames(&change.at).next().and_then(|frame| frame.location.library);
    let who = format!(
        "{} called {} in a forked child",
        changer.map_or(process.name(), |id| scene.library_name(id)),
        change.function
    );
    let reads_environment = |name: String| name.contains("env") || name.starts_with("exec");
    let fault = process.fatal_fault().filter(|fault| {
        scene
            .frames(&fault.first.at)
            .iter()
            .take(3)
            .any(|&frame| scene.function(frame).is_some_and(reads_environment))
    });
    let is_racing_sibling =
        |other: &&Process| other.parent == process.parent && racing_change(other).is_some();
    let mut draft = match (&process.bad_exec, fault) {
        (Some(_), _) => Draft::error(
            Kind::ForkHazard,
            Confidence::Proven,
            format!("{who} while another thread was in execve, which failed with EFAULT"),
        ),
        (_, Some(_)) => Draft::error(
            Kind::ForkHazard,
            Confidence::Likely,
            format!("{who} while another thread was reading the environment"),
        ),
        _ if forked.exec.is_none() || scene.kin.bad_execs.iter().any(is_racing_sibling) => return None,
        _ => Draft::warning(
            Kind::ForkHazard,
            format!("{who} while another thread was about to call execve, which can then fail with EFAULT"),
        ),
    };
    show_fork(scene, forked, &mut draft);
    let thread = forked.started_threads.iter().find(|it| it.slot == Slot::Thread(change.at.tid));
    if let Some(thread) = thread.or(forked.started_threads.first()) {
        let places = scene.places(&thread.at);
        draft.clue("started", format!("a thread in the child{places}"), &thread.at);
    }
    draft.clue(
        "changed",
        format!("{}(\"{}\"), which may move and free the environment's array", change.function, change.name),
        &change.at,
    );
    if draft.severity == Severity::Error {
        process.bad_exec.iter().for_each(|exec| show_exec(exec, &mut draft));
        draft.explain_failure(scene);
        let siblings = process.parent.into_iter().flat_map(|parent| scene.kin.children_of(parent));
        let lucky = siblings.filter(is_racing_sibling).filter(|child| !child.has_failed()).count();
        if lucky > 0 {
            draft.note(format!("The same race was open in {lucky} more children, which got through it."));
        }
    }
    draft.note_provenance(scene, changer.filter(|_| !process.has_own_program));
    if change.name.as_bytes().starts_with(b"__KMP_REGISTERED_LIB") {
        draft.advise("KMP_INIT_AT_FORK=false keeps this OpenMP runtime from starting afresh in the child.");
    }
    draft.advise("Start commands with posix_spawn or vfork, which run no atfork handlers; Python's subprocess does from 3.10.");
    Some(draft)
}

pub(super) fn bad_exec(scene: &Scene, exec: &BadExec) -> Draft {
    let which = exec.bad_pointer.as_ref().map_or("one of its pointers", |(name, _)| name);
    let summary = format!(
        "execve in {} failed with EFAULT, because {which} pointed to no memory",
        scene.actor_at(&exec.at)
    );
    let handlers = scene.process.forked.iter().flat_map(|forked| &forked.child_handlers);
    let handler =
        handlers.last().map(|it| format!(", after the atfork handler {}", scene.title_at(it.target)));
    let mut draft =
        Draft::error(Kind::ForkHazard, Confidence::Proven, summary + &handler.unwrap_or_default());
    scene.process.forked.iter().for_each(|forked| show_fork(scene, forked, &mut draft));
    show_exec(exec, &mut draft);
    draft.explains_failure = scene.process.has_failed() && !scene.process.has_own_program;
    draft.advise(
        "Check that both arrays end with NULL, and that nothing has freed, unloaded or changed them.",
    );
    draft
}

fn show_exec(exec: &BadExec, draft: &mut Draft) {
    let pointer =
        exec.bad_pointer.as_ref().map(|(name, value)| format!(": {name} is {value}, which is not mapped"));
    draft.clue(
        "failed",
        format!("execve(\"{}\") gave EFAULT{}", exec.path, pointer.unwrap_or_default()),
        &exec.at,
    );
}
