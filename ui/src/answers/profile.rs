//! `ldtrace profile` as text, and as folded stacks.

use std::collections::BTreeMap;
use std::io::{self, Write};

use ldtrace_model::answers::profile::{Profile, Share};
use ldtrace_model::words::file_name;

use super::duration;
use crate::layout::{BOLD, DIM};
use crate::text::Plain;

/// Of each table, without `-v`.
pub const ROWS: usize = 8;
const BAR_CELLS: u128 = 20;

pub fn write(output: &mut impl Write, profile: &Profile, verbose: bool) -> io::Result<()> {
    let rank = profile.rank.map(|rank| format!("rank {rank}, ")).unwrap_or_default();
    let (program, total) = (Plain(&profile.program), duration(profile.total_ns));
    writeln!(output, "{BOLD}The start-up of {program} ({rank}pid {}) took {total}{BOLD:#}", profile.pid)?;
    write_ranks(output, profile)?;

    let rows = if verbose { usize::MAX } else { ROWS };
    let mut table = |heading: &str, shares: Vec<(&Share, String)>| {
        if !shares.is_empty() {
            writeln!(output, "\n{BOLD}{:>10} {:>10}  {:20}  {heading}{BOLD:#}", "self", "total", "")?;
        }
        for (share, name) in shares.iter().take(rows) {
            let (own, total) = (duration(share.self_ns), duration(share.total_ns));
            writeln!(output, "{own:>10} {total:>10}  {}  {}", bar(share, profile.total_ns), Plain(name))?;
        }
        let rest = &shares[rows.min(shares.len())..];
        if !rest.is_empty() {
            let own = duration(rest.iter().map(|(share, _)| share.self_ns).sum());
            writeln!(output, "{own:>10} {:10}  {:20}  {DIM}{} more (-v){DIM:#}", "", "", rest.len())?;
        }
        io::Result::Ok(())
    };
    table("phase", plainly(&profile.phases))?;
    let libraries = profile.libraries.iter().map(|it| {
        let parts =
            [("search", it.search_ns), ("mapping", it.mapping_ns), ("constructors", it.constructors_ns)];
        let parts = parts.into_iter().filter(|&(_, time)| time > 0 && time >= it.share.self_ns / 10);
        let parts: Vec<_> = parts.map(|(name, time)| format!("{name} {}", duration(time))).collect();
        let name = file_name(&it.share.name);
        (
            &it.share,
            if parts.is_empty() { name.to_owned() } else { format!("{name}  ({})", parts.join(", ")) },
        )
    });
    table("library", libraries.collect())?;
    let constructors = profile.constructors.iter();
    table(
        "constructor",
        constructors
            .map(|it| (&it.share, format!("{} ({})", it.share.name, file_name(&it.library))))
            .collect(),
    )?;
    table("runtime call", plainly(&profile.runtime_calls))?;
    table("Python import", plainly(&profile.imports))?;
    write_probes(output, profile, rows)
}

fn plainly(shares: &[Share]) -> Vec<(&Share, String)> {
    shares.iter().map(|share| (share, share.name.clone())).collect()
}

/// Solid for its own time, and shaded for the rest of its total.
fn bar(share: &Share, whole_ns: u64) -> String {
    let cells = |time: u64| {
        let whole = u128::from(whole_ns.max(1));
        ((u128::from(time) * BAR_CELLS + whole / 2) / whole).min(BAR_CELLS) as usize
    };
    let (own, total) = (cells(share.self_ns), cells(share.total_ns.max(share.self_ns)));
    ["█".repeat(own), "░".repeat(total - own), " ".repeat(BAR_CELLS as usize - total)].concat()
}

fn write_ranks(output: &mut impl Write, profile: &Profile) -> io::Result<()> {
    let [slowest, .., fastest] = &profile.ranks[..] else { return Ok(()) };
    let [most, median, least] =
        [slowest, &profile.ranks[profile.ranks.len() / 2], fastest].map(|it| duration(it.total_ns));
    let count = profile.ranks.len();
    writeln!(
        output,
        "The slowest of {count} ranks is rank {}: {most} (median {median}, fastest {least}).",
        slowest.rank
    )?;
    let arrivals = profile.ranks.iter().filter_map(|it| Some((it.arrival_ns?, it.rank)));
    if let (Some((first, _)), Some((last, rank))) = (arrivals.clone().min(), arrivals.max()) {
        writeln!(
            output,
            "The last to reach its init call was rank {rank}, {} after the first.",
            duration(last - first)
        )?;
    }
    Ok(())
}

fn write_probes(output: &mut impl Write, profile: &Profile, rows: usize) -> io::Result<()> {
    if profile.failed_probes.is_empty() {
        return Ok(());
    }
    let column = |text: String| if profile.ranks.len() > 1 { format!(" {text:>10}") } else { String::new() };
    let all = column("all ranks".into());
    writeln!(output, "\n{BOLD}{:>10} {:>10}{all}  failed path probes{BOLD:#}", "time", "count")?;
    for it in profile.failed_probes.iter().take(rows) {
        let (time, all) = (duration(it.time_ns), column(it.count_in_all_ranks.to_string()));
        writeln!(output, "{time:>10} {:>10}{all}  {}", it.count, Plain(&it.directory))?;
    }
    if let Some(more) = profile.failed_probes.len().checked_sub(rows).filter(|&more| more > 0) {
        writeln!(output, "{:21}{}  {DIM}{more} more (-v){DIM:#}", "", column(String::new()))?;
    }
    Ok(())
}

/// As `flamegraph.pl`, inferno and speedscope read them, in nanoseconds.
pub fn write_folded(output: &mut impl Write, stacks: &BTreeMap<Vec<String>, u64>) -> io::Result<()> {
    stacks.iter().try_for_each(|(stack, time_ns)| {
        let frames: Vec<_> = stack.iter().map(|frame| frame.replace(';', ":")).collect();
        writeln!(output, "{} {time_ns}", Plain(frames.join(";")))
    })
}
