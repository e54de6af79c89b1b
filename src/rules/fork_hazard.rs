//! Trouble between a fork and its exec, and state that did not survive a fork.

use ldtrace_model::event::{Region, Wait};
use ldtrace_model::report::{Confidence, Kind, Severity};
use ldtrace_model::tables::LibraryId;

use super::deadlock;
use super::draft::Draft;
use super::scene::Scene;
use crate::replay::{BadExec, EnvironmentChange, Forked, Process, Registration, StalledThread};

const MAX_HANDLERS: usize = 6;
const USE_SPAWN: &str = "Start children with posix_spawn or vfork; in Python, with the spawn or forkserver method of multiprocessing.";

pub fn find(scene: &Scene) -> Vec<Draft> {
    let (process, forked) = (scene.process, scene.process.forked.as_ref());
    let race = forked.and_then(|forked| environment_race(scene, forked));
    let alone = || process.bad_exec.as_ref().map(|exec| bad_exec(scene, exec));
    let lost = forked
        .filter(|_| !process.has_own_program)
        .and_then(|forked| lost_state(scene, forked).or_else(|| lost_memory(scene, forked)));
    race.or_else(alone).into_iter().chain(lost).chain(stuck_child_in_core(scene)).collect()
}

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

fn environment_race(scene: &Scene, forked: &Forked) -> Option<Draft> {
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
    let children = || {
        scene
            .job
            .processes
            .iter()
            .filter(|other| other.parent == process.parent && racing_change(other).is_some())
    };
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
        _ if forked.exec.is_none() || children().any(|child| child.bad_exec.is_some()) => return None,
        _ => Draft::warning(
            Kind::ForkHazard,
            format!("{who} while another thread was about to call execve, which can then fail with EFAULT"),
        ),
    };
    show_fork(scene, forked, &mut draft);
    let thread =
        forked.started_threads.iter().find(|it| it.slot == crate::replay::Slot::Thread(change.at.tid));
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
        let lucky = children().filter(|child| !child.has_failed()).count();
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

