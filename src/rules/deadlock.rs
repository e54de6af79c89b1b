//! Threads that can never run again, at the moment when a timeout stopped them all.

use ldtrace_model::Tid;
use ldtrace_model::event::{Call, Wait};
use ldtrace_model::report::{Confidence, Kind};
use ldtrace_model::tables::{Frame, FrameKind, Location};

use super::draft::Draft;
use super::scene::Scene;
use crate::libcs::glibc;
use crate::replay::{Failure, Fault, Slot, StalledThread};

const MAX_SHOWN: usize = 4;

/// Why the last of a chain of waiting threads will not get on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Knot {
    Cycle,
    /// An exception or `longjmp` took the holder out of `dlopen`, which never released its lock.
    AbandonedLock,
    DeadHolder,
    /// It holds a lock that the whole process depends on, and waits to be woken.
    SleepsWithLock,
    /// A crash handler needs what the crashed code holds.
    InHandler,
    NobodyLeft,
}

pub fn find(scene: &Scene) -> Vec<Draft> {
    let chains = scene.process.image.stalls.iter().filter_map(|thread| follow(scene, thread));
    let best = chains.min_by_key(|(knot, chain)| (*knot, if *knot == Knot::Cycle { chain.len() } else { 0 }));
    // In the core of a crash, only a cycle is more than threads that happened to be waiting.
    let has_crashed = matches!(scene.job.failure(scene.index), Some(Failure::Own { fault: Some(_), .. }));
    let best = best.filter(|(knot, _)| *knot == Knot::Cycle || !has_crashed);
    let draft = best.map(|(knot, chain)| {
        let mut draft = describe(scene, knot, &chain);
        draft.explains_failure = !has_crashed;
        draft
    });
    draft.into_iter().chain(abandoned(scene)).collect()
}

fn blocker(wait: Wait) -> Option<Tid> {
    match wait {
        Wait::Lock { holder, .. } | Wait::Interpreter { holder } | Wait::Join { thread: holder } => {
            Some(holder)
        }
        Wait::Running | Wait::Outside | Wait::Wakeup { .. } => None,
    }
}

fn is_loader_lock(scene: &Scene, wait: Wait) -> bool {
    matches!(wait, Wait::Lock { lock: Location { library: Some(library), .. }, .. } if glibc::is_loader_name(&scene.library_name(library)))
}

/// Whether every thread of the process waits for another, with no timeout.
pub(super) fn is_all_blocked(scene: &Scene) -> bool {
    let image = &scene.process.image;
    let is_stalled = |tid: Tid| image.stalls.iter().any(|thread| thread.at.tid == tid);
    let is_stuck = |thread: &StalledThread| match thread.wait {
        Wait::Running | Wait::Outside => false,
        wait => blocker(wait).is_none_or(|tid| is_stalled(tid) || !is_alive(scene, tid)),
    };
    is_stalled(scene.process.pid)
        && image.callbacks.threads.keys().copied().all(is_stalled)
        && image.stalls.iter().all(is_stuck)
}

/// A lock in shared memory may be held by another process. Inferred events call that a wait for the outside.
fn is_alive(scene: &Scene, tid: Tid) -> bool {
    let may_hold = |pid| pid == scene.process.pid || scene.head.attached.is_none();
    let mut running = scene.job.processes.iter().filter(|it| it.has_timed_out() && may_hold(it.pid));
    running.any(|it| {
        it.pid == tid
            || it.image.callbacks.threads.contains_key(&tid)
            || it.image.stalls.iter().any(|it| it.at.tid == tid)
    })
}

fn follow<'a>(scene: &Scene<'a>, first: &'a StalledThread) -> Option<(Knot, Vec<&'a StalledThread>)> {
    let image = &scene.process.image;
    let (mut chain, mut last) = (vec![first], first);
    while let Some(tid) = blocker(last.wait) {
        if let Some(start) = chain.iter().position(|thread| thread.at.tid == tid) {
            return Some((Knot::Cycle, chain.split_off(start)));
        }
        let Some(next) = image.stalls.iter().find(|thread| thread.at.tid == tid) else {
            return (!is_alive(scene, tid) && matches!(last.wait, Wait::Lock { .. }))
                .then_some((Knot::DeadHolder, chain));
        };
        let has_left_dlopen = image.loader_errors.abandoned.as_ref().is_some_and(|call| call.at.tid == tid);
        if has_left_dlopen && is_loader_lock(scene, last.wait) && next.at.within.is_none() {
            return Some((Knot::AbandonedLock, chain));
        }
        chain.push(next);
        last = next;
    }
    let holds_vital_lock =
        chain.iter().any(|it| is_loader_lock(scene, it.wait) || matches!(it.wait, Wait::Interpreter { .. }));
    match last.wait {
        Wait::Wakeup { .. } if handled_fault(scene, last).is_some() => Some((Knot::InHandler, chain)),
        Wait::Wakeup { .. } if holds_vital_lock => Some((Knot::SleepsWithLock, chain)),
        Wait::Wakeup { .. } if first.at.tid == scene.process.pid && is_all_blocked(scene) => {
            Some((Knot::NobodyLeft, chain))
        }
        _ => None,
    }
}

