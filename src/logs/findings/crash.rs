//! A fault or abort that nothing else in the log explains.

use std::sync::Arc;

use ldtrace_model::Address;
use ldtrace_model::event::{Access, AccessKind, Delivery, FaultDetail, Region};
use ldtrace_model::report::{Confidence, Kind};
use ldtrace_model::signal::{Signal, code};
use ldtrace_model::tables::Location;

use super::groups::Group;
use super::stack::{self, title};
use super::{Draft, context, listed, unloaded};
use crate::logs::facts::{Crash, LoadProblem, Log, Printer};
use crate::logs::frame::Frame;
use crate::replay::{Moment, Received};
use crate::rules::Symptom;

/// A stack this deep that ends in a fault has overflowed.
const RUNAWAY_FRAMES: u32 = 2000;

pub fn find<'a>(group: &Group<'a>, log: &Log) -> Draft<'a> {
    let crash = &group.crash;
    let is_inferred = crash.signal.is_none()
        || jumped_astray(crash)
        || null_argument(crash).is_some()
        || has_run_away(crash);
    let confidence = if is_inferred { Confidence::Likely } else { Confidence::Proven };
    let mut summary = summary(crash);
    summary.extend(
        unloaded::last_deed(group, log)
            .filter(|_| crash.frames.is_empty())
            .map(|deed| format!(", after the loader {deed}")),
    );
    let mut draft = Draft::error(Kind::Crash, confidence, summary, group.origins());
    unloaded::add_loader_hints(group, log, &mut draft);
    if matches!(symptom(crash), Some((Symptom::NullCall, _))) {
        let mut earlier = log.load_errors.iter().filter(|error| error.origin.line < crash.origin.line);
        if let Some(error) = earlier
            .rfind(|error| matches!(error.problem, LoadProblem::Symbol { is_needed: None | Some(false), .. }))
        {
            draft.clue("before", &error.text, error.origin.line);
            draft.note("A failed dlsym gives a NULL pointer; the log does not show that it was this one.");
        }
    }
    show_fault(crash, &mut draft);
    context::blame_plugins(&crash.frames, &mut draft);
    if crash.frames.iter().take_while(|frame| frame.is_system()).any(is_in_allocator)
        || crash.message.as_deref().is_some_and(|text| pattern!(r"\(\): |corrupt").is_match(text))
    {
        draft.note("A failure in the allocator means a bad pointer or a damaged heap; the stack shows who noticed, and seldom who did it.");
    }
    if crash.signal == Some(Signal::ILL) {
        draft.note("The usual cause is code that was built for a newer processor than this one.");
    }
    if crash.signal == Some(Signal::BUS) && crash.frames.iter().take(2).any(Frame::is_loader) {
        draft.note(
            "The usual cause is a library that is truncated, or was being rewritten while it was loaded.",
        );
    }
    if crash.frames.is_empty() {
        draft.note(match crash.printer {
            Printer::OpenMpi if crash.is_complete => "The backtrace stops at the signal handler, as it does when the program counter is in no library.",
            Printer::Python => "faulthandler shows Python frames only; the fault is in native code under the first of them.",
            _ => "The log has no backtrace for it.",
        });
    }
    draft.advise("To see what led up to it, which a log does not show: ldtrace run -- COMMAND");
    draft
}

fn is_in_allocator(frame: &Frame) -> bool {
    frame.is_glibc()
        && pattern!(
            r"^(?:int_|libc_)?(?:c?free|[mc]alloc|realloc|malloc_consolidate|malloc_printerr|unlink_chunk|tcache_get)$"
        )
        .is_match(frame.plain_name())
}

fn has_run_away(crash: &Crash) -> bool {
    crash.signal == Some(Signal::SEGV)
        && crash.frames.iter().skip(1).any(|frame| frame.omitted_before > RUNAWAY_FRAMES)
}

