//! Keeps the state of a job that runs for days from growing without end.

use std::rc::{Rc, Weak};

use ldtrace_model::Pid;
use ldtrace_model::event::{Event, Reference};

use super::{Job, Process, Standing};

/// Of the processes that are over, so many of the first, of the last, and of each suspect kind are kept.
const FIRST_KEPT: usize = 1024;
const LAST_KEPT: usize = 1024;
const SUSPECTS_KEPT: usize = 256;

/// The libraries and stacks that one event named. They stay in the tables while a moment of it is remembered.
pub type Mentions = Rc<Vec<Reference>>;

#[derive(Default)]
pub(super) struct Mentioned(Vec<Weak<Vec<Reference>>>);

impl Mentioned {
    pub fn by(&mut self, event: &Event) -> Option<Mentions> {
        let mut references = Vec::new();
        event.kind.for_each_reference(|reference| references.push(reference));
        let mentions = (!references.is_empty()).then(|| Rc::new(references))?;
        if self.0.len() == self.0.capacity() {
            self.0.retain(|earlier| earlier.strong_count() > 0);
            self.0.reserve(self.0.len());
        }
        self.0.push(Rc::downgrade(&mentions));
        Some(mentions)
    }
}

impl Process {
    /// The end of one that was released is never seen.
    fn is_over(&self) -> bool {
        self.ended.is_some() || self.was_released()
    }
}

impl Job {
    /// One that keeps track of its [`Self::references`].
    pub fn forgetful() -> Self {
        Self { mentioned: Some(Mentioned::default()), ..Self::default() }
    }

    /// Every library and stack that a diagnosis may still ask the tables for.
    pub fn references(&self) -> Vec<Reference> {
        let mentions = self.mentioned.iter().flat_map(|all| &all.0).filter_map(Weak::upgrade);
        let bindings = self.processes.iter().flat_map(|process| process.image.bindings.iter());
        let bound = bindings.flat_map(|it| [it.referrer, it.winner, it.intended]);
        let families = self.processes.iter().zip(self.standings()).filter(|(_, it)| it.family.is_some());
        let compared = families.flat_map(|(process, _)| process.loads.iter().copied());
        mentions.flat_map(Rc::unwrap_or_clone).chain(bound.chain(compared).map(Reference::Library)).collect()
    }

    pub fn is_running(&self, pid: Pid) -> bool {
        self.running.contains_key(&pid)
    }

    /// Changes the indices of the processes that are left.
    pub fn forget_old_processes(&mut self) {
        let standings = self.standings();
        let is_kept = self.processes_to_keep(&standings);
        for (index, standing) in standings.into_iter().enumerate() {
            if !is_kept[index] && standing.rank().is_some() {
                for ancestor in self.ancestors(index).collect::<Vec<_>>() {
                    self.processes[ancestor].has_forgotten_ranks = true;
                }
            }
        }
        let mut next = 0..;
        let new_indices: Vec<_> =
            is_kept.iter().map(|&is_kept| is_kept.then(|| next.next()).flatten()).collect();
        let renumber = |index: &mut usize| new_indices[*index].map(|new| *index = new).is_some();

        let mut verdicts = is_kept.iter();
        self.processes.retain(|_| verdicts.next() == Some(&true));
        self.forgotten += (is_kept.len() - self.processes.len()) as u64;
        self.processes.iter_mut().filter_map(|it| it.parent.as_mut()).for_each(|parent| _ = renumber(parent));
        self.running.retain(|_, index| renumber(index));
        self.last_with_pid.retain(|_, index| renumber(index));
        let kills = std::mem::take(&mut self.kills).into_iter();
        self.kills = kills
            .filter_map(|(victim, (killer, time))| Some((new_indices[victim]?, (new_indices[killer]?, time))))
            .collect();
    }

    fn processes_to_keep(&self, standings: &[Standing]) -> Vec<bool> {
        let mut is_kept: Vec<_> = self.processes.iter().map(|process| !process.is_over()).collect();
        let mut over: Vec<_> = self.processes.iter().enumerate().filter(|(_, it)| it.is_over()).collect();
        let mut keep = |&(index, _): &(usize, &Process)| is_kept[index] = true;
        over.iter().take(FIRST_KEPT).for_each(&mut keep);
        let suspects: [fn(&Process) -> bool; 6] = [
            |process| process.fatal_fault().is_some(),
            |process| process.image.is_remarkable() || process.bad_exec.is_some(),
            |process| process.acted_as_rank && process.has_failed(),
            |process| process.has_spawned,
            |process| process.was_given_a_daemon,
            Process::is_launcher,
        ];
        for is_suspect in suspects {
            over.iter().filter(|(_, process)| is_suspect(process)).take(SUSPECTS_KEPT).for_each(&mut keep);
        }
        // Among thousands of launches, there may be one whose ranks were all out of reach.
        let is_idle = |&&(index, process): &&(usize, &Process)| process.is_idle_launcher(standings[index]);
        over.iter().filter(is_idle).take(SUSPECTS_KEPT).for_each(&mut keep);
        over.sort_by_key(|(_, process)| process.ended.map_or(process.started_ns, |(_, time_ns)| time_ns));
        over.iter().rev().take(LAST_KEPT).for_each(&mut keep);
        for (index, process) in self.processes.iter().enumerate().rev() {
            if let Some(parent) = process.parent.filter(|_| is_kept[index]) {
                is_kept[parent] = true;
            }
        }
        is_kept
    }
}

#[cfg(test)]
mod tests {
    use ldtrace_model::event::{Ending, EventKind};
    use ldtrace_model::tables::Tables;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn running_lineages(job: &Job) -> Vec<Vec<u32>> {
        let running = (0..job.processes.len()).filter(|&index| !job.processes[index].is_over());
        let lineage = |index| std::iter::once(index).chain(job.ancestors(index));
        running.map(|index| lineage(index).map(|index| job.processes[index].pid).collect()).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 8, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn forgetting_changes_nothing_about_the_living(choices in prop::collection::vec(0..64usize, 8000)) {
            let (mut whole, mut bounded, mut alive) = (Job::default(), Job::forgetful(), vec![1]);
            for (child, choice) in (2..).zip(choices) {
                let mut steps = vec![(alive[choice % alive.len().min(2)], EventKind::Fork { child })];
                alive.push(child);
                if alive.len() > 8 {
                    steps.push((alive.remove(1 + choice % 8), EventKind::Exit(Ending::Status(0))));
                }
                for (pid, kind) in steps {
                    let event = Event { time_ns: child.into(), pid, tid: pid, kind };
                    for job in [&mut whole, &mut bounded] { job.apply(&event, &Tables::default()); }
                }
                if child % 1000 == 0 {
                    bounded.forget_old_processes();
                }
            }
            prop_assert_eq!(running_lineages(&bounded), running_lineages(&whole));
            prop_assert_eq!(bounded.processes.len() + bounded.forgotten as usize, whole.processes.len());
            prop_assert!(bounded.forgotten > 4000);
        }
    }
}