/// The fault whose handler the thread is still in.
fn handled_fault<'a>(scene: &Scene<'a>, thread: &StalledThread) -> Option<&'a Fault> {
    let interrupted = scene.frames(&thread.at).iter().rfind(|frame| frame.kind == FrameKind::Interrupted)?;
    let is_there = |fault: &&Fault| {
        scene.frames(&fault.first.at).first().is_some_and(|frame| frame.location == interrupted.location)
    };
    scene.process.image.signals.faults().filter(|fault| fault.first.at.tid == thread.at.tid).find(is_there)
}

fn calls_of(scene: &Scene, thread: &StalledThread, name: &str) -> usize {
    scene
        .frames(&thread.at)
        .iter()
        .filter(|&&frame| scene.function(frame).is_some_and(|function| function.contains(name)))
        .count()
}

pub(super) fn lock_name(scene: &Scene, thread: &StalledThread) -> String {
    const STREAMS: [(&str, &str); 3] =
        [("_IO_stdfile_0_lock", "stdin"), ("_IO_stdfile_1_lock", "stdout"), ("_IO_stdfile_2_lock", "stderr")];
    match thread.wait {
        wait if is_loader_lock(scene, wait) => "a loader lock".into(),
        Wait::Lock { lock, .. } => scene.function(Frame::at(lock)).map_or("a lock".into(), |name| {
            let stream = STREAMS.iter().find(|(symbol, _)| *symbol == name);
            stream.map_or(format!("the lock `{name}`"), |(_, stream)| format!("the lock of {stream}"))
        }),
        Wait::Interpreter { .. } => "the GIL".into(),
        Wait::Join { .. } => "a thread to end".into(),
        _ if calls_of(scene, thread, "__cxa_guard_acquire") > 0 => {
            "the initialization of a C++ static".into()
        }
        _ if calls_of(scene, thread, "pthread_once") > 1 => "a pthread_once that it is running itself".into(),
        _ if calls_of(scene, thread, "pthread_once") > 0 => "a pthread_once to finish".into(),
        _ => "a wake-up".into(),
    }
}

/// Such as `open_device (app) waits in dlopen for a loader lock`.
fn waiting(scene: &Scene, thread: &StalledThread) -> String {
    let is_system = |frame: &&Frame| frame.location.library.is_none_or(|library| scene.is_system(library));
    let called =
        scene.frames(&thread.at).iter().take_while(is_system).last().and_then(|&frame| scene.function(frame));
    // Tail calls may have left none of the program's frames, and then the outermost is only the thread's start.
    let called = match scene.own_frames(&thread.at).next() {
        Some(_) => called,
        None => thread.at.open_calls().last().map(|open| open.call.name().into()),
    };
    let called = called.map(|name| format!(" in {}", glibc::public_name_of_wait(&name))).unwrap_or_default();
    let destructor = thread.at.open_calls().find_map(|open| match open.call {
        Call::Destructor { library, .. } => Some(format!(" of {}", scene.library_name(library))),
        _ => None,
    });
    let holding = thread.at.open_calls().find_map(|open| match &open.call {
        Call::Constructor { library, .. } => {
            Some(format!(", in a constructor of {} under dlopen", scene.library_name(*library)))
                .filter(|_| open.at.within.is_some())
        }
        Call::Dlclose { .. } if open.at.time_ns < thread.at.within.as_ref()?.at.time_ns => {
            Some(format!(", in a destructor{} under dlclose", destructor.as_deref().unwrap_or_default()))
        }
        _ => None,
    });
    format!(
        "{} waits{called} for {}{}",
        scene.actor_at(&thread.at),
        lock_name(scene, thread),
        holding.unwrap_or_default()
    )
}

