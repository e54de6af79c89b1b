//! Indexes of a job's processes. Searching them all for each one would be quadratic.

use rustc_hash::FxHashMap;

use super::{Job, Process};

pub struct Kin<'a> {
    /// By index of the parent.
    children: FxHashMap<usize, Vec<&'a Process>>,
    /// Those whose `execve` failed with EFAULT.
    pub bad_execs: Vec<&'a Process>,
}

impl<'a> Kin<'a> {
    pub fn of(job: &'a Job) -> Self {
        let mut children: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (parent, child) in job.processes.iter().filter_map(|child| Some((child.parent?, child))) {
            children.entry(parent).or_default().push(child);
        }
        Self { children, bad_execs: job.processes.iter().filter(|it| it.bad_exec.is_some()).collect() }
    }

    pub fn children_of(&self, index: usize) -> impl DoubleEndedIterator<Item = &'a Process> {
        self.children.get(&index).into_iter().flatten().copied()
    }
}
