//! One reader for each family of output. Each takes its own lines and leaves the rest to the next.

mod assembler;
mod backtraces;
mod deaths;
mod gdb;
mod ld_debug;
mod load_errors;
mod messages;
mod open_mpi;
mod python;
mod splices;
mod syntax;

pub use ld_debug::is_loader_debug_text;

use super::facts::{LoadProblem, Log};
use super::lines::Line;
use crate::collect::privacy;

pub fn read(mut lines: Vec<Line>) -> Log {
    // The loader writes into the middle of other lines, so it goes first.
    let histories = ld_debug::read(&mut lines);
    let mut crashes = open_mpi::read(&mut lines);
    crashes.extend(python::read_dumps(&mut lines));
    crashes.extend(gdb::read(&mut lines));
    crashes.extend(backtraces::read(&mut lines));
    crashes.sort_by_key(|crash| crash.origin.line);
    let mut log = Log {
        crashes,
        histories,
        load_errors: load_errors::read(&lines),
        messages: messages::read(&lines),
        deaths: deaths::read(&lines),
    };
    hide_credentials(&mut log);
    log
}

/// In all that a report quotes. The readers need their lines whole.
fn hide_credentials(log: &mut Log) {
    let messages = log.messages.iter_mut().map(|message| &mut message.text);
    let loads = log.load_errors.iter_mut().flat_map(|load| {
        let reason = if let LoadProblem::Unusable(reason) = &mut load.problem { Some(reason) } else { None };
        [&mut load.text, &mut load.object].into_iter().chain(reason)
    });
    let crashes = log.crashes.iter_mut().flat_map(|crash| {
        let subjects = crash.frames.iter_mut().flat_map(|frame| &mut frame.subject);
        subjects.chain(&mut crash.message).chain(&mut crash.statement)
    });
    messages.chain(loads).chain(crashes).for_each(|text| *text = privacy::prose(text));
}
