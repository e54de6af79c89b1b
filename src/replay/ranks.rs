//! Tells ranks from launchers and helpers.
//!
//! Everything below a launcher's child inherits that child's rank variables, and forms its family. The
//! family's rank is the member that initializes MPI; the others are its wrappers and helpers.

use ldtrace_model::Text;
use ldtrace_model::event::Program;
use ldtrace_model::report::Role;
use ldtrace_probes::launchers::RANK_MARKERS;

use super::{Job, Process};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing {
    pub role: Role,
    /// The rank that it is, or that it helps.
    pub family: Option<u32>,
}

impl Standing {
    pub fn rank(self) -> Option<u32> {
        self.family.filter(|_| self.role == Role::Rank)
    }
}

impl Process {
    /// A launcher below which no rank was ever seen.
    pub fn is_idle_launcher(&self, standing: Standing) -> bool {
        self.is_launcher() && standing.role != Role::Launcher && !self.has_forgotten_ranks
    }
}

/// The rank that a program was given by its launcher, rather than inherited from `parent`.
fn new_rank(program: &Program, parent: Option<&Program>) -> Option<u32> {
    RANK_MARKERS.iter().find_map(|marker| {
        let changed = |name: &&str| {
            let value: Option<&Text> = program.variable(name);
            value.is_some() && parent.is_none_or(|parent| parent.variable(name) != value)
        };
        marker
            .rank_in(|name| program.variable(name)?.to_str().parse().ok())
            .filter(|_| changed(&marker.rank) || marker.launch.iter().any(changed))
    })
}

impl Job {
    /// By index of process.
    pub fn standings(&self) -> Vec<Standing> {
        // Parents come before their children, so one pass finds the head of each process's family.
        let mut heads: Vec<Option<(usize, u32)>> = Vec::with_capacity(self.processes.len());
        let mut standings = vec![Standing { role: Role::Process, family: None }; self.processes.len()];
        for (index, process) in self.processes.iter().enumerate() {
            let parent = process.parent.map(|parent| &*self.processes[parent].program);
            let own = new_rank(&process.program, parent)
                .filter(|_| process.has_own_program)
                .map(|rank| (index, rank));
            heads.push(own.or(process.parent.and_then(|parent| heads[parent])));
            if let Some((_, rank)) = heads[index] {
                standings[index] = Standing { role: Role::Helper, family: Some(rank) };
            }
            for ancestor in self.ancestors(index).take_while(|_| own.is_some()) {
                standings[ancestor] = Standing { role: Role::Launcher, family: None };
            }
        }

        // Failing a call of MPI_Init: the program that crashed on its way there, or else the head.
        let merit = |index: usize| {
            let process = &self.processes[index];
            (
                process.acted_as_rank,
                process.has_own_program && process.fatal_fault().is_some(),
                !process.is_ldtrace(),
            )
        };
        let mut chosen: Vec<Option<usize>> = vec![None; heads.len()];
        for (index, head) in heads.iter().enumerate() {
            if let Some((head, _)) = *head
                && (standings[head].role == Role::Helper || merit(index).0)
                && chosen[head].is_none_or(|best| !merit(best).0 && merit(index) > merit(best))
            {
                chosen[head] = Some(index);
            }
        }
        // Of a rank that its own ldtrace traces, only that ldtrace can be seen.
        for index in chosen.into_iter().flatten().filter(|&index| !self.processes[index].is_ldtrace()) {
            standings[index] = Standing { role: Role::Rank, family: heads[index].map(|(_, rank)| rank) };
        }
        standings
    }
}
