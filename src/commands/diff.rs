//! `ldtrace diff`.

use anyhow::Context;
use ldtrace_ui::answers;

use super::answer;
use super::whole::Whole;
use crate::cli;
use crate::diff::Side;
use crate::symbols::Storage;

/// Returns whether the two are the same.
pub fn diff(options: &cli::Diff) -> anyhow::Result<bool> {
    let ranks = match (&options.rank[..], &options.bad) {
        ([], Some(_)) => [None; 2],
        (&[rank], Some(_)) => [Some(rank); 2],
        (&[good, bad], _) => [Some(good), Some(bad)],
        _ => anyhow::bail!("name two traces, or two ranks of one: --rank GOOD,BAD"),
    };
    // Freeing them would take a tenth of the time.
    let read = |path| Whole::read(path).map(|whole| &*Box::leak(Box::new(whole)));
    let good = read(options.good.as_deref())?;
    let wholes = [good, options.bad.as_deref().map_or(Ok(good), |path| read(Some(path)))?];
    let storage = Storage::default();
    let names = good.names(&storage, &options.symbols).with_stored(&wholes[1].input.reader.head);
    let traces = wholes.map(|whole| whole.input.path.display().to_string());
    let (runs, reports) = (wholes.map(|whole| whole.run(&names)), wholes.map(|whole| whole.report(&names)));
    let stints_of = |side: usize| runs[side].stints(ranks[side]).with_context(|| traces[side].clone());
    let stints = [stints_of(0)?, stints_of(1)?];
    let diff = crate::diff::diff([0, 1].map(|side| Side {
        trace: &traces[side],
        rank: ranks[side],
        run: &runs[side],
        stints: &stints[side],
        report: &reports[side],
    }));
    answer(&diff, options.form, answers::diff::write)?;
    Ok(diff.same)
}
