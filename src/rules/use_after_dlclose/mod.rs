//! A closed handle was used, or the code or data of an unloaded library was reached.

mod handled;
mod leftovers;
mod remains;
mod takeover;

pub use takeover::reused_range;

use std::rc::Rc;

use ldtrace_model::event::{AccessKind, Call, Region};
use ldtrace_model::report::{Confidence, Kind, Severity};
use ldtrace_model::tables::{Frame, LibraryId, Location};

use super::draft::Draft;
use super::load_failure;
use super::scene::Scene;
use crate::replay::{ClosedHandleUse, Invocation, LibraryState, Received, Slot};

const MAX_LISTED_CALLS: usize = 5;

pub fn find(scene: &Scene) -> Vec<Draft> {
    let handles =
        scene.libraries().closed_handle_uses.iter().filter_map(|misuse| closed_handle(scene, misuse));
    let fault = scene.process.fatal_fault().map(|fault| &fault.first);
    let fatal = fault.and_then(|fault| match reached_unloaded(scene, fault) {
        Some((library, mut draft)) => {
            draft.explain_failure(scene);
            Some((library, draft))
        }
        None => takeover::find(scene, fault),
    });
    let (fired, reached) = fatal.or_else(|| handled::find(scene)).unzip();
    let inferred = fault.filter(|_| scene.head.core.is_some()).and_then(|fault| remains::find(scene, fault));
    handles.chain(reached).chain(inferred).chain(leftovers::find(scene, fired)).collect()
}

fn closed_handle(scene: &Scene, ClosedHandleUse { library, calls }: &ClosedHandleUse) -> Option<Draft> {
    let fault = scene.process.fatal_fault().map(|fault| &fault.first);
    let fatal = calls.iter().find(|call| fault.is_some_and(|fault| fault.at.is_inside(call)));
    let used = fatal.or(calls.first())?;
    let (name, user) = (scene.library_name(library.id), scene.caller_title(used));
    let closer = scene.caller_title(library.closed.as_ref()?);
    let summary = match &used.call {
        Call::Dlclose { .. } => format!("{user} closed {name} a second time, after {closer} had closed it"),
        call => format!("{user} called {} on {name} after {closer} had closed it", scene.call_text(call)),
    };

    let mut draft = Draft::error(Kind::UseAfterDlclose, Confidence::Proven, summary);
    // The program's own handle never becomes invalid.
    if scene.is_program(library.id) {
        draft.severity = Severity::Note;
    }
    show_life(scene, library, &mut draft);
    let call = if matches!(used.call, Call::Dlclose { .. }) {
        "dlclose".into()
    } else {
        scene.call_text(&used.call)
    };
    draft.clue("used", format!("{call} on the closed handle"), &used.at);
    list_other_uses(scene, calls, used, &mut draft);
    let is_finalized = scene
        .process
        .image
        .runtimes
        .iter()
        .any(|state| state.library == library.id && state.late_use.is_some());
    if !scene.libc().unloads && !is_finalized {
        draft.severity = if draft.severity == Severity::Note { Severity::Note } else { Severity::Warning };
        draft.note(format!(
            "That did no harm, since {} never unloads a library. On another libc it can crash.",
            scene.libc().name
        ));
    } else if fatal.is_some() && scene.libc().unloads {
        draft.note("The loader is the victim: it was handed a handle whose memory it had freed.");
        draft.explain_failure(scene);
    } else if library.unloaded.is_some() && load_failure::find(scene).iter().any(|it| it.blames(calls)) {
        draft.note("The lookup failed because the handle was closed, and the process did not survive that.");
        draft.explain_failure(scene);
    } else if is_finalized && scene.process.has_failed() && fault.is_none() {
        draft.explain_failure(scene);
    }
    draft.advise(format!(
        "Keep {name} open until its last use, or forget the handle where {closer} closes it."
    ));
    Some(draft)
}

fn list_other_uses(scene: &Scene, calls: &[Rc<Invocation>], shown: &Rc<Invocation>, draft: &mut Draft) {
    let mut others: Vec<_> = calls
        .iter()
        .filter(|call| !Rc::ptr_eq(call, shown))
        .map(|call| scene.call_text(&call.call))
        .collect();
    others.dedup();
    if !others.is_empty() {
        others.truncate(MAX_LISTED_CALLS);
        draft.note(format!("The closed handle was also passed to {}.", others.join(", ")));
    }
}

