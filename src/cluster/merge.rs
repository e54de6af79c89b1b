//! Makes one report of the reports of a job's ranks.

use std::collections::{BTreeMap, BTreeSet};

use ldtrace_model::builds::Build;
use ldtrace_model::event::Ending;
use ldtrace_model::fate::{self, Fate};
use ldtrace_model::merger::Merger;
use ldtrace_model::report::{RankList, Report, SCHEMA};
use ldtrace_model::trace::Head;
use ldtrace_model::words::runs;
use rustc_hash::FxHashMap;

const MAX_HOST_RANGES: usize = 8;
/// A slow launch on one host may hide this much of the difference between two clocks.
const HIDDEN_SKEW_NS: u64 = 1_000_000_000;
const UNKNOWN_SIZE: &str = "any rank that left no file, as the launcher does not tell its ranks their number";

pub struct Part {
    pub head: Head,
    pub report: Report,
}

impl Part {
    fn rank(&self) -> Option<u32> {
        self.head.placement.as_ref()?.rank
    }

    fn is_unfinished(&self) -> bool {
        self.report.ending.is_none() && self.head.attached.is_none()
    }

    /// Its report, with what only its head knows.
    fn completed(self) -> Report {
        let unfinished_rank = self.rank().filter(|_| self.is_unfinished());
        let Self { head, mut report } = self;
        report.rank_count = head.placement.and_then(|placement| placement.size).or(report.rank_count);
        // A launcher that seems idle on one node has its ranks in the other parts.
        report.unseen_ranks.take_if(|_| head.attached.is_some());
        if let Some(rank) = unfinished_rank.filter(|_| report.fates.is_empty()) {
            let text = "left an unfinished trace".into();
            report.fates.push(Fate {
                rank,
                pid: head.root_pid,
                host: None,
                time_ns: u64::MAX,
                is_own: false,
                text,
            });
        }
        report
    }
}

/// `builds` are those of all parts, which would take too much memory apart.
pub fn merge(mut parts: Vec<Part>, builds: Vec<Build>) -> Report {
    let start_ns = parts.iter().map(|part| part.head.start_unix_ns).min().unwrap_or(0);
    let has_several_hosts = parts.iter().any(|part| part.head.host != parts[0].head.host);
    let mut whole = Report { schema: SCHEMA, builds, ..Report::default() };
    let skew_ns = clock_skew_ns(&parts);
    // The evidence of a finding is that of its first rank to fail.
    let order = |part: &Part| {
        let ends = part.report.fates.iter();
        let end = ends.map(|fate| (!fate.is_own, fate.time_ns.saturating_add(part.head.start_unix_ns))).min();
        (end.unwrap_or((true, u64::MAX)), part.rank())
    };
    parts.sort_by_cached_key(order);
    whole.command =
        parts.iter().map(|it| &it.report.command).find(|it| !it.is_empty()).cloned().unwrap_or_default();
    let endings: Vec<_> = parts.iter().map(|part| part.report.ending).collect();
    let unfinished = unseen_ends(&parts);
    let (run_count, short_ranks) = runs_under_one_name(&parts);
    let has_ranks = parts.iter().any(|part| part.head.placement.is_some() && part.head.attached.is_none());

    let (mut merger, mut hosts) = (Merger::default(), Vec::<BTreeSet<String>>::new());
    for part in parts {
        let (host, delay_ns) = (part.head.host.clone(), part.head.start_unix_ns - start_ns);
        let mut report = part.completed();
        for fate in &mut report.fates {
            fate.host = has_several_hosts.then(|| host.clone());
            fate.time_ns = fate.time_ns.saturating_add(delay_ns);
        }
        for finding in whole.add_all_but_findings(report) {
            let position = merger.add(finding, |first| {
                first
                    .evidence
                    .iter_mut()
                    .for_each(|step| step.time_ns = step.time_ns.saturating_add(delay_ns));
                hosts.push(BTreeSet::new());
            });
            hosts[position].insert(host.clone());
        }
    }

    whole.findings = merger.finish();
    for (finding, hosts) in whole.findings.iter_mut().zip(&hosts) {
        finding.notes.splice(..0, has_several_hosts.then(|| format!("On {}.", host_ranges(hosts))));
    }
    // What few ranks did is likelier the cause than what all the rest then did.
    whole.findings.sort_by_key(|finding| (finding.severity, finding.pids.len()));
    whole.warn_of_mixed_builds();
    whole.failures = fate::lines(&whole.fates, &whole.processes, skew_ns);
    whole.failures.extend((run_count > 1).then(|| {
        format!("This covers {run_count} runs, to which the launcher gave one name. To tell them apart, give each its own -o.")
    }));
    whole.drop_repeated_gaps();
    let short = (!short_ranks.is_empty())
        .then(|| format!("some of the {run_count} runs of {}", RankList(&short_ranks)));
    let uncounted = (has_ranks && whole.rank_count.is_none()).then(|| UNKNOWN_SIZE.into());
    let unseen = [whole.note_on_absent_ranks(), whole.unseen_ranks.take(), unfinished, short, uncounted]
        .into_iter()
        .flatten();
    whole.unseen_ranks = unseen.reduce(|first, second| format!("{first}; {second}"));
    let failure = endings.iter().flatten().find(|ending| !ending.is_success()).copied();
    whole.ending = failure
        .or((whole.unseen_ranks.is_none() && endings.iter().all(Option::is_some))
            .then_some(Ending::Status(0)));
    whole.note_unexplained_failure();
    whole
}

