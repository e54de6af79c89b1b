//! Diagnoses a job from what it printed.
//!
//! Text → [`lines`] → [`read`] → [`facts`] → [`processes`] → [`symbols`] → [`findings`] → report.

/// A regular expression that is compiled on first use.
macro_rules! pattern {
    ($text:expr) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($text).expect("patterns are valid"));
        &*PATTERN
    }};
}

mod facts;
mod findings;
mod frame;
mod handlers;
mod lines;
mod processes;
mod read;
mod symbols;

pub use lines::{MAX_BYTES, TooLong};
pub use symbols::LocalFiles;

use ldtrace_model::report::Report;

/// Without `files`, frames have only the names that the log gives them.
pub fn explain(log: &[u8], files: Option<&LocalFiles>) -> Result<Report, TooLong> {
    let text = lines::decode(log)?;
    let mut log = read::read(lines::split(&text)?);
    processes::assemble(&mut log);
    if let Some(files) = files {
        log.crashes.iter_mut().for_each(|crash| files.name_frames(crash));
    }
    Ok(findings::diagnose(&log))
}
