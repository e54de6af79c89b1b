//! `ldtrace profile`.

use anyhow::Context;
use ldtrace_ui::answers::profile::{self, ROWS};

use super::question::{Whole, answer};
use crate::cli;
use crate::profile::Breakdown;
use crate::symbols::{Storage, Symbolizer};

pub fn profile(options: &cli::Profile) -> anyhow::Result<()> {
    let (whole, storage) = (Whole::read_recorded(options.trace.as_deref())?, Storage::default());
    let names = Symbolizer::new(&storage, &options.symbols.debug_dir).with_stored(&whole.input.reader.head);
    let run = whole.run(&names);
    let stints = run.stints(None)?;
    let breakdown = Breakdown::of(&run, &stints, options.rank).with_context(|| match options.rank {
        Some(rank) => format!("the trace has no rank {rank}"),
        None => "no program started in this trace".into(),
    })?;
    if options.folded {
        return answer(&breakdown.stacks(), false, profile::write_folded);
    }
    let profile = breakdown.profile(if options.json || options.verbose { usize::MAX } else { ROWS });
    answer(&profile, options.json, |text, it| profile::write(text, it, options.verbose))
}
