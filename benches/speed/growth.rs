//! Each reading command on an input, and on one ten times as large.

use anyhow::Result;

use crate::cores;
use crate::lab::{Lab, ROOT, SCIPY, evict, in_turns};
use crate::table::{judged, time};

pub const TARGET: f64 = 12.0;
/// `@` stands for the size. The inputs are named by their last word.
const COMMANDS: [&str; 11] = [
    "report @.ldtrace",
    "report --again @.ldtrace",
    "events @.ldtrace",
    "events --json --stacks @.ldtrace",
    "export -o /dev/null @.ldtrace",
    "why @.ldtrace",
    "diff @.ldtrace @.ldtrace",
    "profile @.ldtrace",
    "pack -o packed @.ldtrace",
    "explain @.log",
    "core @.core",
];

/// A real trace with about this many events, which ends in a crash.
pub fn record_churn(lab: &Lab, events: u32, trace: &str) -> Result<()> {
    lab.sh(&format!(
        "gcc -g -shared -fPIC '{ROOT}/samples/codec-lookup/codec.c' -o libplugin.so
        gcc -g '{ROOT}/tests/programs/plugin_churn.c' -o churn
        ldtrace run -o {trace} -- ./churn {events} || test -s {trace}"
    ))
}

pub fn measure(lab: &Lab) -> Result<()> {
    for (size, factor) in [("small", 1), ("large", 10)] {
        record_churn(lab, 100_000 * factor, &format!("{size}.ldtrace"))?;
        cores::dump(lab, 400 * factor, &format!("{size}.core"))?;
        lab.sh(&format!(
            "for _ in $(seq {}); do LD_DEBUG=files,libs python3 -c '{SCIPY}'; done 2>{size}.log
            python3 -X faulthandler -c 'import ctypes; ctypes.string_at(8)' 2>>{size}.log || true",
            5 * factor
        ))?;
    }
    for command in COMMANDS {
        let lines = ["small", "large"].map(|size| format!("ldtrace {}", command.replace('@', size)));
        let [small, large, cold] = in_turns(5, |index| {
            if index == 2 {
                evict(&lab.file(lines[1].rsplit(' ').next().unwrap_or_default()))?;
            }
            lab.seconds(&lines[index.min(1)])
        })?;
        let [least, most] = [lab.peak_megabytes(&lines[0])?, lab.peak_megabytes(&lines[1])?];
        let [small_time, large_time, cold_time] = [&small, &large, &cold].map(|series| time(series.median()));
        let name = command.split(" @").next().unwrap_or_default().split(" -o").next().unwrap_or_default();
        let beside = format!("{small_time} to {large_time} ({cold_time} cold); {least:.0} to {most:.0} MB");
        judged(&format!("`{name}`"), large.over(&small).max(most / least), TARGET, "x", &beside);
    }
    Ok(())
}
