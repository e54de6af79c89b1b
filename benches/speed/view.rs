//! `ldtrace view` on real traces of 100,000 and of a million events.

use anyhow::Result;

use crate::growth::{TARGET, record_churn};
use crate::lab::{Lab, in_turns};
use crate::table::{judged, time};
use crate::terminal::Session;

const TRACES: [(&str, u32); 2] = [("small", 100_000), ("large", 1_000_000)];

/// Each with the keys that lead up to it, and the keys that are timed, round and round.
const MOVES: [(&str, &str, &str); 8] = [
    ("step through evidence", "", ",,,..."),
    ("next event", "3g", "j"),
    ("along a lane", "0", "hhhhhhhhhhllllllllll"),
    ("change lane", "01g", "jjjjjjkkkkkk"),
    ("zoom", "0", "++++++------"),
    ("pan", "0+++", "HHHHHHHHLLLLLLLL"),
    ("libraries at another moment", "04", "hhhhhlllll"),
    ("type a search", "/#", "#"),
];

pub fn measure(lab: &Lab) -> Result<()> {
    TRACES.into_iter().try_for_each(|(trace, events)| record_churn(lab, events, trace))?;
    let row = |name: &str, rounds, show: fn(f64) -> String, measure: &dyn Fn(&str) -> Result<f64>| {
        let [small, large] = in_turns(rounds, |index| measure(TRACES[index].0))?;
        let beside = format!("{} to {}", show(small.median()), show(large.median()));
        judged(name, large.over(&small), TARGET, "x", &beside);
        anyhow::Ok(())
    };
    row("first frame", 9, time, &|trace| Session::start(lab, trace)?.time_until("use-after-dlclose"))?;
    row("whole timeline", 9, time, &|trace| Session::start(lab, trace)?.time_until("Timeline"))?;
    for (name, lead, keys) in MOVES {
        row(&format!("key: {name}"), 3, time, &|trace| Session::ready(lab, trace, lead)?.time_keys(keys))?;
    }
    row("a search that finds nothing", 3, time, &|trace| {
        Session::ready(lab, trace, "/")?.time_answer(b'#', "no event has")
    })?;
    row("peak memory", 1, |size| format!("{size:.0} MB"), &|trace| {
        Session::ready(lab, trace, "4")?.peak_megabytes()
    })
}
