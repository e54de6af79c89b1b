//! A fatal fault or abort that no other rule explains.

mod damaged_file;
mod early_call;

pub use damaged_file::find_changed_file;
pub use early_call::find_early_call;

use ldtrace_model::event::Ending;
use ldtrace_model::report::{Confidence, Kind, Severity};
use ldtrace_model::signal::Signal;
use ldtrace_model::tables::Frame;

use super::draft::Draft;
use super::scene::Scene;

use super::symptom::Symptom;
use super::use_after_dlclose::reused_range;
use crate::arch::{Machine, Origin};
use crate::collect::is_runtime_message;
use crate::replay::{Fault, Received};

pub fn find(scene: &Scene) -> Vec<Draft> {
    let Some(fault) = scene.process.fatal_fault() else { return survived_fault(scene).into_iter().collect() };
    let mut draft = match fault.first.delivery.sender {
        Some(sender) if sender != scene.process.pid => {
            let summary = format!(
                "{} did not crash by itself: {} sent it {}",
                scene.process.name(),
                scene.process_name(sender),
                fault.first.delivery.signal
            );
            let mut draft = Draft::error(Kind::Crash, Confidence::Proven, summary);
            let known = if sender == 0 { String::new() } else { format!("The sender was pid {sender}. ") };
            draft.note(known + "The stack only shows what was interrupted.");
            draft
        }
        Some(_) if repeats_a_childs_death(scene, fault) => return Vec::new(),
        _ => own_fault(scene, &fault.first),
    };
    draft.explain_failure(scene);
    if fault.first.delivery.sender.is_none_or(|sender| sender == scene.process.pid) {
        let is_blind = scene.process.has_gap_in_this_program();
        draft.note(reused_range(scene).unwrap_or_else(|| match is_blind {
            _ if scene.head.core.is_some() => {
                "A core does not show what was loaded or closed earlier; `ldtrace run` does.".into()
            }
            true => "Some loader events could not be seen; none that was explains this.".into(),
            false => "No loader event explains this.".into(),
        }));
    }
    // A forked child that tries an instruction is a way to ask what the processor has.
    let parent_succeeded =
        scene.process.parent.is_some_and(|parent| !scene.job.processes[parent].has_failed());
    if fault.first.delivery.signal == Signal::ILL && !scene.process.has_own_program && parent_succeeded {
        draft.severity = Severity::Note;
    }
    vec![draft]
}

fn own_fault(scene: &Scene, fault: &Received) -> Draft {
    let culprit = culprit(scene, fault);
    let caller = culprit.and_then(|culprit| {
        let mut outer = scene.own_frames(&fault.at).skip_while(|frame| *frame != culprit);
        outer.find(|frame| frame.location.library != culprit.location.library)
    });
    let mut summary = headline(scene, fault, culprit);

    // A library's constructor has no caller of its own.
    let is_called = |caller: &Frame| {
        fault
            .at
            .within
            .as_ref()
            .is_none_or(|open| open.at.stack.is_some() && scene.caller_of(open) != Some(*caller))
    };
    let called_by = caller.filter(is_called).map(|caller| scene.actor(Some(caller), &fault.at));
    if let Some(caller) = called_by.filter(|caller| !summary.contains(caller)) {
        summary +=
            &format!(", {} {caller}", if summary.contains("called by") { "from" } else { "called by" });
    }
    summary += &scene.places(&fault.at);

    let mut draft = Draft::error(Kind::Crash, Confidence::Proven, summary);
    if let Some((register, position)) = bad_argument(scene, fault) {
        let frames = scene.frames(&fault.at);
        // A caller in libc or libffi means that a tail call has hidden the real one.
        let is_known = |library| !scene.is_system(library) && !scene.is_machinery(library);
        let passer = frames.get(1).filter(|frame| frame.location.library.is_some_and(is_known));
        let passer = passer.map(|&frame| format!(", passed by {}", scene.title(frame))).unwrap_or_default();
        let function = scene.title_or_program(frames.first().copied());
        draft.note(format!("The bad pointer, in {register}, is argument {position} of {function}{passer}."));
    }
    draft.note_provenance(
        scene,
        [culprit, caller].into_iter().flatten().filter_map(|frame| frame.location.library),
    );
    if let Some(extension) = fault.detail().and_then(|detail| detail.extension.as_ref()) {
        let library = culprit
            .and_then(|frame| frame.location.library)
            .map_or(scene.process.name(), |id| scene.library_name(id));
        draft.advise(format!(
            "Build {library} without {extension}: -march=native targets the machine that compiles it."
        ));
    }
    if let Some(forked) = scene
        .process
        .forked
        .as_ref()
        .filter(|it| !scene.process.has_own_program && !it.lost_threads.is_empty())
    {
        draft.note(format!(
            "This is a child that {} forked from a process with other threads.",
            scene.actor_at(&forked.at)
        ));
    }
    scene.blame_plugins(&fault.at, &mut draft);
    draft
}

