//! The diagnosis of core files: a report, and where every thread was.

use serde::{Deserialize, Serialize};

use crate::report::{Frame, Report};
use crate::{Pid, Tid};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CoreReport {
    #[serde(flatten)]
    pub report: Report,
    pub cores: Vec<Core>,
    /// Those that took the signal come first, and then the rarest.
    pub threads: Vec<ThreadGroup>,
    /// The report is of the whole job's trace.
    pub has_trace: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Core {
    pub path: String,
    pub pid: Pid,
    pub rank: Option<u32>,
    pub architecture: String,
    pub truncated: bool,
}

/// Threads with the same stack.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadGroup {
    pub tids: Vec<Tid>,
    pub ranks: Vec<u32>,
    /// They took the signal that ended their processes.
    pub signalled: bool,
    pub stack: Vec<Frame>,
}

impl CoreReport {
    /// Takes in the cores of other processes of the job.
    pub fn merge(&mut self, other: Self) {
        self.report.merge(other.report);
        self.cores.extend(other.cores);
        other.threads.into_iter().for_each(|group| self.add_threads(group));
    }

    pub fn add_threads(&mut self, new: ThreadGroup) {
        new.add_to(&mut self.threads);
    }

    /// What only a few processes did is more likely the cause than what all the rest did.
    pub fn put_odd_ones_first(&mut self) {
        self.report.findings.sort_by_key(|finding| (finding.severity, finding.pids.len()));
        self.threads.sort_by_key(|group| (!group.signalled, group.tids.len()));
    }
}

impl ThreadGroup {
    /// Joins the group that has the same stack, if there is one. A launcher's threads stay apart from ranks'.
    pub fn add_to(self, groups: &mut Vec<Self>) {
        let is_same = |old: &&mut Self| {
            let same_frames = old.stack.iter().zip(&self.stack).all(|(old, new)| old.place() == new.place());
            let same_kind = (old.signalled, old.ranks.is_empty()) == (self.signalled, self.ranks.is_empty());
            same_kind && old.stack.len() == self.stack.len() && same_frames
        };
        match groups.iter_mut().find(is_same) {
            Some(old) => old.take_in(&self),
            None => groups.push(self),
        }
    }

    pub fn take_in(&mut self, other: &Self) {
        self.tids.extend(&other.tids);
        self.tids.sort();
        self.ranks.extend(&other.ranks);
        self.ranks.sort();
        self.ranks.dedup();
    }
}

impl Frame {
    /// An address outside any library differs from process to process.
    fn place(&self) -> impl PartialEq {
        (self.library.as_ref().map(|library| (library, self.address)), &self.function, &self.file, self.line)
    }
}
