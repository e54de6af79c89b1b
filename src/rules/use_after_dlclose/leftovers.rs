//! Pointers into a library that libc or the kernel still held when it was unloaded.

use ldtrace_model::event::{Call, Callback};
use ldtrace_model::report::{self, Kind, Severity};
use ldtrace_model::tables::{Frame, LibraryId};
use ldtrace_probes::runtimes::{self, Role};

use super::super::draft::Draft;
use super::super::scene::Scene;
use super::{closed_with, keep_loaded, show_life, unloader};
use crate::replay::{Leftover, LibraryState, Registration, Slot};

/// `fired` is a library whose unloading is already the cause of the failure.
pub(super) fn find(scene: &Scene, fired: Option<LibraryId>) -> Vec<Draft> {
    let mut leftovers: Vec<_> =
        scene.process.image.callbacks.leftovers.iter().filter(|it| Some(it.library) != fired).collect();
    // One handler may serve a dozen signals, and one routine a hundred threads.
    leftovers.dedup_by_key(|leftover| leftover.registration.target);
    leftovers.into_iter().filter_map(|leftover| left_behind(scene, leftover)).collect()
}

fn left_behind(scene: &Scene, leftover: &Leftover) -> Option<Draft> {
    let (library, registration) = (scene.libraries().get(leftover.library)?, &leftover.registration);
    let name = scene.library_name(library.id);
    let summary =
        format!("{} unloaded {name} while {}", unloader(scene, library), state(scene, registration));
    let mut draft = Draft::warning(Kind::UseAfterDlclose, summary);
    if leftover.was_replaced || is_shutting_down(scene, library) {
        draft.severity = Severity::Note;
    }
    show_life(scene, library, &mut draft);
    show(scene, registration, &mut draft);
    draft.advise(keep_loaded(&name));
    Some(draft)
}

/// Stock runtimes and launchers leave such things behind on every job, as they close their own plugins.
fn is_shutting_down(scene: &Scene, library: &LibraryState) -> bool {
    let mut open = library.unloaded.iter().flat_map(|unloaded| unloaded.open_calls());
    let is_ending = open.any(|open| {
        matches!(open.call, Call::Exit { .. })
            || open.runtime_function().is_some_and(|function| function.role == Role::Finalize)
    });
    let is_stock_plugin = |id| scene.is_packaged(id) && runtimes::plugin(&scene.library_name(id)).is_some();
    is_ending
        || scene.standing.role == report::Role::Launcher
        || closed_with(scene, library).is_some_and(is_stock_plugin)
}

fn state(scene: &Scene, registration: &Registration) -> String {
    let own = Some(registration.target).filter(|target| target.library == registration.library);
    let function = own
        .and_then(|target| scene.function(Frame::at(target)))
        .map(|name| format!(" {name}"))
        .unwrap_or_default();
    match &registration.slot {
        Slot::Thread(_) => format!("its thread{function} was still running"),
        Slot::Signal(signal) => format!("its {signal} handler{function} was still installed"),
        Slot::Variable(name) => format!("the environment still held its putenv string for {name}"),
        slot => format!("its {}{function} was still registered", role(slot)),
    }
}

fn role(slot: &Slot) -> String {
    match *slot {
        Slot::Thread(_) => Callback::ThreadRoutine.to_string(),
        Slot::Signal(signal) => format!("{signal} handler"),
        Slot::ThreadKey(key) => Callback::ThreadKeyDestructor { key }.to_string(),
        Slot::ExitHandler(_) => Callback::ExitHandler.to_string(),
        Slot::ForkHandler { phase, owner, .. } => Callback::ForkHandler { phase, owner }.to_string(),
        Slot::Variable(ref name) => format!("putenv string for {name}"),
    }
}

/// The start of a sentence that ends with the function that was called.
pub(super) fn caller(slot: &Slot) -> String {
    match slot {
        Slot::Thread(_) => "A thread was running".into(),
        Slot::Signal(signal) => format!("A {signal} went to the handler"),
        slot => format!("libc called the {}", role(slot)),
    }
}

pub(super) fn show(scene: &Scene, registration: &Registration, draft: &mut Draft) {
    let (label, remedy) = match registration.slot {
        Slot::Thread(_) => ("started", "Stop and join the thread"),
        Slot::Signal(_) => ("installed", "Put the earlier handler back"),
        Slot::ThreadKey(_) => ("created", "Call pthread_key_delete"),
        Slot::Variable(_) => ("set", "Use setenv, which copies the string, or unset the variable"),
        Slot::ExitHandler(_) => (
            "added",
            "Call atexit from the library itself, not on_exit or its host's atexit, so that the handler runs",
        ),
        Slot::ForkHandler { .. } => {
            ("added", "Call pthread_atfork from the library itself, so that the handler is removed")
        }
    };
    draft.clue(
        label,
        format!("{} {}", role(&registration.slot), scene.title_at(registration.target)),
        &registration.at,
    );
    draft.advise(format!("{remedy} before the library is unloaded."));
}
