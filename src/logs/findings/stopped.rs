//! Processes that did not crash by themselves: killed, interrupted, or caught waiting by a debugger.

use ldtrace_model::report::{Confidence, Kind, Severity};
use ldtrace_model::signal::Signal;

use super::crash::show_fault;
use super::groups::Group;
use super::stack::{self, title};
use super::{Draft, context};
use crate::logs::frame::Frame;

/// Besides `dlopen` and its kin, these take the loader's lock.
const OTHER_LOCK_TAKERS: [&str; 3] = ["dl_addr", "tls_get_addr_tail", "cxa_thread_atexit_impl"];

pub fn find<'a>(group: &Group<'a>) -> Option<Draft<'a>> {
    let crash = &group.crash;
    let is_fault = crash.signal.map_or(!is_waiting(&crash.frames), Signal::is_fault);
    if is_fault {
        return sent_by_another(group);
    }
    if let Some(deadlock) = loader_deadlock(group) {
        return Some(deadlock);
    }
    let site = stack::culprit(&crash.frames).map(|culprit| format!(" in {}", title(&crash.frames[culprit])));
    let places: String = site
        .into_iter()
        .chain(context::whereabouts(crash).iter().map(|place| format!(", {place}")))
        .collect();
    let (kind, summary) = match crash.signal {
        Some(signal) => (Kind::Crash, format!("A process did not crash by itself: it got {signal}{places}")),
        None => {
            (Kind::Deadlock, format!("A thread was waiting{places}; one backtrace cannot show that it hangs"))
        }
    };
    let confidence = if crash.signal.is_some() { Confidence::Proven } else { Confidence::Likely };
    let mut draft = Draft::error(kind, confidence, summary, group.origins());
    draft.finding.severity = if crash.has_stack() || crash.signal == Some(Signal::KILL) {
        Severity::Warning
    } else {
        Severity::Note
    };
    show_fault(crash, &mut draft);
    if crash.signal == Some(Signal::KILL) {
        draft.note(
            "A launcher kills the other ranks when one fails. If none did, suspect a memory or time limit.",
        );
    }
    Some(draft)
}

fn sent_by_another<'a>(group: &Group<'a>) -> Option<Draft<'a>> {
    let crash = &group.crash;
    let sender = crash.false_address.filter(|_| crash.address.is_none())? as u32;
    crash.origin.pid.filter(|&pid| pid != sender)?;
    let summary = format!("A process did not crash by itself: another sent it {}", crash.signal?);
    let mut draft = Draft::error(Kind::Crash, Confidence::Proven, summary, group.origins());
    show_fault(crash, &mut draft);
    draft.note("The stack only shows what was interrupted.");
    Some(draft)
}

fn is_waiting(frames: &[Frame]) -> bool {
    let waits = pattern!(
        r"futex|lll_lock_wait|cond_(?:timed)?wait|mutex_lock|pthread_(?:clock|timed)?join|sem_wait|^(?:libc_)?(?:p?poll|select|read|recv\w*|pause|syscall|sched_yield|wait\w*|epoll_\w*wait|\w*sleep)$"
    );
    frames
        .iter()
        .take_while(|frame| frame.is_glibc() || frame.library().is_none())
        .take(2)
        .any(|frame| waits.is_match(frame.plain_name()))
}

/// One thread waits inside the loader's lock, and another waits for that lock.
fn loader_deadlock<'a>(group: &Group<'a>) -> Option<Draft<'a>> {
    let crash = &group.crash;
    let threads =
        || std::iter::once(&crash.frames).chain(&crash.other_threads).filter(|frames| is_waiting(frames));
    let outer_call = |frames: &[Frame]| Some(context::loader_call(&frames[stack::culprit(frames)?..])?.0);
    let wants_lock = |frames: &[Frame]| {
        let inner = &frames[..stack::culprit(frames)?];
        let other = || {
            OTHER_LOCK_TAKERS.into_iter().find(|name| inner.iter().any(|frame| frame.plain_name() == *name))
        };
        context::loader_call(inner).map(|call| call.0).or_else(other)
    };
    let (holder, held) = threads().find_map(|frames| Some((frames, outer_call(frames)?)))?;
    let (waiter, wanted) = threads()
        .filter(|frames| outer_call(frames).is_none())
        .find_map(|frames| Some((frames, wants_lock(frames)?)))?;
    let who =
        |frames: &[Frame]| stack::culprit(frames).map(|culprit| title(&frames[culprit])).unwrap_or_default();
    let summary = format!(
        "{} waits inside {held}, holding the loader's lock, while {} waits for that lock in {wanted}",
        who(holder),
        who(waiter)
    );
    let mut draft = Draft::error(Kind::Deadlock, Confidence::Likely, summary, group.origins());
    draft
        .clue("holds", format!("the loader's lock, since {held} has not returned"), crash.origin.line)
        .stack = stack::shown(holder);
    draft.clue("waits", format!("for a lock in {wanted}"), crash.origin.line).stack = stack::shown(waiter);
    draft.note("The log does not show that the first thread waits for the second.");
    draft.advise("Do not wait for another thread in a constructor or destructor.");
    Some(draft)
}
