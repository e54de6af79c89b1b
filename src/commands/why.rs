//! `ldtrace why`.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use ldtrace_model::trace::MAGIC;
use ldtrace_ui::answers;

use super::answer;
use super::whole::Whole;
use crate::cli;
use crate::cluster::folder::{self, EXTENSION};
use crate::symbols::Storage;

pub fn why(options: &cli::Why) -> anyhow::Result<()> {
    let (trace, name) = match (options.trace.as_deref(), options.name.as_deref()) {
        (Some(word), None) if !is_trace(word) => (None, Some(word.to_string_lossy())),
        (Some(word), Some(other)) if !is_trace(word) && is_trace(other.as_ref()) => {
            (Some(other.as_ref()), Some(word.to_string_lossy()))
        }
        (trace, name) => (trace, name.map(Into::into)),
    };
    anyhow::ensure!(name.as_ref().is_none_or(|name| !name.trim().is_empty()), "the name is empty");
    ask(trace, name.as_deref(), options)
}

fn ask(trace: Option<&Path>, name: Option<&str>, options: &cli::Why) -> anyhow::Result<()> {
    let (whole, storage) = (Whole::read_recorded(trace)?, Storage::default());
    let names = whole.names(&storage, &options.symbols);
    let run = whole.run(&names);
    let why = crate::why::why(&run, &run.stints(options.rank)?, name);
    answer(&why, options.form, answers::why::write)
}

/// A word may also be the path of a library, or the name of a package that has its folder here.
fn is_trace(path: &Path) -> bool {
    let mut magic = [0; MAGIC.len()];
    path.extension().is_some_and(|extension| extension == EXTENSION)
        || folder::jobs(path).is_ok_and(|jobs| !jobs.is_empty())
        || (path.is_file()
            && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
            && magic == MAGIC)
}