fn bad_exec(scene: &Scene, exec: &BadExec) -> Draft {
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

fn show_fork(scene: &Scene, forked: &Forked, draft: &mut Draft) {
    let text = match forked.lost_threads.len() {
        0 => "in the parent".into(),
        others => format!("in the parent, which had {} threads", others + 1),
    };
    draft.clue("forked", text, &forked.at);
    let handlers: Vec<_> =
        forked.child_handlers.iter().take(MAX_HANDLERS).map(|it| scene.title_at(it.target)).collect();
    if !handlers.is_empty() {
        draft.note(format!("The child ran these atfork handlers: {}.", handlers.join(", ")));
    }
}

/// A child has only the thread that forked, but all the locks and pools of the others.
fn lost_state(scene: &Scene, forked: &Forked) -> Option<Draft> {
    let stalls = &scene.process.image.stalls;
    let (thread, summary, confidence, lost) = stalls.iter().find_map(|thread| {
        let who = scene.actor_at(&thread.at);
        let lost_thread = |tid| forked.lost_threads.iter().find(|(lost, _)| *lost == tid).map(|(_, routine)| routine.as_deref());
        let (summary, confidence, lost) = match thread.wait {
            Wait::Lock { holder, .. } => {
                let lock = deadlock::lock_name(scene, thread);
                // The thread that forked has another id in the child.
                let holder_name = if holder == forked.at.tid { "the parent" } else { "another thread" };
                let lost = lost_thread(holder).or((holder == forked.at.tid).then_some(None))?;
                (format!("{who} waits in a forked child for {lock}, which {holder_name} held at the fork"), Confidence::Proven, lost)
            }
            Wait::Join { thread } => (format!("{who} waits for a thread that did not survive the fork"), Confidence::Proven, lost_thread(thread)?),
            _ => match lost_pool(scene, forked, thread) {
                Some((library, pool)) => {
                    let (name, user) = (scene.library_name(library), scene.own_frames(&thread.at).find(|it| it.location.library != Some(library)));
                    let user = scene.actor(user, &thread.at);
                    (format!("{name}, called by {user}, waits for its threads, which did not survive the fork"), Confidence::Likely, Some(pool))
                }
                None if thread.at.tid == scene.process.pid && !forked.lost_threads.is_empty() && deadlock::is_all_blocked(scene) => {
                    (format!("{who} waits in a forked child for {}, which only a thread lost in the fork could give", deadlock::lock_name(scene, thread)), Confidence::Likely, None)
                }
                None => return None,
            },
        };
        Some((thread, summary, confidence, lost))
    })?;
    let mut draft = Draft::error(Kind::ForkHazard, confidence, summary);
    draft.explains_failure = true;
    if let Some(lost) = lost {
        draft.clue("started", format!("thread {}, in the parent", scene.title_at(lost.target)), &lost.at);
    }
    show_fork(scene, forked, &mut draft);
    draft.clue("waits", format!("the child {}{}", thread.wait, scene.places(&thread.at)), &thread.at);
    draft.advise(USE_SPAWN);
    draft.advise("Or fork before the threads start, or reset that state in a pthread_atfork handler.");
    Some(draft)
}

/// A core says that its process is a forked child, but nothing of the parent.
fn stuck_child_in_core(scene: &Scene) -> Option<Draft> {
    (scene.head.is_inferred_fork(scene.process.pid) && deadlock::is_all_blocked(scene)).then_some(())?;
    let stalls = &scene.process.image.stalls;
    let is_lost = |tid| stalls.iter().all(|thread| thread.at.tid != tid);
    let (thread, what) = stalls.iter().find_map(|thread| match thread.wait {
        Wait::Lock { holder, .. } if is_lost(holder) => Some((
            thread,
            format!("{}, which the parent held at the fork", deadlock::lock_name(scene, thread)),
        )),
        Wait::Wakeup { .. } if stalls.len() == 1 => {
            Some((thread, "threads that did not survive the fork".into()))
        }
        _ => None,
    })?;
    let summary = format!("{} waits in a forked child for {what}", scene.actor_at(&thread.at));
    let mut draft = Draft::error(Kind::ForkHazard, Confidence::Likely, summary);
    draft.explains_failure = true;
    draft.clue("waits", format!("the child {}{}", thread.wait, scene.places(&thread.at)), &thread.at);
    draft.advise(USE_SPAWN);
    Some(draft)
}

fn lost_memory(scene: &Scene, forked: &Forked) -> Option<Draft> {
    let fault = &scene.process.fatal_fault()?.first;
    fault.access().filter(|access| access.region == Region::NotInherited)?;
    let summary = format!(
        "{} used memory in a forked child that MADV_DONTFORK had kept from it",
        scene.actor_at(&fault.at)
    );
    let mut draft = Draft::error(Kind::ForkHazard, Confidence::Proven, summary);
    show_fork(scene, forked, &mut draft);
    draft.explain_failure(scene);
    draft.note("RDMA and GPU drivers mark the memory that they register in this way.");
    draft.advise(USE_SPAWN);
    Some(draft)
}

/// The library that the thread waits in, if that had threads in the parent and has none here.
fn lost_pool<'a>(
    scene: &Scene,
    forked: &'a Forked,
    thread: &StalledThread,
) -> Option<(LibraryId, &'a Registration)> {
    let library = scene.own_frames(&thread.at).next()?.location.library?;
    // OpenMP runtimes may wait by spinning, and do nothing else for long.
    let is_spinning =
        thread.wait == Wait::Running && scene.defines(library, ldtrace_probes::interfaces::OPENMP);
    let is_waiting = matches!(thread.wait, Wait::Wakeup { .. }) || is_spinning;
    let has_own =
        scene.process.image.callbacks.threads.values().any(|thread| thread.library == Some(library));
    let mut lost = forked.lost_threads.iter().filter_map(|(_, routine)| routine.as_deref());
    let pool = lost.find(|routine| routine.library == Some(library)).filter(|_| is_waiting && !has_own)?;
    (!super::script::is_machinery(scene.tables.library(library), scene.names)).then_some((library, pool))
}
