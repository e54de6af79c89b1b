//! `ldtrace profile`.

use anyhow::Context;
use ldtrace_ui::answers::profile::{self, ROWS};

use super::answer;
use super::whole::Whole;
use crate::cli;
use crate::profile::Breakdown;
use crate::symbols::Storage;

pub fn profile(options: &cli::Profile) -> anyhow::Result<()> {
    let (whole, storage) = (Whole::read_recorded(options.trace.as_deref())?, Storage::default());
    let names = whole.names(&storage, &options.symbols);
    let run = whole.run(&names);
    let stints = run.stints(None)?;
    let breakdown = Breakdown::of(&run, &stints, options.rank).with_context(|| match options.rank {
        Some(rank) => format!("the trace has no rank {rank}"),
        None => "no program started in this trace".into(),
    })?;
    if options.folded {
        return answer(&breakdown.stacks(), options.form, |text, stacks, _| {
            profile::write_folded(text, stacks)
        });
    }
    let profile =
        breakdown.profile(if options.form.json || options.form.verbose { usize::MAX } else { ROWS });
    answer(&profile, options.form, profile::write)
}