/// Whether the program counter itself was the bad address.
pub fn jumped_astray(crash: &Crash) -> bool {
    crash.signal == Some(Signal::SEGV)
        && match &crash.frames[..] {
            [] => {
                crash.printer == Printer::OpenMpi
                    && crash.is_complete
                    && crash.address == Some(0)
                    && crash.code == Some(code::SEGV_NOT_MAPPED)
            }
            [top, callers @ ..] => {
                let is_known_to_gdb = crash.printer == Printer::Gdb
                    && crash.address.is_none()
                    && callers.first().is_some_and(|caller| !caller.is_nowhere());
                top.is_nowhere()
                    && top.omitted_before == 0
                    && (top.address == Some(0) || top.address == crash.address || is_known_to_gdb)
            }
        }
}

/// An argument that gdb shows as NULL, and that the faulting line follows.
fn null_argument(crash: &Crash) -> Option<&str> {
    let statement = crash.statement.as_deref().filter(|_| crash.signal == Some(Signal::SEGV))?;
    let follows = pattern!(r"(?:^|[^\w.>])(\w+) *(?:->|\[)|(?:^|[(=,;{]|return) *\*(\w+)");
    let followed: Vec<_> = follows
        .captures_iter(statement)
        .filter_map(|found| Some(found.get(1).or(found.get(2))?.as_str()))
        .collect();
    let is_near_null =
        crash.address.is_none() || matches!(symptom(crash), Some((Symptom::NullAccess { .. }, _)));
    let nulls = &crash.frames.first().filter(|_| is_near_null)?.null_arguments;
    nulls.iter().map(String::as_str).find(|name| followed.contains(name))
}

/// As the rules for traces class and word it.
fn symptom(crash: &Crash) -> Option<(Symptom, String)> {
    let signal = crash.signal?;
    let (kind, address) = if jumped_astray(crash) {
        (AccessKind::Execute, crash.frames.first().map_or(crash.address, |top| top.address))
    } else {
        (AccessKind::Unknown, crash.address.filter(|_| [Signal::SEGV, Signal::BUS].contains(&signal)))
    };
    let location = Location { library: None, offset: 0 };
    let access = address.map(|address| Access {
        kind,
        address: Address(address),
        location,
        region: Region::NotLookedUp,
        base_register: None,
    });
    let fault = FaultDetail { access, ..FaultDetail::default() };
    let delivery = Delivery {
        signal,
        code: crash.code.unwrap_or(0),
        sender: None,
        snapshot: None,
        fault: Some(Box::new(fault)),
    };
    let received = Received { delivery: Arc::new(delivery), at: Moment::default(), handler: None };
    let symptom = match Symptom::of(&received) {
        _ if has_run_away(crash) => Symptom::StackOverflow,
        // Only this code says that a page is missing; others are for alignment and hardware.
        Symptom::MissingFilePage if crash.code != Some(libc::BUS_ADRERR) => Symptom::BadAccess,
        symptom => symptom,
    };
    Some((symptom, symptom.phrase(&received))).filter(|_| symptom != Symptom::Other)
}

fn summary(crash: &Crash) -> String {
    let frames = &crash.frames;
    let culprit = stack::culprit(frames);
    let mut summary = headline(crash, culprit);
    let places = context::whereabouts(crash);
    let is_named =
        |summary: &str, name: &str| summary.contains(name) || summary.contains(&name.replace(' ', "_"));
    if let Some(caller) =
        culprit.and_then(|culprit| caller(frames, culprit)).filter(|_| !summary.contains("called by"))
        && !places.contains(&format!("inside {}", caller.name()))
    {
        summary += &format!(", called by {}", title(caller));
    }
    if let Some(transport) = context::transport(frames).filter(|transport| !is_named(&summary, transport)) {
        summary += &format!(", through {transport}");
    }
    for place in places {
        if place
            .strip_prefix("inside ")
            .is_none_or(|call| !summary.split([' ', ',']).any(|word| word == call))
        {
            summary += &format!(", {place}");
        }
    }
    summary
}

