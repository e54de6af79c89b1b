//! A forked child that needs a thread, a lock or memory that stayed with its parent.

use ldtrace_model::event::{Region, Wait};
use ldtrace_model::report::{Confidence, Kind};

use super::super::deadlock;
use super::super::draft::Draft;
use super::super::scene::Scene;
use super::show_fork;
use crate::replay::{Forked, Registration, StalledThread};

const USE_SPAWN: &str = "Start children with posix_spawn or vfork; in Python, with the spawn or forkserver method of multiprocessing.";

/// What a thread of the child waits for in vain.
struct Loss<'a> {
    summary: String,
    confidence: Confidence,
    /// How the parent started the thread that is missed.
    routine: Option<&'a Registration>,
}

/// A child has only the thread that forked, but all the locks and pools of the others.
pub(super) fn lost_state(scene: &Scene, forked: &Forked) -> Option<Draft> {
    let stalls = &scene.process.image.stalls;
    let (thread, Loss { summary, confidence, routine }) =
        stalls.iter().find_map(|thread| Some((thread, loss(scene, forked, thread)?)))?;
    let mut draft = Draft::error(Kind::ForkHazard, confidence, summary);
    draft.explains_failure = true;
    if let Some(lost) = routine {
        draft.clue("started", format!("thread {}, in the parent", scene.title_at(lost.target)), &lost.at);
    }
    show_fork(scene, forked, &mut draft);
    draft.clue("waits", format!("the child {}{}", thread.wait, scene.places(&thread.at)), &thread.at);
    draft.advise(USE_SPAWN);
    draft.advise("Or fork before the threads start, or reset that state in a pthread_atfork handler.");
    Some(draft)
}

fn loss<'a>(scene: &Scene, forked: &'a Forked, thread: &StalledThread) -> Option<Loss<'a>> {
    let (who, lock) = (|| scene.actor_at(&thread.at), || deadlock::lock_name(scene, thread));
    let lost = |tid| {
        forked.lost_threads.iter().find(|(lost, _)| *lost == tid).map(|(_, routine)| routine.as_deref())
    };
    match thread.wait {
        Wait::Lock { holder, .. } => {
            // The thread that forked has another id in the child.
            let (holder, routine) = if holder == forked.at.tid {
                ("the parent", None)
            } else {
                ("another thread", lost(holder)?)
            };
            let summary =
                format!("{} waits in a forked child for {}, which {holder} held at the fork", who(), lock());
            Some(Loss { summary, confidence: Confidence::Proven, routine })
        }
        Wait::Join { thread } => {
            let routine = lost(thread)?;
            let summary = format!("{} waits for a thread that did not survive the fork", who());
            Some(Loss { summary, confidence: Confidence::Proven, routine })
        }
        _ => lost_pool(scene, forked, thread).or_else(|| {
            let is_forsaken = thread.at.tid == scene.process.pid
                && !forked.lost_threads.is_empty()
                && deadlock::is_all_blocked(scene);
            let summary = is_forsaken.then(|| {
                format!(
                    "{} waits in a forked child for {}, which only a thread lost in the fork could give",
                    who(),
                    lock()
                )
            })?;
            Some(Loss { summary, confidence: Confidence::Likely, routine: None })
        }),
    }
}

/// A core says that its process is a forked child, but nothing of the parent.
pub(super) fn stuck_child_in_core(scene: &Scene) -> Option<Draft> {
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

pub(super) fn lost_memory(scene: &Scene, forked: &Forked) -> Option<Draft> {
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

/// The library that the thread waits in had threads in the parent and has none here.
fn lost_pool<'a>(scene: &Scene, forked: &'a Forked, thread: &StalledThread) -> Option<Loss<'a>> {
    let library = scene.own_frames(&thread.at).next()?.location.library?;
    // OpenMP runtimes may wait by spinning, and do nothing else for long.
    let is_spinning =
        thread.wait == Wait::Running && scene.defines(library, ldtrace_probes::interfaces::OPENMP);
    let is_waiting = matches!(thread.wait, Wait::Wakeup { .. }) || is_spinning;
    let has_own =
        scene.process.image.callbacks.threads.values().any(|thread| thread.library == Some(library));
    let mut lost = forked.lost_threads.iter().filter_map(|(_, routine)| routine.as_deref());
    let pool = lost
        .find(|routine| routine.library == Some(library))
        .filter(|_| is_waiting && !has_own && !scene.is_machinery(library))?;
    let user = scene.own_frames(&thread.at).find(|it| it.location.library != Some(library));
    let summary = format!(
        "{}, called by {}, waits for its threads, which did not survive the fork",
        scene.library_name(library),
        scene.actor(user, &thread.at)
    );
    Some(Loss { summary, confidence: Confidence::Likely, routine: Some(pool) })
}
