//! A load or lookup that failed, and that something links to the process's failure. Most are harmless probing.

mod cause;
mod interpreter;
mod null_result;
mod search;
mod static_tls;
mod undefined;

use std::rc::Rc;

use ldtrace_model::Address;
use ldtrace_model::event::{Call, Ending};
use ldtrace_model::report::{Confidence, Role, Severity};
use ldtrace_model::signal::Signal;
use ldtrace_model::words::file_name;

use super::draft::Draft;
use super::scene::Scene;
use crate::load_error::LoadError;
use crate::replay::{Invocation, LoaderFailure};

const MAX_NOTES: usize = 3;

pub fn find(scene: &Scene) -> Vec<Draft> {
    if !scene.has_failed_by_itself() {
        return Vec::new();
    }
    let rules = [ended_by_loader, null_result::find, last_words, interpreter::find, never_replaced];
    match rules.into_iter().find_map(|rule| rule(scene)) {
        Some(draft) => vec![draft],
        None => {
            let broken = scene
                .process
                .image
                .loader_errors
                .loads
                .iter()
                .rev()
                .filter(|failure| is_there_but_broken(failure));
            let notes = broken.take(MAX_NOTES).map(|failure| {
                let mut draft = cause::explain(scene, failure, Confidence::Proven);
                draft.severity = Severity::Note;
                draft.note("Nothing links this to the failure.");
                draft
            });
            notes.collect()
        }
    }
}

fn ended_by_loader(scene: &Scene) -> Option<Draft> {
    let (process, errors) = (scene.process, &scene.process.image.loader_errors);
    let is_loaders_exit =
        process.image.exit.is_none() && matches!(process.ending(), Some(Ending::Status(1 | 127)));
    let failure = errors.loads.back().filter(|_| errors.is_last_unanswered && is_loaders_exit)?;
    let mut draft = cause::explain(scene, failure, Confidence::Proven);
    draft.explain_failure(scene);
    Some(draft)
}

/// A warning that was printed before an unrelated crash is not what the process died of.
fn chose_to_end(scene: &Scene) -> bool {
    scene.process.fatal_fault().is_none_or(|fault| fault.first.delivery.signal == Signal::ABRT)
}

fn last_words(scene: &Scene) -> Option<Draft> {
    let errors = &scene.process.image.loader_errors;
    let among = |texts: &[ldtrace_model::Text]| {
        let failures = errors.loads.iter().rev().chain(errors.lookups.iter().rev());
        failures
            .filter(|failure| texts.contains(&failure.error) && chose_to_end(scene))
            .find(|failure| !was_loaded_after_all(scene, failure))
    };
    let quoted = among(&errors.last_words.loader_errors).map(|failure| (failure, Confidence::Proven));
    let (failure, confidence) =
        quoted.or_else(|| Some((among(&errors.last_words.named_errors)?, Confidence::Likely)))?;
    let mut draft = cause::explain(scene, first_cause(scene, failure), confidence);
    draft.note(match &errors.last_words.exception {
        Some(exception) => format!("It became the {exception} that ended the process."),
        None => "The process reported this error, and then failed.".into(),
    });
    draft.explain_failure(scene);
    Some(draft)
}

fn opened_path(call: &Invocation) -> Option<String> {
    match &call.call {
        Call::Dlopen { path, .. } => Some(path.to_string()),
        _ => None,
    }
}

/// The `dlopen` that failed just before, if this call was given its null result for a handle.
fn load_behind<'a>(scene: &Scene<'a>, call: &Invocation) -> Option<&'a LoaderFailure> {
    let (Call::Dlsym { handle: Address(0), .. } | Call::Dlclose { handle: Address(0) }) = call.call else {
        return None;
    };
    let errors = &scene.process.image.loader_errors;
    let library_of = |call: &Invocation| scene.caller_of(call).map(|frame| frame.location.library);
    let (open, _) = errors
        .opens
        .iter()
        .rfind(|(open, _)| open.at.time_ns < call.at.time_ns && library_of(open) == library_of(call))?;
    errors.loads.iter().find(|failure| failure.call.as_ref().is_some_and(|call| Rc::ptr_eq(call, open)))
}

