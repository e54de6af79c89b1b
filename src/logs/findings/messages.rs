//! Failures that a runtime put into words itself.

use ldtrace_model::report::{Confidence, Kind};
use ldtrace_model::signal::Signal;

use super::groups::Group;
use super::{Draft, crash, stack};
use crate::logs::facts::{Log, Meaning, Message};

/// How far below a message the report of its abort may be.
const NEAR_LINES: usize = 30;
/// Ranks repeat one another, so the first few messages are all that an abort is compared with.
const MAX_COMPARED: usize = 64;

pub fn find<'a>(log: &'a Log, groups: &[Group]) -> Vec<Draft<'a>> {
    let drafts = log.messages.iter().enumerate().filter_map(|(index, message)| {
        let mut draft = draft(message)?;
        if let Some(abort) =
            groups.iter().take_while(|_| index < MAX_COMPARED).find(|group| led_to(message, group))
        {
            crash::show_fault(&abort.crash, &mut draft);
        }
        Some(draft)
    });
    drafts.collect()
}

/// Whether the abort is only the end of a failure that has its own finding.
pub fn explains(log: &Log, group: &Group) -> bool {
    log.messages.iter().take(MAX_COMPARED).any(|message| led_to(message, group))
}

fn led_to(message: &Message, group: &Group) -> bool {
    let (crash, line) = (&group.crash, message.origin.line);
    ![Meaning::Abort, Meaning::ExecFault].contains(&message.meaning)
        && (crash.signal, &crash.message) == (Some(Signal::ABRT), &None)
        && (line..line + NEAR_LINES).contains(&crash.origin.line)
}

fn draft(message: &Message) -> Option<Draft<'_>> {
    let (kind, confidence, summary, advice) = match &message.meaning {
        Meaning::Abort => return None,
        Meaning::MpiAfterFinalize { function, or_before_init } => (
            Kind::PrematureFini,
            if *or_before_init { Confidence::Likely } else { Confidence::Proven },
            format!("{} was called after MPI_Finalize{}", function.as_deref().unwrap_or("An MPI function"), if *or_before_init { ", or before MPI_Init" } else { "" }),
            "The usual caller is a destructor or exit handler. To see which: ldtrace run -- COMMAND",
        ),
        Meaning::MpiError { function } => (
            Kind::Crash,
            Confidence::Proven,
            format!("MPI ended the job for an error in {function}"),
            "The lines before MPI's message often give the reason. To see what led up to it: ldtrace run -- COMMAND",
        ),
        Meaning::SecondOpenMp { second, first } => (
            Kind::DuplicateLibrary,
            Confidence::Proven,
            format!("Two OpenMP runtimes are in one process: {second} started, and found {first} running"),
            "Keep one of them; KMP_DUPLICATE_LIB_OK only hides the conflict. To see who loads each: ldtrace run -- COMMAND",
        ),
        Meaning::ExecFault => (
            Kind::ForkHazard,
            Confidence::Likely,
            "exec failed with EFAULT in a child of Python's subprocess, as when a library's thread changes the environment after fork".into(),
            "Pass env= to subprocess, so that exec does not read environ. To see who changes it: ldtrace run -- COMMAND",
        ),
    };
    let mut draft = Draft::error(kind, confidence, summary, vec![&message.origin]);
    draft.clue("reported", &message.text, message.origin.line).stack = stack::shown_python(&message.python);
    draft.advise(advice);
    Some(draft)
}
