//! A crash in a library whose file is cut short, or was written to while it was loaded.

use ldtrace_model::event::AccessKind;
use ldtrace_model::report::{Confidence, Kind};
use ldtrace_probes::layout::PAGE;

use super::super::draft::Draft;
use super::super::scene::Scene;
use super::super::symptom::Symptom;
use super::{culprit, headline};

/// Writing to a mapped file changes the code under the process, and truncating it also undoes its relocations.
pub fn find_changed_file(scene: &Scene) -> Vec<Draft> {
    const NEAREST_FRAMES: usize = 4;
    let find = || {
        let fault = &scene.process.fatal_fault()?.first;
        let places = scene.frames(&fault.at).iter().take(NEAREST_FRAMES).map(|frame| frame.location);
        let involved: Vec<_> =
            places.chain(fault.access().map(|access| access.location)).map(|place| place.library).collect();
        // A slot that has lost its relocation holds an address in the file.
        let is_unrelocated = |library| {
            let range = &scene.tables.library(library).range;
            fault.access().is_some_and(|access| {
                // Data in the first page is a null pointer's, but a small library has its PLT there.
                let lowest = if access.kind == AccessKind::Execute { 1 } else { PAGE as u64 };
                (lowest..range.end.0.saturating_sub(range.start.0)).contains(&access.address.0)
            })
        };
        let changed = &fault.detail().filter(|_| fault.delivery.sender.is_none())?.changed_files;
        let &(id, size) = changed
            .iter()
            .find(|&&(library, _)| involved.contains(&Some(library)) || is_unrelocated(library))?;
        let (library, symptom) = (scene.tables.library(id), Symptom::of(fault));
        let before = library.identity.map_or(size, |identity| identity.size);
        let is_truncated = size < before && symptom == Symptom::MissingFilePage;
        let (deed, confidence) =
            if is_truncated { ("truncated", Confidence::Proven) } else { ("rewritten", Confidence::Likely) };
        let headline = headline(scene, fault, culprit(scene, fault));
        let summary =
            format!("{} was {deed} while it was loaded, and then came {headline}", library.short_name());
        let mut draft = Draft::error(Kind::Crash, confidence, summary);
        draft.explain_failure(scene);
        draft.note(match scene.head.core {
            Some(_) => "What the loader had written in its dynamic section is gone.".into(),
            None if size == before => {
                "The file kept its size, but was written to after it was loaded.".into()
            }
            None => format!("The file had {before} bytes when it was loaded, and {size} at the fault."),
        });
        draft.note_provenance(scene, [id]);
        draft.advise(
            "Write the new file under another name and rename it, as mv and install do; cp writes in place.",
        );
        Some(draft)
    };
    find().or_else(|| short_file(scene)).into_iter().collect()
}

/// The loader maps what the headers promise, and faults where the file ends.
fn short_file(scene: &Scene) -> Option<Draft> {
    let fault = Some(&scene.process.fatal_fault()?.first)
        .filter(|fault| Symptom::of(fault) == Symptom::MissingFilePage)?;
    let library = scene.tables.library(fault.access()?.location.library?);
    let file = scene.names.file(library)?;
    let needed =
        file.segments.iter().map(|segment| segment.file_offset.saturating_add(segment.file_bytes)).max()?;
    let (name, size) = (library.short_name(), Some(file.identity.size).filter(|&size| size < needed)?);
    let summary = format!(
        "{name} is cut short: it has {size} of the {needed} bytes that its headers promise, so touching the rest gave SIGBUS"
    );
    let mut draft = Draft::error(Kind::Crash, Confidence::Proven, summary);
    draft.explain_failure(scene);
    draft.advise(format!(
        "Install {} again. A full disk, or a copy that is still being written, leaves such a file.",
        library.path
    ));
    Some(draft)
}
