//! Makes one crash of all that a log says of one process's death.

use ldtrace_model::signal::Signal;
use rustc_hash::{FxHashMap, FxHashSet};

use super::facts::{Crash, Death, Log, Meaning, Message, Printer};
use super::handlers;

/// How far apart two reports of one death may be, when no pid joins them.
const NEAR_LINES: usize = 300;

pub fn assemble(log: &mut Log) {
    for crash in &mut log.crashes {
        handlers::strip(crash);
        set_false_address_aside(crash);
        let aborts = crash.frames.iter().any(|frame| frame.is_glibc() && frame.plain_name() == "abort");
        crash.signal = crash.signal.or(aborts.then_some(Signal::ABRT));
    }
    join_handlers_reports(&mut log.crashes);
    join_python_stacks(&mut log.crashes);
    add_abort_messages(&mut log.crashes, &log.messages);
    add_deaths(&mut log.crashes, &log.deaths);
    log.crashes.sort_by_key(|crash| crash.origin.line);
}

/// In a signal that was sent, the sender's pid and uid lie where a fault's address would.
fn set_false_address_aside(crash: &mut Crash) {
    let holds_own_pid = crash.address.is_some_and(|address| Some(address as u32) == crash.origin.pid);
    if crash.code.map_or(holds_own_pid, |code| code <= 0) {
        crash.false_address = crash.address.take();
    }
}

/// UCX reports a fault and raises the signal again, for Open MPI to report.
fn join_handlers_reports(crashes: &mut Vec<Crash>) {
    let mut joined: Vec<Crash> = Vec::new();
    let mut latest = FxHashMap::default();
    for crash in crashes.drain(..) {
        let host = crash.origin.host.as_ref().and_then(|host| host.split('.').next()).map(str::to_owned);
        let key = crash.origin.pid.map(|pid| (host, pid));
        let first = key.as_ref().and_then(|key| latest.remove(key)).map(|index: usize| &mut joined[index]);
        match first.filter(|first| first.printer != crash.printer) {
            Some(first) => {
                first.false_address = first.false_address.or(crash.false_address);
                // Open MPI signs each frame, while UCX's may have gone to another process's backtrace.
                if first.frames.iter().all(|frame| frame.file.is_none())
                    && crash.frames.len() >= first.frames.len()
                    && first.message.is_none()
                {
                    first.frames = crash.frames;
                }
            }
            None => {
                latest.extend(key.map(|key| (key, joined.len())));
                joined.push(crash);
            }
        }
    }
    *crashes = joined;
}

/// Gives each faulthandler dump to the next native report of the same rank and signal.
fn join_python_stacks(crashes: &mut Vec<Crash>) {
    let mut is_joined = vec![false; crashes.len()];
    for index in 0..crashes.len() {
        let (dump, later) = crashes[index..].split_at_mut(1);
        let dump = &mut dump[0];
        if dump.printer != Printer::Python {
            continue;
        }
        let mut near = later
            .iter_mut()
            .take(NEAR_LINES)
            .take_while(|crash| crash.origin.line < dump.origin.line + NEAR_LINES);
        let native = near.find(|crash| {
            crash.printer != Printer::Python
                && crash.printer != Printer::Gdb
                && crash.python.is_empty()
                && crash.origin.rank == dump.origin.rank
                && crash.signal.is_none_or(|signal| Some(signal) == dump.signal)
        });
        if let Some(native) = native {
            (native.python, native.signal) = (std::mem::take(&mut dump.python), dump.signal);
            native.message = native.message.take().or(dump.message.take());
            is_joined[index] = true;
        }
    }
    let mut is_joined = is_joined.into_iter();
    crashes.retain(|_| is_joined.next() == Some(false));
}

/// A message that no report follows is all that is known of its abort.
fn add_abort_messages(crashes: &mut Vec<Crash>, messages: &[Message]) {
    const ADJACENT_LINES: usize = 3;
    let messages: Vec<_> = messages.iter().filter(|message| message.meaning == Meaning::Abort).collect();
    let mut used = FxHashSet::default();
    for crash in crashes.iter_mut().filter(|crash| crash.message.is_none()) {
        let reach = match crash.signal {
            Some(Signal::ABRT) => NEAR_LINES,
            None => ADJACENT_LINES,
            Some(_) => continue,
        };
        let earlier = messages
            [..messages.partition_point(|message| message.origin.line <= crash.origin.line)]
            .iter()
            .rev();
        let mut near =
            earlier.take(reach).take_while(|message| message.origin.line + reach >= crash.origin.line);
        if let Some(message) = near.find(|message| message.origin.rank == crash.origin.rank) {
            (crash.message, crash.signal) = (Some(message.text.clone()), Some(Signal::ABRT));
            used.insert(&message.text);
        }
    }
    crashes.extend(messages.iter().filter(|message| !used.contains(&message.text)).map(|message| Crash {
        message: Some(message.text.clone()),
        ..Crash::new(message.origin.clone(), Printer::Handler, Some(Signal::ABRT))
    }));
}

/// A launcher's notice tells a report's rank, if only one report can be meant.
fn add_deaths(crashes: &mut Vec<Crash>, deaths: &[Death]) {
    crashes.sort_by_key(|crash| crash.origin.line);
    let reported: FxHashSet<_> = crashes.iter().map(|crash| crash.signal).collect();
    let mut start = 0;
    for notice in deaths.chunk_by(|one, next| one.origin.line == next.origin.line) {
        let end = crashes.partition_point(|crash| crash.origin.line < notice[0].origin.line).max(start);
        if let [death] = notice {
            let mut meant = crashes[start..end].iter_mut().filter(|crash| {
                crash.signal == Some(death.signal)
                    && crash.origin.pid.is_some()
                    && death.origin.pid.is_none_or(|pid| Some(pid) == crash.origin.pid)
            });
            if let (Some(crash), None) = (meant.next(), meant.next()) {
                crash.origin.rank = crash.origin.rank.or(death.origin.rank);
            }
        }
        start = end;
    }
    let unreported = deaths.iter().filter(|death| !reported.contains(&Some(death.signal)));
    crashes.extend(
        unreported.map(|death| Crash::new(death.origin.clone(), Printer::Outsider, Some(death.signal))),
    );
}
