//! The answers of `why`, `diff` and `profile` as text.

pub mod diff;
pub mod profile;
pub mod why;

use std::time::Duration;

use ldtrace_model::words::{self, file_name};

fn duration(nanoseconds: u64) -> String {
    format!("{:.1} ms", Duration::from_nanos(nanoseconds).as_secs_f64() * 1e3)
}

/// The first few file names, and how many more there are.
fn listed<'a>(paths: impl IntoIterator<Item = &'a String>, verbose: bool) -> String {
    const MAX_LISTED: usize = 6;
    let names = paths.into_iter().map(|path| file_name(path));
    words::listed(names, if verbose { usize::MAX } else { MAX_LISTED })
}
