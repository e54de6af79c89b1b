//! A program that exists, but that the kernel could not start for want of its loader or interpreter.

use ldtrace_model::event::{Ending, MissingInterpreter};
use ldtrace_model::report::{Confidence, Kind, Severity};
use ldtrace_ui::shell_word;

use super::super::draft::Draft;
use super::super::scene::Scene;
use crate::replay::{Moment, Process};

pub(super) fn find(scene: &Scene) -> Option<Draft> {
    let (missing, at) = missing_in(scene.process).filter(|_| scene.process.fatal_fault().is_none())?;
    let (program, needer) = (missing.program.file_name(), missing.needer.to_string());
    let named = missing.interpreter.to_str();
    let interpreter = named.trim_end_matches('\r');
    let who =
        if missing.needer == missing.program { "it".into() } else { format!("its interpreter {needer}") };
    let (cause, advice) = if interpreter != named {
        (
            format!("names the interpreter {interpreter} with a carriage return after it"),
            format!("The script has Windows line endings. Convert them: `dos2unix {}`.", shell_word(&needer)),
        )
    } else if missing.is_script {
        (
            format!("needs the interpreter {interpreter}, which was not found"),
            format!("Install it, or correct the #! line of {needer}. A virtual environment cannot be moved."),
        )
    } else {
        (
            format!("needs the loader {interpreter}, which was not found"),
            format!(
                "{needer} was built for another libc, word size or system. Install that loader, inside the chroot or container if there is one, or build it here."
            ),
        )
    };
    let is_passed_on = ancestors(scene).all(|ancestor| ancestor.ending() == scene.process.ending());
    let confidence = if is_passed_on { Confidence::Proven } else { Confidence::Likely };
    let mut draft =
        Draft::error(Kind::LoadFailure, confidence, format!("{program} could not start: {who} {cause}"));
    draft.clue("failed", format!("execve of {}: No such file or directory", missing.program), at);
    draft.note(format!("{} does exist: that error is about the file that it needs.", missing.program));
    draft.advise(advice);
    draft.explain_failure(scene);
    if !has_ended_the_job(scene) {
        draft.severity = Severity::Note;
    }
    Some(draft)
}

/// After `#!/usr/bin/env`, it is `env` that fails to find the interpreter.
fn missing_in(process: &Process) -> Option<(MissingInterpreter, &Moment)> {
    let (errors, program) = (&process.image.loader_errors, &process.program);
    if let Some((missing, at)) = &errors.missing_interpreter {
        return Some((MissingInterpreter::clone(missing), at));
    }
    let (sought, at) = errors.sought_with_return.as_ref()?;
    // The kernel passes the rest of the script's first line, and then the script.
    let [_, interpreter, script, ..] = &program.arguments[..] else { return None };
    (*script == program.path && interpreter.file_name() == sought.file_name()).then(|| {
        let (program, needer) = (script.clone(), script.clone());
        (MissingInterpreter { program, needer, interpreter: interpreter.clone(), is_script: true }, at)
    })
}

fn ancestors<'a>(scene: &Scene<'a>) -> impl Iterator<Item = &'a Process> {
    let job = scene.job;
    job.ancestors(scene.index).map(|index| &job.processes[index])
}

/// Scripts try programs that may not run. Each ancestor must have given up, and not for a later child's failure.
fn has_ended_the_job(scene: &Scene) -> bool {
    let gave_up = |process: &Process| matches!(process.ending(), Some(Ending::Status(1..)));
    let lineage = std::iter::once(scene.index).chain(scene.job.ancestors(scene.index));
    lineage.map(|index| &scene.job.processes[index]).all(|child| {
        let siblings = child.parent.into_iter().flat_map(|parent| scene.kin.children_of(parent));
        let last_to_fail = siblings.rev().find(|it| gave_up(it) || it.fatal_fault().is_some());
        gave_up(child)
            && child.fatal_fault().is_none()
            && last_to_fail.is_none_or(|last| std::ptr::eq(last, child) || missing_in(last).is_some())
    })
}
