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
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
        let is_same = |old: &&mut ThreadGroup| {
            let same_frames = old.stack.iter().zip(&new.stack).all(|(old, new)| old.place() == new.place());
            old.signalled == new.signalled && old.stack.len() == new.stack.len() && same_frames
        };
        let Some(old) = self.threads.iter_mut().find(is_same) else { return self.threads.push(new) };
        old.tids.extend(new.tids);
        old.tids.sort();
        old.ranks.extend(new.ranks);
        old.ranks.sort_unstable();
        old.ranks.dedup();
    }

    /// What only a few processes did is more likely the cause than what all the rest did.
    pub fn put_odd_ones_first(&mut self) {
        self.report.findings.sort_by_key(|finding| (finding.severity, finding.pids.len()));
        self.threads.sort_by_key(|group| (!group.signalled, group.tids.len()));
    }
}

impl Frame {
    /// An address outside any library differs from process to process.
    fn place(&self) -> impl PartialEq {
        (self.library.as_ref().map(|library| (library, self.address)), &self.function, &self.file, self.line)
    }
}
