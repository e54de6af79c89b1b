//! Cuts each process at its execs.

use std::sync::Arc;

use ldtrace_model::answers::Who;
use ldtrace_model::event::{EventKind, Program};
use ldtrace_model::timeline::{Class, RowId};

use super::Run;

/// The time that one process spent in one program.
pub struct Stint {
    pub process: usize,
    pub program: Arc<Program>,
    /// Those of a forked child start with its ancestors', from their last exec.
    pub rows: Vec<RowId>,
    pub first_own_row: RowId,
    /// No exec follows.
    pub is_last: bool,
    /// A wrapper that execs the rank's program is not yet the rank.
    pub rank: Option<u32>,
    pub who: Who,
}

impl Stint {
    pub fn own_rows(&self) -> &[RowId] {
        &self.rows[self.rows.partition_point(|&row| row < self.first_own_row)..]
    }

    pub fn name(&self) -> String {
        self.program.path.file_name().into_owned()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the trace has no rank {0}")]
pub struct NoSuchRank(u32);

impl Run<'_> {
    /// Ranks come first, in order. A forked child that asked nothing of the loader has none.
    pub fn stints(&self, rank: Option<u32>) -> Result<Vec<Stint>, NoSuchRank> {
        let processes = 0..self.timeline.processes.len();
        let wanted = processes.filter(|&process| rank.is_none() || self.standings[process].rank() == rank);
        let mut stints: Vec<_> = wanted.flat_map(|process| self.stints_of(process)).collect();
        stints.retain(|stint| rank.is_none() || stint.is_last);
        stints.sort_by_key(|stint| (stint.rank.is_none(), stint.rank, !stint.is_last));
        match rank {
            Some(rank) if stints.is_empty() => Err(NoSuchRank(rank)),
            _ => Ok(stints),
        }
    }

    fn is_exec(&self, row: RowId) -> bool {
        let span = self.timeline.span(row);
        span.class == Class::Exec && !span.failed
    }

    fn stints_of(&self, process: usize) -> impl Iterator<Item = Stint> {
        let all = &self.timeline.contents[process].rows;
        let uses_loader = |&row: &RowId| {
            matches!(self.timeline.span(row).class, Class::Open | Class::Load | Class::Lookup | Class::Close)
        };
        all.chunk_by(|_, &next| !self.is_exec(next)).filter_map(move |own| {
            let is_last = own.last() == all.last();
            let rank = self.standings[process].rank().filter(|_| is_last);
            let rows = match self.is_exec(own[0]) {
                true => own.to_vec(),
                false if rank.is_some() || own.iter().any(uses_loader) => {
                    [&self.inherited_rows(process), own].concat()
                }
                false => return None,
            };
            let program = match self.timeline.kind(rows[0]) {
                EventKind::Exec(program) => program,
                _ => Arc::default(),
            };
            let who = Who {
                ranks: rank.into_iter().collect(),
                programs: rank.is_none().then(|| program.path.file_name().into_owned()).into_iter().collect(),
                pids: vec![self.timeline.processes[process].pid],
            };
            Some(Stint { process, program, rows, first_own_row: own[0], is_last, rank, who })
        })
    }

    fn inherited_rows(&self, mut child: usize) -> Vec<RowId> {
        let mut parts = Vec::new();
        while let Some(parent) = self.timeline.processes[child].parent {
            let fork = self.timeline.first_from(self.timeline.processes[child].start_ns);
            let rows = &self.timeline.contents[parent].rows;
            let before = &rows[..rows.partition_point(|&row| row < fork)];
            let exec = before.iter().rposition(|&row| self.is_exec(row));
            parts.push(&before[exec.unwrap_or(0)..]);
            if exec.is_some() {
                break;
            }
            child = parent;
        }
        parts.into_iter().rev().flatten().copied().collect()
    }
}
