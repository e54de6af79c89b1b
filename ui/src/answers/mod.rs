//! The answers of `why`, `diff` and `profile` as text.

pub mod diff;
pub mod profile;
pub mod why;

use std::time::Duration;

use crate::label::file_name;

fn duration(nanoseconds: u64) -> String {
    format!("{:.1} ms", Duration::from_nanos(nanoseconds).as_secs_f64() * 1e3)
}

/// The first few file names, and how many more there are.
fn listed<'a>(paths: impl ExactSizeIterator<Item = &'a String>, verbose: bool) -> String {
    const MAX_LISTED: usize = 6;
    let shown = if verbose { paths.len() } else { MAX_LISTED.min(paths.len()) };
    let more = Some(paths.len() - shown).filter(|&more| more > 0).map(|more| format!(" and {more} more"));
    paths.take(shown).map(|path| file_name(path)).collect::<Vec<_>>().join(", ") + &more.unwrap_or_default()
}