fn reached_unloaded(scene: &Scene, fault: &Received) -> Option<(LibraryId, Draft)> {
    let access = fault.access()?;
    let library = scene.unloaded_at(access.location, &fault.at)?;
    if scene.head.core.is_some() {
        unloading_call(library)?;
    }
    let is_call = access.kind == AccessKind::Execute;
    // Anything may have been mapped there since, or have been overrun from below.
    let is_fenced = scene.head.quarantine
        && matches!(&access.region, Region::Mapped { permissions, .. } if permissions.starts_with("---"));
    if !is_call && !is_fenced && access.region != Region::Unmapped {
        return None;
    }
    let name = scene.library_name(library.id);

    let closer = unloader(scene, library);
    let registration = scene
        .process
        .image
        .callbacks
        .all()
        .chain(scene.process.image.callbacks.leftovers.iter().map(|it| &it.registration))
        .find(|it| {
            it.library == Some(library.id)
                && (it.target == access.location || it.slot == Slot::Thread(fault.at.tid))
        });
    let target = match registration.map(|it| &it.slot) {
        Some(Slot::Variable(variable)) => format!("the putenv string for {variable}"),
        Some(_)
            if access.kind == AccessKind::Execute && scene.function(Frame::at(access.location)).is_none() =>
        {
            format!("at +{:#x}", access.location.offset)
        }
        _ => target_name(scene, library, access.location),
    };
    let closed = closed_with(scene, library).filter(|&closed| closed != library.id);
    let how = closed.map(|closed| format!(" by closing {}", scene.library_name(closed))).unwrap_or_default();
    let user = scene.own_frames(&fault.at).find(|frame| frame.location.library != Some(library.id));
    let was_entered =
        scene.frames(&fault.at).get(1).is_some_and(|caller| caller.location.library != Some(library.id));
    let deed = match (access.kind, user) {
        (AccessKind::Execute, _) if registration.is_some() => {
            registration.map(|it| leftovers::caller(&it.slot)).unwrap_or_default()
        }
        (AccessKind::Execute, Some(_)) if was_entered => format!("{} called", scene.actor(user, &fault.at)),
        (AccessKind::Execute, _) => "A thread was running".into(),
        (AccessKind::Write, _) => format!("{} wrote to", scene.actor(user, &fault.at)),
        _ => format!("{} read", scene.actor(user, &fault.at)),
    };
    let confidence =
        if is_call || is_fenced || registration.is_some() { Confidence::Proven } else { Confidence::Likely };
    let mut draft = Draft::error(
        Kind::UseAfterDlclose,
        confidence,
        format!("{deed} {target} in {name} after {closer} had unloaded it{how}"),
    );
    show_life(scene, library, &mut draft);
    if let Some(lookup) = library.lookups.iter().find(|lookup| lookup.result == access.address) {
        draft.clue(
            "looked up",
            format!("{} returned this address", scene.call_text(&lookup.call.call)),
            &lookup.call.at,
        );
    }
    if let Some(registration) = registration {
        leftovers::show(scene, registration, &mut draft);
    }
    draft.advise(keep_loaded(&name));
    if confidence == Confidence::Likely {
        draft
            .advise("To rule out memory that was mapped there later and freed, run again with --quarantine.");
    }
    Some((library.id, draft))
}

fn keep_loaded(name: &str) -> String {
    format!(
        "Keep {name} loaded while anything points into it: open it with RTLD_NODELETE, or link it with -z nodelete."
    )
}

fn unloader(scene: &Scene, library: &LibraryState) -> String {
    unloading_call(library).map_or_else(|| "libc".into(), |call| scene.caller_title(call))
}

fn target_name(scene: &Scene, library: &LibraryState, location: Location) -> String {
    let address = scene.tables.address_of(location);
    let looked_up = library.lookups.iter().find(|lookup| lookup.result == address).and_then(|lookup| {
        match &lookup.call.call {
            Call::Dlsym { symbol, .. } => Some(crate::symbols::demangle(&symbol.to_str())),
            _ => None,
        }
    });
    let symbol = || scene.function(Frame::at(location));
    looked_up.or_else(symbol).unwrap_or_else(|| format!("what was at +{:#x}", location.offset))
}

/// The library whose `dlclose` unloaded this one.
fn closed_with(scene: &Scene, library: &LibraryState) -> Option<LibraryId> {
    let close = unloading_call(library)?;
    scene
        .libraries()
        .all()
        .find(|other| other.closed.as_ref().is_some_and(|it| Rc::ptr_eq(it, close)))
        .map(|other| other.id)
}

/// A dependency goes with the `dlclose` of another library.
fn unloading_call(library: &LibraryState) -> Option<&Rc<Invocation>> {
    let open = library.unloaded.iter().flat_map(|unloaded| unloaded.open_calls());
    open.into_iter()
        .find(|open| matches!(open.call, Call::Dlclose { .. } | Call::Dlopen { .. }))
        .or(library.closed.as_ref())
}

/// Who opened the library, who finalized it if it is a runtime, and who closed it.
fn show_life(scene: &Scene, library: &LibraryState, draft: &mut Draft) {
    let name = scene.library_name(library.id);
    match (&library.opened, scene.loading_call(library)) {
        (Some(opened), _) => draft.clue("opened", scene.call_text(&opened.call), &opened.at),
        (None, Some(loading)) => draft.clue(
            "loaded",
            format!("as a dependency, by {}", scene.call_text(&loading.call)),
            &loading.at,
        ),
        (None, None) => {}
    }
    let runtimes = scene.process.image.runtimes.iter().filter(|state| state.library == library.id);
    for (finalize, _) in runtimes.filter_map(|state| state.finalized.as_ref()) {
        draft.clue("finalized", scene.call_text(&finalize.call), &finalize.at);
    }
    let Some(close) = unloading_call(library) else { return };
    let is_own_close = library.closed.as_ref().is_some_and(|closed| Rc::ptr_eq(closed, close));
    let text = match (is_own_close, library.unloaded.is_some(), &close.call) {
        (true, true, _) => format!("dlclose took its open count to 0, and {name} was unmapped"),
        (true, false, _) => {
            format!("dlclose took its open count to 0; {name} stayed mapped, but the handle is invalid")
        }
        (.., Call::Dlopen { .. }) => format!("that dlopen failed, and unmapped {name} again"),
        _ => format!("dlclose of the last library that needed {name} unmapped it too"),
    };
    draft.clue("closed", text, &close.at);
    if let Some(init) = close
        .at
        .open_calls()
        .filter(|open| {
            open.runtime_function()
                .is_some_and(|function| function.role == ldtrace_probes::runtimes::Role::Init)
        })
        .last()
    {
        draft.note(format!("It was closed inside {}, which had not returned.", scene.call_text(&init.call)));
    }
}