/// How often a rank ran one command, and the ranks that left fewer files than that.
fn runs_under_one_name(parts: &[Part]) -> (usize, Vec<u32>) {
    let mut counts: FxHashMap<_, usize> = FxHashMap::default();
    for (part, rank) in parts.iter().filter_map(|part| Some((part, part.rank()?))) {
        *counts.entry((rank, &part.head.command)).or_default() += 1;
    }
    let most = counts.values().copied().max().unwrap_or(0);
    let mut short: BTreeSet<_> = counts.keys().map(|&(rank, _)| rank).collect();
    counts.iter().filter(|&(_, &count)| count == most).for_each(|((rank, _), _)| _ = short.remove(rank));
    (most, short.into_iter().collect())
}

fn unseen_ends(parts: &[Part]) -> Option<String> {
    let unfinished = || parts.iter().filter(|part| part.is_unfinished());
    let ranks = Vec::from_iter(BTreeSet::from_iter(unfinished().filter_map(Part::rank)));
    let whose = if ranks.is_empty() { "some ranks".into() } else { RankList(&ranks).to_string() };
    unfinished().next()?;
    Some(format!("the end of {whose}: killed along with ldtrace, still running, or the disk was full"))
}

/// Ranks start together, so hosts whose first ranks seem to start apart may have clocks that far apart.
fn clock_skew_ns(parts: &[Part]) -> u64 {
    let mut starts: FxHashMap<&str, u64> = FxHashMap::default();
    for Part { head, .. } in parts {
        let start = starts.entry(&head.host).or_insert(u64::MAX);
        *start = head.start_unix_ns.min(*start);
    }
    let spread = starts.values().max().zip(starts.values().min()).map_or(0, |(last, first)| last - first);
    spread.saturating_add(HIDDEN_SKEW_NS)
}

/// As Slurm writes them: `login,node[01-03,07]`.
fn host_ranges(hosts: &BTreeSet<String>) -> String {
    let mut families: BTreeMap<&str, Vec<(u64, &str)>> = BTreeMap::new();
    for host in hosts {
        let stem = host.trim_end_matches(|character: char| character.is_ascii_digit());
        let (stem, number) = host[stem.len()..].parse().map_or((&**host, 0), |number| (stem, number));
        families.entry(stem).or_default().push((number, &host[stem.len()..]));
    }
    let families = families.into_iter().map(|(stem, mut members)| {
        members.sort_unstable();
        let runs = abridged(runs(&members, |member| member.0, |member| member.1.to_owned()).collect());
        if members.len() == 1 { format!("{stem}{runs}") } else { format!("{stem}[{runs}]") }
    });
    abridged(families.collect())
}

fn abridged(mut items: Vec<String>) -> String {
    if items.len() > MAX_HOST_RANGES {
        items.splice(MAX_HOST_RANGES.., ["…".to_owned()]);
    }
    items.join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_that_is_behind_makes_no_rank_the_first_to_fail() {
        let part = |rank, host: &str, start_seconds: u64, failed_seconds: u64| {
            let (time_ns, text) = (failed_seconds * 1_000_000_000, "crashed".into());
            let fates = vec![Fate { rank, pid: 1, host: None, time_ns, is_own: true, text }];
            let head =
                Head { host: host.into(), start_unix_ns: start_seconds * 1_000_000_000, ..Head::default() };
            Part { head, report: Report { fates, ..Report::default() } }
        };
        let first_line = |parts: [Part; 2]| merge(parts.into(), Vec::new()).failures.remove(0);
        assert!(first_line([part(0, "a", 5, 0), part(1, "b", 0, 2)]).contains("within 6.0 s"));
        assert!(first_line([part(0, "a", 5, 0), part(1, "b", 5, 2)]).starts_with("rank 0 "));
    }

    #[test]
    fn neighbouring_hosts_become_ranges() {
        let hosts = ["n09", "n10", "n12", "login", "gpu1"].map(String::from).into();
        assert_eq!(host_ranges(&hosts), "gpu1,login,n[09-10,12]");
    }
}
