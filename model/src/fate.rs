//! Which rank failed first, and what became of the others.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::Pid;
use crate::event::Ending;
use crate::report::{Process, RankList};
use crate::signal::Signal;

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

/// The only rank that got a SIGKILL of which the job knows nothing, unless another surely ended before it.
fn lone_casualty<'a>(fates: &'a [Fate], processes: &[Process], skew_ns: u64) -> Option<&'a Fate> {
    let is_killed = |it: &&Process| it.ending == Some(Ending::Signal(Signal::KILL)) && it.killed_by.is_none();
    let killed: FxHashSet<_> = processes.iter().filter(is_killed).map(|it| (it.rank, it.pid)).collect();
    let mut casualties = fates.iter().filter(|it| !it.is_own && killed.contains(&(Some(it.rank), it.pid)));
    let lone = casualties.next().filter(|_| casualties.next().is_none() && fates.len() > 1)?;
    let is_earlier = |other: &Fate| {
        other.time_ns.saturating_add(if other.host == lone.host { 0 } else { skew_ns }) < lone.time_ns
    };
    (!fates.iter().any(is_earlier)).then_some(lone)
}

/// `skew_ns` is how far apart two hosts' clocks may be.
pub fn lines(fates: &[Fate], processes: &[Process], skew_ns: u64) -> Vec<String> {
    let casualty = lone_casualty(fates, processes, skew_ns);
    let own = || fates.iter().filter(|fate| fate.is_own).chain(casualty);
    let earliest = own().min_by_key(|fate| fate.time_ns);
    let is_too_close = |first: &&Fate| {
        own().any(|other| other.host != first.host && other.time_ns - first.time_ns < skew_ns)
    };
    let first = earliest.filter(|first| !is_too_close(first));

    let mut lines = Vec::new();
    if let Some(Fate { rank, pid, host, text, is_own, .. }) = first {
        let host = host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
        let likely = if *is_own { "" } else { " likely" };
        lines.push(format!("rank {rank} (pid {pid}{host}){likely} failed first: it {text}"));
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
    use crate::report::Role;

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
            lines(&[crash(0, "a", 9), crash(1, "a", 5)], &[], 100)[0]
                .starts_with("rank 1 (pid 1 on a) failed first")
        );
        assert!(lines(&[crash(0, "a", 9), crash(1, "b", 5)], &[], 100)[0].contains("cannot put in order"));
        assert!(lines(&[crash(0, "a", 200), crash(1, "b", 5)], &[], 100)[0].starts_with("rank 1 "));
    }

    #[test]
    fn a_killed_rank_is_first_only_if_it_is_alone_and_no_other_ended_before() {
        let names_one = |ends: [(Signal, u64); 2]| {
            let ranks = (0..).zip(ends).map(|(rank, (signal, time_ns))| {
                let fate = Fate { rank, pid: 1, host: None, time_ns, is_own: false, text: "ended".into() };
                let (role, ending, program) = (Role::Rank, Some(Ending::Signal(signal)), String::new());
                (
                    fate,
                    Process {
                        pid: 1,
                        rank: Some(rank),
                        role,
                        parent: None,
                        program,
                        ending,
                        killed_by: None,
                    },
                )
            });
            let (fates, processes): (Vec<_>, Vec<_>) = ranks.unzip();
            lines(&fates, &processes, 0)[0].contains("likely failed first")
        };
        let other = Signal(15);
        assert!(names_one([(Signal::KILL, 1), (other, 2)]));
        assert!(!names_one([(Signal::KILL, 2), (other, 1)]));
        assert!(!names_one([(Signal::KILL, 1), (Signal::KILL, 2)]));
    }
}
