//! A pointer into an unloaded library reached the library that was loaded in its place.

use ldtrace_model::Address;
use ldtrace_model::event::Call;
use ldtrace_model::report::{Confidence, Kind};
use ldtrace_model::tables::{Frame, LibraryId, Location};

use super::super::draft::Draft;
use super::super::scene::Scene;
use super::{keep_loaded, leftovers, show_life, target_name, unloader};
use crate::elf::FrameTables;
use crate::replay::{LibraryState, Received};

/// How far code may run from a pointer that lands outside any function.
const STRAY_REACH: u64 = 64;
const NEAREST_FRAMES: usize = 16;

pub(super) fn find(scene: &Scene, fault: &Received) -> Option<(LibraryId, Draft)> {
    let frames = scene.frames(&fault.at);
    let entered = frames.iter().enumerate().take(NEAREST_FRAMES).filter(|&(index, frame)| {
        frames.get(index + 1).is_none_or(|caller| caller.location.library != frame.location.library)
    });
    let unloaded = || scene.libraries().all().rev().filter(|library| library.unloaded.is_some());
    let (index, old, pointer) = entered.into_iter().find_map(|(index, &frame)| {
        let new = scene.state_at(frame.location).filter(|new| !is_own_entry(scene, new, fault))?;
        let mut earlier = unloaded().filter(|old| took_over(scene, old, new));
        earlier.find_map(|old| {
            Some((index, old, stale_pointers(scene, old).find(|&it| leads_to(scene, it, frame, new))?))
        })
    })?;

    let (name, new) = (scene.library_name(old.id), frames[index].location.library?);
    let target = place_in(scene, old, pointer);
    let summary = format!(
        "{} called {} of {name} after {} had unloaded it, and landed in {}, which had taken its addresses",
        scene.actor(
            frames[index + 1..]
                .iter()
                .copied()
                .find(|it| it.location.library.is_some_and(|id| !scene.is_system(id))),
            &fault.at
        ),
        target_name(scene, old, target),
        unloader(scene, old),
        scene.title(frames[index]),
    );
    let mut draft = Draft::error(Kind::UseAfterDlclose, Confidence::Likely, summary);
    show_life(scene, old, &mut draft);
    if let Some(lookup) = old.lookups.iter().find(|lookup| lookup.result == pointer) {
        draft.clue(
            "looked up",
            format!("{} returned {pointer}", scene.call_text(&lookup.call.call)),
            &lookup.call.at,
        );
    }
    if let Some(left) =
        scene.process.image.callbacks.leftovers.iter().find(|it| it.registration.target == target)
    {
        leftovers::show(scene, &left.registration, &mut draft);
    }
    if let Some(call) = scene.libraries().get(new).and_then(|new| scene.loading_call(new)) {
        draft.clue(
            "replaced",
            format!("{} was mapped there; nobody looked that address up in it", scene.library_name(new)),
            &call.at,
        );
    }
    draft.explain_failure(scene);
    draft.advise(keep_loaded(&name));
    draft.advise("To prove it, run again with --quarantine.");
    Some((old.id, draft))
}

/// A stale call that returns leaves no trace, so all that can be said is that it was possible.
pub fn reused_range(scene: &Scene) -> Option<String> {
    let mut unloaded =
        scene.libraries().all().rev().filter(|old| old.unloaded.is_some() && !scene.is_packaged(old.id));
    let (old, new, pointer) = unloaded.find_map(|old| {
        let new = scene.libraries().loaded().find(|new| took_over(scene, old, new))?;
        Some((
            old,
            new,
            stale_pointers(scene, old).find(|it| scene.tables.library(new.id).range.contains(it))?,
        ))
    })?;
    let target = place_in(scene, old, pointer);
    let [old_name, new_name] = [old.id, new.id].map(|id| scene.library_name(id));
    let function = target_name(scene, old, target);
    Some(format!(
        "{new_name} took the addresses of {old_name}, so a stale pointer to its {function} would have run other code. --quarantine tells whether one did."
    ))
}

fn place_in(scene: &Scene, library: &LibraryState, pointer: Address) -> Location {
    Location {
        library: Some(library.id),
        offset: pointer.0.wrapping_sub(scene.tables.library(library.id).bias),
    }
}

/// The loader calls constructors and destructors at their true addresses.
fn is_own_entry(scene: &Scene, library: &LibraryState, fault: &Received) -> bool {
    let is_hook = |call: &Call| matches!(*call, Call::Constructor { library: id, .. } | Call::Destructor { library: id, .. } if id == library.id);
    scene.is_system(library.id) || fault.at.open_calls().any(|open| is_hook(&open.call))
}

fn took_over(scene: &Scene, old: &LibraryState, new: &LibraryState) -> bool {
    let [before, after] = [old.id, new.id].map(|id| scene.tables.library(id));
    let is_same_again = (before.identity, before.bias) == (after.identity, after.bias);
    let overlaps = before.range.start < after.range.end && after.range.start < before.range.end;
    overlaps
        && !is_same_again
        && old.unloaded.as_ref().is_some_and(|unloaded| unloaded.time_ns <= new.loaded.time_ns)
}

/// The addresses of its code that are known to have been handed out.
fn stale_pointers<'a>(scene: &'a Scene, old: &'a LibraryState) -> impl Iterator<Item = Address> {
    let library = scene.tables.library(old.id);
    let is_code = |pointer: &Address| {
        let segment =
            scene.names.file(library).and_then(|file| file.segment_at(pointer.0.wrapping_sub(library.bias)));
        segment.is_some_and(|segment| segment.is_executable)
    };
    let left =
        scene.process.image.callbacks.leftovers.iter().filter(|it| it.library == old.id && !it.was_replaced);
    let left = left.map(|it| scene.tables.address_of(it.registration.target));
    old.lookups.iter().map(|lookup| lookup.result).chain(left).filter(is_code)
}

fn leads_to(scene: &Scene, pointer: Address, frame: Frame, new: &LibraryState) -> bool {
    let library = scene.tables.library(new.id);
    let (offset, position) = (pointer.0.wrapping_sub(library.bias), frame.lookup_offset());
    let function = scene.names.file(library).and_then(|file| FrameTables::of(file)?.function_at(position));
    let is_in_function = |address: Address| {
        function.as_ref().is_some_and(|it| it.contains(&address.0.wrapping_sub(library.bias)))
    };
    let registered = scene.process.image.callbacks.all().filter(|it| it.library == Some(new.id));
    let mut handed_out =
        new.lookups.iter().map(|it| it.result).chain(registered.map(|it| scene.tables.address_of(it.target)));
    (is_in_function(pointer) || position.wrapping_sub(offset) < STRAY_REACH)
        && !handed_out.any(|it| it == pointer || is_in_function(it))
}
