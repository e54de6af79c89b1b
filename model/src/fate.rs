//! Which rank failed first, and what became of the others.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Pid;
use crate::report::RankList;

/// How a rank that did not succeed ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fate {
    pub rank: u32,
    pub pid: Pid,
    /// Set where ranks of several hosts are compared.
    pub host: Option<String>,
    pub time_ns: u64,
    /// It failed by itself, rather than being ended.
    pub is_own: bool,
    /// Such as `crashed with SIGSEGV`.
    pub text: String,
}

/// `skew_ns` is how far apart two hosts' clocks may be.
pub fn lines(fates: &[Fate], skew_ns: u64) -> Vec<String> {
    let own = || fates.iter().filter(|fate| fate.is_own);
    let earliest = own().min_by_key(|fate| fate.time_ns);
    let is_too_close = |first: &&Fate| {
        own().any(|other| other.host != first.host && other.time_ns - first.time_ns < skew_ns)
    };
    let first = earliest.filter(|first| !is_too_close(first));

    let mut lines = Vec::new();
    if let Some(Fate { rank, pid, host, text, .. }) = first {
        let host = host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
        lines.push(format!("rank {rank} (pid {pid}{host}) failed first: it {text}"));
    } else if earliest.is_some() {
        let seconds = skew_ns as f64 / 1e9;
        lines.push(format!("ranks on different hosts failed within {seconds:.1} s of each other, which their clocks cannot put in order"));
    }
    let mut groups: BTreeMap<_, (u64, Vec<u32>)> = BTreeMap::new();
    for fate in fates.iter().filter(|&fate| Some(fate) != first) {
        let (earliest, ranks) = groups.entry((!fate.is_own, &fate.text)).or_insert((u64::MAX, Vec::new()));
        *earliest = fate.time_ns.min(*earliest);
        ranks.push(fate.rank);
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|&((is_victim, _), (earliest, _))| (is_victim, earliest));
    lines.extend(groups.into_iter().map(|((_, text), (_, mut ranks))| {
        ranks.sort_unstable();
        ranks.dedup();
        format!("{} {text}", RankList(&ranks))
    }));
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_order_is_claimed_within_the_skew_of_two_clocks() {
        let crash = |rank, host: &str, time_ns| Fate {
            rank,
            pid: 1,
            host: Some(host.into()),
            time_ns,
            is_own: true,
            text: "crashed".into(),
        };
        assert!(
            lines(&[crash(0, "a", 9), crash(1, "a", 5)], 100)[0]
                .starts_with("rank 1 (pid 1 on a) failed first")
        );
        assert!(lines(&[crash(0, "a", 9), crash(1, "b", 5)], 100)[0].contains("cannot put in order"));
        assert!(lines(&[crash(0, "a", 200), crash(1, "b", 5)], 100)[0].starts_with("rank 1 "));
    }
}
