//! Answers `ldtrace profile`.

mod intervals;
mod python;
mod sweep;
mod tallies;

use std::collections::BTreeMap;

use ldtrace_model::answers::profile::{Profile, RankTime};
use ldtrace_model::report::SCHEMA;
use ldtrace_model::timeline::Class;

use self::intervals::{Interval, start_up};
use crate::history::{Run, Stint};

/// The start-up of one process, as a tree of intervals.
pub struct Breakdown<'a> {
    run: &'a Run<'a>,
    stints: &'a [Stint],
    stint: &'a Stint,
    intervals: Vec<Interval>,
}

impl<'a> Breakdown<'a> {
    /// Of the rank that is asked for, or else the slowest rank, or else the program that took longest.
    pub fn of(run: &'a Run<'a>, stints: &'a [Stint], rank: Option<u32>) -> Option<Self> {
        let wanted = stints.iter().filter(|stint| rank.is_none() || stint.rank == rank);
        let stint = wanted.max_by_key(|stint| (stint.rank.is_some(), duration(run, stint)))?;
        Some(Self { run, stints, stint, intervals: sweep::nest(intervals::of(run, stint)) })
    }

    /// Naming a constructor may take the reading of a large symbol table, so not all need be wanted.
    pub fn profile(&self, constructors: usize) -> Profile {
        let ranks = self.stints.iter().filter_map(|stint| {
            let mut spans = stint.own_rows().iter().map(|&row| self.run.timeline.span(row));
            let arrival_ns = spans.find(|span| span.class == Class::Runtime).map(|span| span.time_ns);
            Some(RankTime { rank: stint.rank?, total_ns: duration(self.run, stint), arrival_ns })
        });
        let mut ranks: Vec<_> = ranks.collect();
        ranks.sort_by_key(|rank| std::cmp::Reverse((rank.total_ns, rank.rank)));
        Profile {
            schema: SCHEMA,
            program: self.stint.name(),
            pid: self.run.timeline.processes[self.stint.process].pid,
            rank: self.stint.rank,
            total_ns: duration(self.run, self.stint),
            phases: self.phases(),
            libraries: self.libraries(),
            constructors: self.constructors(constructors),
            runtime_calls: self.runtime_calls(),
            imports: self.imports(),
            failed_probes: self.failed_probes(),
            ranks,
        }
    }

    /// The own time of each stack, outermost frame first.
    pub fn stacks(&self) -> BTreeMap<Vec<String>, u64> {
        let titles: Vec<_> = self.intervals.iter().map(|interval| self.title(interval)).collect();
        let mut stacks = BTreeMap::new();
        for (index, interval) in self.intervals.iter().enumerate().filter(|(_, it)| it.self_ns > 0) {
            let mut stack: Vec<_> = self.lineage(index).map(|it| titles[it].clone()).collect();
            stack.reverse();
            *stacks.entry(stack).or_default() += interval.self_ns;
        }
        stacks
    }

    fn lineage(&self, interval: usize) -> impl Iterator<Item = usize> {
        /// Python's own limit on recursion keeps real imports within this.
        const MAX_DEPTH: usize = 512;
        std::iter::successors(Some(interval), |&interval| self.intervals[interval].parent).take(MAX_DEPTH)
    }
}

fn duration(run: &Run, stint: &Stint) -> u64 {
    let times = start_up(run, stint);
    times.end - times.start
}