/// The first frame of another library, unless libc or the loader stands between.
fn caller(frames: &[Frame], culprit: usize) -> Option<&Frame> {
    let library = frames[culprit].library();
    let caller = frames[culprit + 1..].iter().find(|frame| {
        frame.library() != library || library.is_none() && frame.file != frames[culprit].file
    })?;
    Some(caller).filter(|caller| {
        !caller.is_system() && !caller.is_nowhere() && !caller.interrupted && caller.omitted_before == 0
    })
}

fn headline(crash: &Crash, culprit: Option<usize>) -> String {
    let frames = &crash.frames;
    let who =
        culprit.or(frames.iter().position(|frame| !frame.is_nowhere())).map(|index| title(&frames[index]));
    let with = |word: &str| who.as_ref().map(|who| format!(" {word} {who}")).unwrap_or_default();
    // Of libc's frames, the one that the program called says most, unless the loader's own has a name.
    let called =
        culprit.and_then(|culprit| frames[..culprit].last()).filter(|called| called.omitted_before == 0);
    let site = match called {
        _ if frames.first().is_some_and(|top| top.omitted_before > 0) => with("under"),
        Some(called) => format!(" in {},{}", title(called), with("called by")),
        None => with("in"),
    };
    let Some(signal) = crash.signal else {
        return format!("A backtrace ends{site}");
    };
    if let Some(argument) = null_argument(crash) {
        return format!("{signal}: access through NULL argument {argument}{site}");
    }
    let asserts = frames.iter().any(|frame| frame.plain_name() == "assert_fail")
        || crash.message.as_ref().is_some_and(|message| message.contains("Assertion"));
    match (symptom(crash), crash.message.as_deref()) {
        (Some((Symptom::Abort, _)), _) if asserts && who.is_some() => {
            format!("{signal}: an assertion failed{}", with("in"))
        }
        (Some((Symptom::Abort, _)), Some(message)) if message.starts_with("terminate") && who.is_some() => {
            format!("{signal}: C++ terminated the process{}", with("in"))
        }
        (Some((Symptom::Abort, _)), Some(message)) => format!("{signal}: \"{message}\"{}", with("in")),
        (Some((Symptom::Abort, _)), None) => {
            format!("{signal}: {} aborted", who.as_deref().unwrap_or("the process"))
        }
        (Some((Symptom::NullCall | Symptom::WildCall, phrase)), _) => {
            format!("{signal}: {phrase}{}", with("from"))
        }
        (Some((_, phrase)), _) => format!("{signal}: {phrase}{site}"),
        (None, _) if !crash.has_stack() => format!("A process died of {signal}"),
        (None, _) if site.is_empty() && !crash.python.is_empty() => {
            format!("{signal} in native code that Python called")
        }
        (None, _) if site.is_empty() => format!("{signal} in code that the log does not name"),
        (None, _) => format!("{signal}{site}"),
    }
}

/// The signal, the stack, and what gdb knew there.
pub fn show_fault(crash: &Crash, draft: &mut Draft) {
    let mut text = crash
        .signal
        .map_or("a backtrace, without the signal that it was taken for".into(), |signal| signal.to_string());
    match crash.address {
        Some(_) if crash.code == Some(code::KERNEL) => {
            text += ": a protection fault, for which the kernel reports address 0"
        }
        Some(address) => text += &format!(" at {address:#x}"),
        None => {}
    }
    text.extend(crash.statement.iter().map(|statement| format!(", in `{statement}`")));
    text.extend(crash.message.iter().map(|message| format!(" after \"{message}\"")));
    let label = if crash.signal.is_some_and(Signal::is_fault) { "fault" } else { "stopped" };
    let step = draft.clue(label, text, crash.origin.line);
    step.stack = [stack::shown(&crash.frames), stack::shown_python(&crash.python)].concat();
    let culprit = stack::culprit(&crash.frames).map(|culprit| &crash.frames[culprit]);
    if let Some(frame) = culprit.filter(|frame| !frame.null_arguments.is_empty()) {
        draft.note(format!("NULL arguments of {}: {}.", frame.name(), listed(&frame.null_arguments)));
    }
}
