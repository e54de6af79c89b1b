//! Adds to a finished trace the names of the files that its readers will not find: those of a container,
//! and those that were deleted, replaced or only in memory.

use std::fs::File;
use std::path::Path;

use ldtrace_model::tables::Tables;
use ldtrace_model::trace;
use rustc_hash::FxHashSet;

use super::pack::stored_files;
use super::say;
use super::whole::Whole;
use crate::symbols::{Names, Notebook};

pub fn keep_names(trace: &Path, tables: &Tables, names: &dyn Names) {
    let mut seen = FxHashSet::default();
    let files = tables.libraries().filter(|it| !it.path.is_empty() && seen.insert((it.identity, &it.path)));
    let lost = files.filter(|it| names.file(it).is_some_and(|file| !file.is_at(it.path.as_path())));
    let lost: FxHashSet<_> = lost.filter_map(|library| library.identity).collect();
    if lost.is_empty() || !trace.is_file() {
        return;
    }
    let add = || {
        let files = stored_files(&Whole::read(Some(trace))?, Notebook::of_some(names, lost));
        anyhow::Ok(trace::append_names(&mut File::options().append(true).open(trace)?, &files)?)
    };
    if let Err(error) = add() {
        say(format_args!("the trace lacks the names in files that are gone: {error:#}"));
    }
}
