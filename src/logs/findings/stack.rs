//! Shows a logged stack, and says where its names came from.

use std::collections::BTreeSet;

use ldtrace_model::Address;
use ldtrace_model::report;
use ldtrace_model::words::{brief_name, file_name};

use super::groups::Group;
use super::{Draft, lines, listed};
use crate::logs::facts::Crash;
use crate::logs::frame::Frame;
use crate::rules::{MAX_TITLE_NAME_CHARS, with_source};

/// `function (library)`, with nothing that varies from process to process.
pub fn title(frame: &Frame) -> String {
    let is_glibc = frame.is_glibc();
    let name = brief_name(if is_glibc { frame.plain_name() } else { frame.name() }, MAX_TITLE_NAME_CHARS);
    let source = frame.file.as_deref().filter(|_| !is_glibc).map(file_name);
    match (name.is_empty(), frame.library().or(source), frame.offset) {
        (false, Some(place), _) => format!("{name} ({place})"),
        (false, None, _) => name,
        (true, Some(library), Some(offset)) => format!("{library}+{offset:#x}"),
        (true, Some(library), None) => format!("unnamed code of {library}"),
        (true, None, _) => "unnamed code".into(),
    }
}

/// The place of the innermost frame outside libc and the language runtimes.
pub fn culprit(frames: &[Frame]) -> Option<usize> {
    frames.iter().position(|frame| !frame.is_system() && !frame.is_nowhere())
}

pub fn shown(frames: &[Frame]) -> Vec<report::Frame> {
    let mut shown = Vec::new();
    for (index, frame) in frames.iter().enumerate() {
        let caller = frames.get(index + 1);
        let is_start = |frame: &Frame| {
            frame.name() == "_start" || frames.last() == Some(frame) && frame.function.is_none()
        };
        let is_start_up = index > 0 && frames[index - 1].name().contains("libc_start") && is_start(frame);
        let was_called_by_program =
            caller.is_some_and(|caller| !caller.is_glibc()) && !frame.name().contains("libc_start");
        let tells_the_story =
            index == 0 || was_called_by_program || frame.interrupted || frame.plain_name() == "exit";
        let physical = report::Frame {
            // A report would show an address in the process as one in the file.
            function: frame
                .function
                .clone()
                .or((frame.path.is_some() && frame.offset.is_none()).then(|| "??".into())),
            library: frame.library().map(Into::into),
            address: Address(frame.offset.or(frame.address).unwrap_or(0)),
            file: frame.file.clone(),
            line: frame.line,
            plumbing: is_start_up || frame.is_glibc() && !tells_the_story,
            ..report::Frame::default()
        };
        let first = shown.len();
        shown.extend(if frame.source.is_empty() {
            vec![physical]
        } else {
            with_source(physical, frame.source.to_vec())
        });
        shown[first].interrupted = frame.interrupted;
        shown[first].omitted_before = Some(frame.omitted_before).filter(|&count| count > 0);
    }
    shown
}

pub fn shown_python(frames: &[Frame]) -> Vec<report::Frame> {
    let show = |frame: &Frame| report::Frame {
        function: frame.function.clone().or(Some("?".into())),
        python: true,
        file: frame.file.clone(),
        line: frame.line,
        plumbing: frame.file.as_deref().is_some_and(|file| file.starts_with("<frozen")),
        ..report::Frame::default()
    };
    frames.iter().map(show).collect()
}

/// What a reader could take for more, or for less, than it is.
pub fn add_caveats(group: &Group, draft: &mut Draft) {
    if group.members.len() > 1 && !group.crash.frames.is_empty() {
        draft.note(format!(
            "{} reports have this one stack ({}).",
            group.members.len(),
            lines(&group.origins())
        ));
    }
    if let Some((crash, address)) = group.members.iter().find_map(|crash| Some((crash, crash.false_address?)))
    {
        let (uid, pid) = (address >> 32, address as u32);
        let sender = match crash.origin.pid.map(|own| own == pid) {
            Some(true) => "The process sent itself the signal, as a handler does to pass a fault on",
            Some(false) => "Another process sent the signal",
            None => "That process sent the signal",
        };
        draft.note(format!(
            "The \"failing address\" {address:#x} is no address: it is uid {uid} and pid {pid}. {sender}."
        ));
    }
    let files = |of: fn(&Crash) -> &Vec<String>| -> BTreeSet<_> {
        group.members.iter().flat_map(|crash| of(crash)).map(|path| file_name(path)).collect()
    };
    let (used, refused) = (files(|crash| &crash.files_used), files(|crash| &crash.files_refused));
    if !used.is_empty() {
        draft.note(format!("Names and lines were read from this machine's {}; a log cannot prove that the job ran the same build.", listed(used)));
    }
    if !refused.is_empty() {
        draft.note(format!(
            "This machine has another build of {}, which was not used for names.",
            listed(refused)
        ));
    }
}
