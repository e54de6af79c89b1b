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

use super::facts::Log;
use super::lines::Line;

pub fn read(mut lines: Vec<Line>) -> Log {
    // The loader writes into the middle of other lines, so it goes first.
    let histories = ld_debug::read(&mut lines);
    let mut crashes = open_mpi::read(&mut lines);
    crashes.extend(python::read_dumps(&mut lines));
    crashes.extend(gdb::read(&mut lines));
    crashes.extend(backtraces::read(&mut lines));
    crashes.sort_by_key(|crash| crash.origin.line);
    Log {
        crashes,
        histories,
        load_errors: load_errors::read(&lines),
        messages: messages::read(&lines),
        deaths: deaths::read(&lines),
    }
}