/// The register that held the bad pointer, and which integer or pointer argument that is on every path.
fn bad_argument(scene: &Scene, fault: &Received) -> Option<(&'static str, u8)> {
    let (frame, register) = (*scene.frames(&fault.at).first()?, fault.access()?.base_register?);
    let machine = Machine::with_register_count(fault.detail()?.registers.len())?;
    match scene.with_flow(frame, |flow| flow.register_at(frame.location.offset, register))? {
        Origin::Argument(position) => Some((machine.register_names.get(usize::from(register))?, position)),
        _ => None,
    }
}

/// The innermost of the program's own frames. In a runaway recursion that is any frame of the cycle, so
/// the one that comes first in its file stands for them all.
fn culprit(scene: &Scene, fault: &Received) -> Option<Frame> {
    const CYCLE_SAMPLE: usize = 64;
    let frames: Vec<_> = scene.own_frames(&fault.at).take(CYCLE_SAMPLE).collect();
    let repeated = frames.iter().filter(|frame| frames.iter().filter(|other| other == frame).count() > 2);
    let in_cycle = repeated.min_by_key(|frame| (frame.location.library, frame.location.offset));
    in_cycle
        .filter(|_| Symptom::of(fault) == Symptom::StackOverflow)
        .or(frames.iter().find(|&&frame| !scene.is_standard_template(frame)))
        .or(frames.first())
        .copied()
}

fn headline(scene: &Scene, fault: &Received, culprit: Option<Frame>) -> String {
    let (symptom, signal) = (Symptom::of(fault), fault.delivery.signal);
    let is_innermost = scene.frames(&fault.at).first() == culprit.as_ref();
    let who = if is_innermost { scene.title_or_program(culprit) } else { scene.actor(culprit, &fault.at) };
    const UNCAUGHT: &str = "terminate called after throwing an instance of ";
    let extension = fault.detail().and_then(|detail| detail.extension.as_deref()).unwrap_or_default();
    let frames = scene.frames(&fault.at);
    let message = fault.detail().and_then(|detail| detail.abort_message.as_ref()).map(|text| text.to_str());
    let called = frames
        .iter()
        .take_while(|frame| Some(**frame) != culprit)
        .last()
        .filter(|frame| frame.location.library.is_some_and(|library| scene.is_system(library)));
    match (symptom, message) {
        (Symptom::Abort, Some(message)) if message.contains("Assertion") => {
            format!("{signal}: an assertion failed in {who}")
        }
        (Symptom::Abort, Some(message)) if message.starts_with(UNCAUGHT) => {
            format!(
                "{signal}: {who} threw {}, and nothing caught it",
                message[UNCAUGHT.len()..].replace(" what(): ", ":")
            )
        }
        (Symptom::Abort, Some(message)) if is_runtime_message(&message) => {
            format!("{signal}: {who} aborted with \"{message}\"")
        }
        (Symptom::IllegalInstruction, _) if !extension.is_empty() => {
            format!(
                "{signal}: {who} has an instruction of {extension}, which this processor does not support"
            )
        }
        (Symptom::Abort, Some(message)) => format!(
            "{signal}: libc reported \"{}\" to {who}",
            message.trim_matches(['*', ' ']).replace(" ***", "")
        ),
        (Symptom::Abort, None) => format!("{signal}: {who} aborted"),
        (Symptom::Other, _) if fault.delivery.sender.is_some() => format!("{who} raised {signal}"),
        (Symptom::Other, _) => format!("{signal} in {who}"),
        (Symptom::NullCall | Symptom::WildCall, _) => {
            format!("{signal}: {} from {who}", symptom.phrase(fault))
        }
        _ => match called.filter(|_| symptom != Symptom::StackOverflow && culprit.is_some()) {
            Some(&called) => {
                format!("{signal}: {} in {}, called by {who}", symptom.phrase(fault), scene.title(called))
            }
            None => format!("{signal}: {} in {who}", symptom.phrase(fault)),
        },
    }
}

/// Wrappers such as `timeout` and `sudo` pass on how their child died by dying the same way.
fn repeats_a_childs_death(scene: &Scene, fault: &Fault) -> bool {
    let first = &fault.first;
    let calls_abort = scene
        .frames(&first.at)
        .iter()
        .take(4)
        .any(|&frame| scene.function(frame).as_deref() == Some("abort"));
    !calls_abort
        && scene.children().any(|child| child.ending() == Some(Ending::Signal(first.delivery.signal)))
}

/// Virtual machines and probes fault on purpose, so this matters only if the process then failed.
fn survived_fault(scene: &Scene) -> Option<Draft> {
    let faults = scene.process.image.signals.faults().filter(|fault| fault.first.delivery.sender.is_none());
    let fault = faults.max_by_key(|fault| fault.first.at.time_ns).filter(|_| scene.process.has_failed())?;
    let summary = format!(
        "A handler took a fault before the process failed: {}",
        headline(scene, &fault.first, culprit(scene, &fault.first))
    );
    let mut draft = Draft::note_of(Kind::Crash, summary);
    draft.show_fault(scene, fault);
    Some(draft)
}
