//! What launchers, shells and the kernel say when a process dies of a signal.

use ldtrace_model::signal::Signal;

use super::syntax::{group, number, signal};
use crate::logs::facts::{Death, Origin};
use crate::logs::lines::Line;

/// A short line can list any number of tasks.
const MAX_DEATHS: usize = 100_000;

pub fn read(lines: &[Line]) -> Vec<Death> {
    lines.iter().flat_map(notice).take(MAX_DEATHS).collect()
}

fn notice(line: &Line) -> Vec<Death> {
    let notices = [
        pattern!(
            r"process rank (?<ranks>[0-9]+) with PID (?<pid>[0-9]+) on node (?<host>\S+) exited on(?: signal (?<signal>[0-9]+))"
        ),
        pattern!(r"srun: error: (?<host>\S+): tasks? (?<ranks>[0-9,-]+): (?<signal>.*)"),
        pattern!(
            r"\b(?:task|rank) ?\[?(?<ranks>[0-9,-]+)\]?:? (?:exited with|died from) signal (?<signal>[0-9]+)"
        ),
        pattern!(r"EXIT STRING: .*\(signal (?<signal>[0-9]+)\)|KILLED BY SIGNAL: (?<killer>[0-9]+)"),
        pattern!(
            r"(?:^|line [0-9]+: +(?<pid>[0-9]+) )(?<signal>Segmentation fault|Aborted|Bus error|Illegal instruction|Floating point exception)(?:$|\s+\(core dumped\)|\s\s)"
        ),
        pattern!(
            r"died with <Signals\.(?<signal>SIG[A-Z]+)|Signal (?<killer>[0-9]+) \(SIG[A-Z]+\) received by PID (?<pid>[0-9]+)"
        ),
        pattern!(r"\[(?<pid>[0-9]+)\]: (?<segfault>segfault) at [0-9a-f]+ ip "),
    ];
    let Some(found) = notices.iter().find_map(|notice| notice.captures(&line.text)) else {
        return Vec::new();
    };
    let named = group(&found, "signal").or(group(&found, "killer")).and_then(signal);
    let Some(signal) = named.or(found.name("segfault").map(|_| Signal::SEGV)) else { return Vec::new() };
    // Open MPI gives 0 for a pid that it does not know.
    let pid = number(&found, "pid").filter(|&pid| pid != 0);
    let origin = Origin { pid, host: group(&found, "host").map(Into::into), ..Origin::of(line) };
    match group(&found, "ranks") {
        Some(list) => ranks(list)
            .map(|rank| Death { origin: Origin { rank: Some(rank), ..origin.clone() }, signal })
            .collect(),
        None => vec![Death { origin, signal }],
    }
}

/// From a list such as `0-3,7`.
fn ranks(list: &str) -> impl Iterator<Item = u32> {
    let range = |run: &str| {
        let (first, last) = run.split_once('-').unwrap_or((run, run));
        Some(first.parse::<u32>().ok()?..=last.parse().ok()?)
    };
    list.split(',').filter_map(range).flatten().take(MAX_DEATHS)
}