fn first_cause<'a>(scene: &Scene<'a>, failure: &'a LoaderFailure) -> &'a LoaderFailure {
    failure.call.as_ref().and_then(|call| load_behind(scene, call)).unwrap_or(failure)
}

fn is_there_but_broken(failure: &LoaderFailure) -> bool {
    let path = failure.call.as_deref().and_then(opened_path);
    path.is_some_and(|path| {
        LoadError::parse(&failure.error.to_str()) != LoadError::Missing { library: &path }
    })
}

fn was_loaded_after_all(scene: &Scene, failure: &LoaderFailure) -> bool {
    let stem = |path: &str| file_name(path).split(".so").next().unwrap_or_default().to_owned();
    let wanted = failure.call.as_deref().and_then(opened_path).map(|path| stem(&path));
    let mut later = scene
        .process
        .image
        .loader_errors
        .opens
        .iter()
        .filter(|(open, succeeded)| *succeeded && open.at.time_ns > failure.at.time_ns);
    wanted.is_some() && later.any(|(open, _)| opened_path(open).map(|path| stem(&path)) == wanted)
}

/// A list of fallbacks ends with its first success. A scan of plugins goes on, and one cannot stand in for another.
fn had_fallback(scene: &Scene, failed: &Invocation) -> bool {
    let function = |call: &Invocation| {
        scene.caller_of(call).map(|frame| (frame.location.library, scene.symbol(frame).map(|it| it.start)))
    };
    let same_caller =
        scene.process.image.loader_errors.opens.iter().filter(|(open, _)| function(open) == function(failed));
    let attempts: Vec<_> = same_caller.collect();
    // All of Python's loads come from one function, and are not alternatives.
    let line = scene.script_line(&failed.at);
    let attempts: Vec<_> = attempts
        .into_iter()
        .filter(|(open, _)| line.is_none() || open.at.time_ns >= failed.at.time_ns)
        .collect();
    let first_success = attempts.iter().position(|(_, succeeded)| *succeeded);
    first_success.is_some_and(|index| {
        line.is_some() || (index + 1 == attempts.len() && attempts[index].0.at.time_ns > failed.at.time_ns)
    })
}

fn never_replaced(scene: &Scene) -> Option<Draft> {
    let (errors, end) = (&scene.process.image.loader_errors, scene.end()?);
    let words = &errors.last_words;
    if !chose_to_end(scene) || (words.exception.is_some() && !words.may_follow_failed_load) {
        return None;
    }
    // Python code takes a module's place unseen, so a script must at least complain.
    let may_be_replaced =
        |failure: &LoaderFailure| scene.script_line(&failure.at).is_some() && !words.may_follow_failed_load;
    // A runtime that got through its start-up has done without that plugin.
    let was_tolerated = |failure: &LoaderFailure| {
        let runtime = failure.at.open_calls().filter(|open| open.runtime_function().is_some()).last();
        let is_stock = scene
            .own_frames(&failure.at)
            .next()
            .and_then(|it| it.location.library)
            .is_some_and(|id| scene.is_packaged(id))
            && scene.script_line(&failure.at).is_none();
        runtime.map_or(is_stock && failure.at.within.is_some(), |call| !end.is_inside(call))
            || scene.standing.role == Role::Launcher
    };
    let failure = errors.loads.iter().rfind(|failure| {
        is_there_but_broken(failure)
            && !was_tolerated(failure)
            && !may_be_replaced(failure)
            && !was_loaded_after_all(scene, failure)
            && failure.call.as_ref().is_some_and(|call| !had_fallback(scene, call))
    })?;
    let mut draft = cause::explain(scene, failure, Confidence::Likely);
    draft.note("No other library was loaded in its place, and the process then failed.");
    draft.explain_end(scene);
    Some(draft)
}
