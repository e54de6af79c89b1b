//! Links a fault at NULL to the `dlsym` or `dlopen` that returned it.

use ldtrace_model::report::{Confidence, Kind};
use ldtrace_model::tables::Frame;

use super::super::draft::Draft;
use super::super::scene::Scene;
use super::super::symptom::Symptom;
use super::{cause, first_cause, load_behind};
use crate::arch::{Origin, Place};
use crate::load_error::LoadError;
use crate::replay::{LoaderFailure, Received};
use crate::symbols::demangle;

/// How many wrappers a result is followed out of.
const WRAPPERS: usize = 3;
const MAX_RIVALS: usize = 3;

/// The function that used a null pointer, and where it had it from.
struct Use {
    frame: Frame,
    origin: Option<Origin>,
    is_call: bool,
}

pub(super) fn find(scene: &Scene) -> Option<Draft> {
    let fault = &scene.process.fatal_fault()?.first;
    if let Some(load) = fault.at.within.as_ref().and_then(|call| load_behind(scene, call)) {
        let mut draft = cause::explain(scene, load, Confidence::Proven);
        draft.note("Its null result was then used as a handle.");
        draft.explain_failure(scene);
        return Some(draft);
    }
    if Symptom::of(fault) == Symptom::WildCall {
        return unbound_call(scene, fault);
    }
    let used = null_use(scene, fault)?;
    let import = imported(scene, &used);
    if let Some((symbol, false)) = &import {
        let summary = format!(
            "{} called {symbol}, a weak symbol that no loaded library defines",
            scene.title(used.frame)
        );
        let mut draft = Draft::error(Kind::LoadFailure, Confidence::Proven, summary);
        draft.explain_failure(scene);
        draft.advise(format!(
            "Test {symbol} before calling it, or link the library that defines it with -Wl,--no-as-needed."
        ));
        return Some(draft);
    }
    // A call into another library says nothing of the pointer that it then jumped through.
    let used = Use { origin: used.origin.filter(|_| import.is_none()), ..used };
    let lookups = scene.process.image.loader_errors.lookups.iter().rev();
    let mut linked: Vec<_> =
        lookups.filter_map(|lookup| Some((link(scene, lookup, &used)?, lookup))).collect();
    linked.sort_by_key(|(confidence, _)| *confidence);
    let &(confidence, lookup) = linked.first()?;
    let root = first_cause(scene, lookup);
    // The entries of a table that a loop fills cannot be told apart.
    let rivals = linked.iter().take(if confidence == Confidence::Proven { 1 } else { MAX_RIVALS });
    let mut symbols: Vec<_> =
        rivals.rev().map(|(_, it)| demangle(LoadError::parse(&it.error.to_str()).subject())).collect();
    symbols.dedup();
    let symbol = symbols.join(" or ");
    let mut draft = cause::explain(scene, root, confidence);
    let verb = if used.is_call { "called" } else { "used" };
    draft.summary = format!(
        "{} {verb} the NULL that dlsym returned for {symbol}: {}",
        scene.title(used.frame),
        draft.summary
    );
    if !std::ptr::eq(root, lookup) {
        draft.clue("looked up", format!("{symbol}, with that null result for a handle"), &lookup.at);
    }
    draft.explain_failure(scene);
    draft.advise("Check the result of dlsym before it is used.");
    scene.blame_plugins(&fault.at, &mut draft);
    Some(draft)
}

fn unbound_call(scene: &Scene, fault: &Received) -> Option<Draft> {
    let frame = *scene.frames(&fault.at).get(1).filter(|_| !scene.libc().checks_lazy_calls)?;
    let origin = scene.with_flow(frame, |flow| flow.pointer_called_before(frame.location.offset));
    let (symbol, false) = imported(scene, &Use { frame, origin, is_call: true })? else { return None };
    let summary = format!("{} called {symbol}, which no loaded library defines", scene.title(frame));
    let mut draft = Draft::error(Kind::LoadFailure, Confidence::Proven, summary);
    draft.explain_failure(scene);
    draft.note(format!("Under RTLD_LAZY, {} leaves such a call pointing nowhere.", scene.libc().name));
    draft.advise(format!("Link the library that defines {symbol}. RTLD_NOW makes this fail at the load."));
    Some(draft)
}

