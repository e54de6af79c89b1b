//! What a core can tell without the history: that a library has gone, but not who closed it.

use ldtrace_model::Address;
use ldtrace_model::event::{AccessKind, Call, Region};
use ldtrace_model::report::{Confidence, Kind};
use ldtrace_model::tables::{Frame, FrameKind};

use super::super::draft::Draft;
use super::super::scene::Scene;
use super::{keep_loaded, target_name};
use crate::libcs;
use crate::memory::PROCESS_REACH;
use crate::replay::{RTLD_NEXT, Received};

pub(super) fn find(scene: &Scene, fault: &Received) -> Option<Draft> {
    let (summary, library) = stale_handle(scene, fault).or_else(|| stale_address(scene, fault))?;
    let mut draft = Draft::error(Kind::UseAfterDlclose, Confidence::Likely, summary);
    draft.explain_failure(scene);
    draft.advise(keep_loaded(library.as_deref().unwrap_or("the library")));
    draft.advise("To see who closed it, run the job again under `ldtrace run`.");
    Some(draft)
}

fn is_system(scene: &Scene, frame: &Frame) -> bool {
    frame.location.library.is_some_and(|library| scene.is_system(library))
}

/// The loader faulted on a handle that is none of its objects.
fn stale_handle(scene: &Scene, fault: &Received) -> Option<(String, Option<String>)> {
    let open = fault.at.within.as_ref()?;
    let (handle, call) = match open.call {
        Call::Dlsym { handle, .. } => (handle, scene.call_text(&open.call)),
        Call::Dlclose { handle } => (handle, "dlclose".into()),
        _ => return None,
    };
    let state = scene.libraries().by_handle(handle).and_then(|id| scene.libraries().get(id));
    let is_valid =
        [Address(0), RTLD_NEXT].contains(&handle) || state.is_some_and(|state| state.unloaded.is_none());
    scene.frames(&fault.at).first().filter(|frame| !is_valid && is_system(scene, frame))?;
    let name = state.map(|state| scene.library_name(state.id));
    let what = name
        .as_ref()
        .map_or("a handle that is not in the link map, most likely a closed one".into(), |name| {
            format!("the handle of {name}, which had been unloaded")
        });
    let places = scene.places(&open.at);
    Some((format!("{} called {call} on {what}{places}", scene.caller_title(open)), name))
}

fn stale_address(scene: &Scene, fault: &Received) -> Option<(String, Option<String>)> {
    let access =
        fault.access().filter(|access| matches!(access.region, Region::Unmapped | Region::PastMapping))?;
    let gone = scene.unloaded_at(access.location, &fault.at);
    let outside = |frame: &Frame| frame.location.library != access.location.library;
    let user = || scene.actor(scene.own_frames(&fault.at).find(outside), &fault.at);
    let callback = || callback(scene, fault);
    let Some(library) = gone else {
        let mut starts =
            scene.libraries().loaded().skip(1).map(|state| scene.tables.library(state.id).range.start);
        let is_near = starts.any(|start| start.0.abs_diff(access.address.0) < PROCESS_REACH);
        let deed = (access.kind == AccessKind::Execute && is_near).then(callback)??;
        return Some((
            format!("{deed} that is no longer mapped: most likely its library was unloaded"),
            None,
        ));
    };
    let deed = match access.kind {
        AccessKind::Execute => match (callback(), scene.frames(&fault.at).get(1)) {
            (Some(deed), _) => format!("{deed},"),
            (None, Some(caller)) if outside(caller) => format!("{} called", user()),
            (None, _) => "A thread ran".into(),
        },
        _ if access.region != Region::Unmapped => return None,
        AccessKind::Write => format!("{} wrote to", user()),
        _ => format!("{} read", user()),
    };
    let (name, target) = (scene.library_name(library.id), target_name(scene, library, access.location));
    Some((format!("{deed} {target} in {name}, which had been unloaded"), Some(name)))
}

/// Who made the jump, if it was libc or the kernel with a pointer that it had been given earlier.
fn callback(scene: &Scene, fault: &Received) -> Option<String> {
    let callers = scene.frames(&fault.at).get(1..)?;
    let within = fault.at.within.as_ref().map(|open| &open.call);
    let is_in_glibc = |frame: &Frame| {
        frame.location.library.is_some_and(|id| libcs::is_own_library(&scene.library_name(id)))
    };
    Some(if callers.get(1).is_some_and(|frame| frame.kind == FrameKind::Interrupted) {
        "A signal went to a handler".into()
    } else if matches!(within, Some(Call::ExitHandler { .. })) && is_system(scene, callers.first()?) {
        "libc called an exit handler".into()
    } else if fault.at.tid != scene.process.pid && !callers.is_empty() && callers.iter().all(is_in_glibc) {
        "libc called a thread-key destructor".into()
    } else {
        return None;
    })
}