fn describe(scene: &Scene, knot: Knot, chain: &[&StalledThread]) -> Draft {
    let waits = chain.iter().map(|thread| waiting(scene, thread)).collect::<Vec<_>>().join("; ");
    let (summary, confidence) = match (knot, chain.len()) {
        // glibc lets any thread unlock a plain mutex.
        (Knot::Cycle, 1) => (
            format!("{waits}, which the same thread holds"),
            if is_all_blocked(scene) { Confidence::Proven } else { Confidence::Likely },
        ),
        (Knot::Cycle, count) => (format!("{count} threads wait for each other: {waits}"), Confidence::Proven),
        (Knot::AbandonedLock, _) => (
            format!("{waits}, left locked by a dlopen that an exception or longjmp cut short"),
            Confidence::Likely,
        ),
        (Knot::DeadHolder, _) => {
            (format!("{waits}, left locked by a thread that has ended"), Confidence::Likely)
        }
        (Knot::SleepsWithLock, _) => {
            (format!("A thread sleeps with a lock that another needs: {waits}"), Confidence::Likely)
        }
        (Knot::InHandler, _) => {
            (format!("The process crashed, and its signal handler then hung: {waits}"), Confidence::Likely)
        }
        (Knot::NobodyLeft, _) => {
            (format!("{waits}, and no thread is left that could end the wait"), Confidence::Likely)
        }
    };
    let mut draft = Draft::error(Kind::Deadlock, confidence, summary);
    for thread in chain.iter().take(MAX_SHOWN) {
        if let Some(fault) = handled_fault(scene, thread) {
            draft.show_fault(scene, fault);
        }
        let places = scene.places(&thread.at);
        let holder = blocker(thread.wait).map(|tid| match thread.wait {
            Wait::Join { .. } => format!(": thread {tid}"),
            Wait::Lock { lock, .. } => {
                format!(" at {}, which thread {tid} holds", scene.tables.address_of(lock))
            }
            _ => format!(", which thread {tid} holds"),
        });
        draft.clue(
            "waits",
            format!("for {}{}{places}", lock_name(scene, thread), holder.unwrap_or_default()),
            &thread.at,
        );
    }
    if chain.iter().any(|thread| thread.at.within.as_ref().is_some_and(|open| open.call == Call::Fork)) {
        let handlers =
            scene.process.image.callbacks.all().filter(|it| matches!(it.slot, Slot::ForkHandler { .. }));
        let mut handlers: Vec<_> = handlers.take(2 * MAX_SHOWN).map(|it| scene.title_at(it.target)).collect();
        // One function often serves both the parent and the child.
        handlers.dedup();
        draft.note(format!("The atfork handlers are {}.", handlers.join(", ")));
    }
    if let Some(call) =
        scene.process.image.loader_errors.abandoned.as_ref().filter(|_| knot == Knot::AbandonedLock)
    {
        draft.clue("left", scene.call_text(&call.call), &call.at);
    }
    draft.advise(if chain.iter().any(|thread| is_loader_lock(scene, thread.wait)) {
        "Constructors, destructors and dl_iterate_phdr callbacks run with a loader lock held: in them, wait for no thread or lock, and do not call the loader from a callback."
    } else if chain.iter().any(|thread| matches!(thread.wait, Wait::Interpreter { .. })) {
        "Release the GIL before waiting for a lock or a thread, and take it only while holding no other lock."
    } else if knot == Knot::InHandler {
        "Fix the crash. In its handler call only async-signal-safe functions, which malloc and printf are not."
    } else if knot == Knot::Cycle && chain.len() == 1 {
        "Do not call back into code that takes a lock which is already held, or make the lock recursive."
    } else if knot == Knot::Cycle {
        "Take these locks in one order everywhere, and hold none while waiting for a thread."
    } else {
        "Find who should have released or signalled this: `ldtrace events -e stall --stacks` shows every thread."
    });
    draft
}

fn abandoned(scene: &Scene) -> Option<Draft> {
    let call = scene.process.image.loader_errors.abandoned.as_ref()?;
    let summary = format!(
        "An exception or longjmp left {}, so the loader's lock is still held",
        scene.call_text(&call.call)
    );
    let mut draft = Draft::note_of(Kind::Deadlock, summary);
    draft.clue("left", scene.call_text(&call.call), &call.at);
    draft.note("Another thread that calls the loader will wait for ever.");
    Some(draft)
}
