//! A fault in an unloaded library whose handler did not end the process there, as in Go or after `siglongjmp`.

use ldtrace_model::report::{Confidence, Severity};
use ldtrace_model::tables::LibraryId;

use super::super::draft::Draft;
use super::super::scene::Scene;
use super::reached_unloaded;

pub(super) fn find(scene: &Scene) -> Option<(LibraryId, Draft)> {
    let faults = scene.process.image.signals.remembered_faults();
    let reached = faults.filter_map(|fault| Some((fault, reached_unloaded(scene, &fault.first)?)));
    let (fault, (library, mut draft)) =
        reached.min_by_key(|(fault, (_, draft))| (draft.confidence, fault.first.at.time_ns))?;
    draft.show_fault(scene, fault);
    match scene.process.ending().filter(|_| scene.has_failed_by_itself()) {
        Some(ending) => {
            draft.note(format!("After the handler had run, the process {ending}."));
            // A runtime may give up by raising a signal. A second true fault needs a cause of its own.
            draft.explains_failure =
                scene.process.fatal_fault().is_none_or(|fatal| fatal.first.delivery.sender.is_some());
        }
        None => {
            // A collector or a profiler may try any address on purpose.
            draft.severity =
                if draft.confidence == Confidence::Proven { Severity::Warning } else { Severity::Note };
            draft.note("The process got over this fault.");
        }
    }
    Some((library, draft))
}
