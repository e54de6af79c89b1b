//! A crash in a library that was used before its constructors had run.

use ldtrace_model::event::Call;
use ldtrace_model::report::{Confidence, Kind};

use super::super::draft::Draft;
use super::super::scene::Scene;
use super::culprit;

/// The loader orders constructors by what each library says that it needs.
pub fn find_early_call(scene: &Scene) -> Vec<Draft> {
    let find = || {
        let fault = &scene.process.fatal_fault()?.first;
        let Call::Constructor { library: caller, .. } = fault.at.within.as_ref()?.call else { return None };
        let culprit = culprit(scene, fault)?;
        let callee = scene
            .state_at(culprit.location)
            .filter(|it| !it.is_constructed && it.id != caller && scene.head.core.is_none())?
            .id;
        scene.linkage(callee).filter(|linkage| linkage.has_own_constructors())?;
        let [caller_name, callee_name] = [caller, callee].map(|library| scene.library_name(library));
        let summary = format!(
            "A constructor of {caller_name} used {} before the constructors of {callee_name} had run",
            scene.title(culprit)
        );
        let mut draft = Draft::error(Kind::Crash, Confidence::Likely, summary);
        draft.explain_failure(scene);
        draft.note_provenance(scene, [caller, callee]);
        draft.advise(format!("Link {caller_name} against {callee_name}, or build that state on first use."));
        Some(draft)
    };
    find().into_iter().collect()
}
