//! Two unrelated libraries define one name, and a reference got the wrong one.

use ldtrace_model::report::{Confidence, Kind, Severity};

use super::clash::{self, Clash};
use super::draft::Draft;
use super::duplicate_library::are_copies;
use super::scene::Scene;
use crate::replay::Destruction;

const MAX_NOTES: usize = 3;

pub fn find(scene: &Scene) -> Vec<Draft> {
    let destructions = &scene.process.image.destructions;
    let twice = destructions.twice.iter().take(MAX_NOTES).map(|pair| destroyed_twice(scene, pair));
    let early = destructions.foreign.iter().filter_map(|destruction| destroyed_by_plugin(scene, destruction));
    let mut drafts: Vec<_> = twice.chain(early).collect();

    let clashes = clash::clashes(scene, |binding| !are_copies(scene, binding.winner, binding.intended));
    match clashes.first().filter(|clash| clash.link.is_some()) {
        Some(first) => drafts.push(linked(scene, first, &clashes)),
        None => {
            let own = clashes.iter().filter(|it| {
                !scene.is_packaged(it.binding.referrer) && !scene.is_system(it.binding.intended)
            });
            drafts.extend(
                own.take(MAX_NOTES).map(|clash| Draft::note_of(Kind::SymbolClash, clash.sentence(scene))),
            );
        }
    }
    drafts
}

fn linked(scene: &Scene, clash: &Clash, all: &[Clash]) -> Draft {
    let mut draft = clash.blame(scene, Kind::SymbolClash, clash.sentence(scene), all);
    let [winner, _, referrer] = clash.libraries().map(|library| scene.library_name(library));
    let symbol = clash.symbol();
    draft.advise(match (scene.is_system(clash.binding.winner), clash.binding.intended == clash.binding.referrer) {
        _ if clash.binding.symbol.as_bytes().starts_with(b"_ZT") => "Two different classes have this name. Rename one, or put it in a namespace.".into(),
        _ if clash.won.is_data && symbol.ends_with('_') => format!("If {symbol} is a Fortran COMMON block, give it one layout everywhere, or rename one."),
        (true, _) => format!("Rename {symbol}, or make it static."),
        (_, true) => format!("Make {symbol} static or hidden in {winner} or {referrer}, or link {referrer} with -Wl,-Bsymbolic."),
        _ => format!("Make {symbol} static or hidden in {winner}, or keep {winner} out of the global scope."),
    });
    draft
}

fn variable(scene: &Scene, destruction: &Destruction) -> String {
    scene
        .function(ldtrace_model::tables::Frame::at(destruction.object))
        .unwrap_or_else(|| "a variable".into())
}

fn destroyed_twice(scene: &Scene, [first, second]: &[Destruction; 2]) -> Draft {
    let (name, [one, other]) = (variable(scene, first), [first, second].map(|it| scene.library_name(it.by)));
    let summary = format!(
        "{one} and {other} both define {name}; the loader gave them one copy, and each constructed and destroyed it"
    );
    let mut draft = Draft::error(Kind::SymbolClash, Confidence::Proven, summary);
    for destruction in [first, second] {
        draft.clue(
            "destroyed",
            format!("{} by {}", scene.title_at(destruction.object), scene.library_name(destruction.by)),
            &destruction.call.at,
        );
    }
    match scene.process.fatal_fault().map(|fault| &fault.first.at) {
        Some(fault) if fault.is_inside(&second.call) => draft.explain_failure(scene),
        Some(fault) if fault.time_ns > second.call.at.time_ns => {
            draft.confidence = Confidence::Likely;
            draft.explain_failure(scene);
        }
        _ if scene.is_packaged(first.by) && scene.is_packaged(second.by) => draft.severity = Severity::Note,
        _ => draft.severity = Severity::Warning,
    }
    draft.note_provenance(scene, [first.by, second.by]);
    draft.advise(format!(
        "Put the code that defines {name} in one shared library, or build both with -fvisibility=hidden."
    ));
    draft
}

fn destroyed_by_plugin(scene: &Scene, destruction: &Destruction) -> Option<Draft> {
    let (fault, owner) = (&scene.process.fatal_fault()?.first.at, destruction.object.library?);
    let name = variable(scene, destruction);
    let is_involved = scene.own_frames(fault).take(3).any(|frame| frame.location.library == Some(owner));
    let [plugin, host] = [destruction.by, owner].map(|library| scene.library_name(library));
    let summary = format!(
        "{plugin} and {host} both define {name}; the loader gave them one copy, which unloading {plugin} destroyed"
    );
    let mut draft = Draft::error(Kind::SymbolClash, Confidence::Likely, summary);
    let close = destruction.call.at.open_calls().find(|open| open.at.stack.is_some())?;
    draft.clue("destroyed", scene.title_at(destruction.object), &close.at);
    draft.explain_failure(scene);
    draft.advise(format!("Define {name} in only one of them, or build {plugin} with -fvisibility=hidden."));
    is_involved.then_some(draft)
}