/// The symbol that the call went to, if it was an import, and whether any library defines it.
fn imported(scene: &Scene, used: &Use) -> Option<(String, bool)> {
    let Some(Origin::Loaded(Place::Variable(slot))) = used.origin.filter(|_| used.is_call) else {
        return None;
    };
    let symbol = scene
        .linkage(used.frame.location.library?)?
        .references(|_| true)
        .find(|reference| reference.slot == slot)?
        .symbol;
    let is_defined = scene
        .libraries()
        .loaded()
        .any(|it| scene.linkage(it.id).is_none_or(|linkage| linkage.definition(symbol).is_some()));
    Some((demangle(&String::from_utf8_lossy(symbol.name)), is_defined))
}

fn null_use(scene: &Scene, fault: &Received) -> Option<Use> {
    let is_call = match Symptom::of(fault) {
        Symptom::NullCall => true,
        Symptom::NullAccess { .. } => false,
        _ => return None,
    };
    let frame = *scene.frames(&fault.at).get(usize::from(is_call))?;
    let origin = scene.with_flow(frame, |flow| match is_call {
        true => flow.pointer_called_before(frame.location.offset),
        false => flow.register_at(frame.location.offset, fault.access()?.base_register?),
    });
    Some(Use { frame, origin, is_call })
}

/// Follows the result from the `dlsym` out through its callers, and compares where it went with where the null came from.
fn link(scene: &Scene, lookup: &LoaderFailure, used: &Use) -> Option<Confidence> {
    let callers: Vec<_> = scene.own_frames(&lookup.at).collect();
    let is_users = |frame: &Frame| frame.location.library == used.frame.location.library;
    let (mut stored, mut is_tested, mut goes_anywhere) = (Vec::new(), false, false);
    for caller in callers.iter().take(WRAPPERS) {
        let Some(fate) = scene.with_flow(*caller, |flow| Some(flow.fate_of_result(caller.location.offset)))
        else {
            break;
        };
        if is_users(caller) && used.origin == Some(Origin::Result(caller.location.offset)) {
            return Some(Confidence::Proven);
        }
        // An address in one file says nothing about another.
        stored.extend(fate.stored.into_iter().map(|place| (place, is_users(caller))));
        is_tested |= fate.is_tested;
        goes_anywhere |= fate.is_handed_back;
        if !fate.is_returned {
            break;
        }
    }
    // A wrapper may hand the result back through a pointer, for its caller to store.
    let copier = callers.iter().take(WRAPPERS + 1).skip(1).filter(|caller| is_users(caller));
    let copies: Vec<_> = copier
        .filter_map(|&caller| scene.with_flow(caller, |flow| Some(flow.next_stores(caller.location.offset))))
        .flatten()
        .collect();

    match used.origin {
        Some(Origin::Loaded(place @ Place::Field(_))) if stored.iter().any(|(it, _)| *it == place) => {
            Some(Confidence::Likely)
        }
        Some(Origin::Loaded(place))
            if stored.contains(&(place, true)) || (goes_anywhere && copies.contains(&place)) =>
        {
            Some(Confidence::Proven)
        }
        _ if !used.is_call => None,
        Some(Origin::Result(_)) => None,
        Some(Origin::Loaded(Place::Variable(_)))
            if stored.iter().any(|it| matches!(it, (Place::Variable(_), true))) =>
        {
            None
        }
        Some(Origin::Loaded(Place::Field(_)))
            if !goes_anywhere && stored.iter().any(|it| matches!(it.0, Place::Field(_))) =>
        {
            None
        }
        // A result that was tested and not kept cannot have been called.
        _ if is_tested && stored.is_empty() => None,
        _ => (callers.iter().take(WRAPPERS + 1).any(is_users) || !is_tested).then_some(Confidence::Likely),
    }
}
