//! What `why`, `diff` and `profile` found. Their JSON form is what `--json` prints.

pub mod diff;
pub mod profile;
pub mod why;

use std::fmt;

use serde::Serialize;

use crate::Pid;
use crate::report::RankList;

/// The processes that an answer holds for. Its times and stacks are the first one's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Who {
    pub ranks: Vec<u32>,
    /// Of those that are no ranks.
    pub programs: Vec<String>,
    pub pids: Vec<Pid>,
}

impl Who {
    pub fn add(&mut self, other: &Self) {
        for rank in &other.ranks {
            if let Err(place) = self.ranks.binary_search(rank) {
                self.ranks.insert(place, *rank);
            }
        }
        for program in &other.programs {
            if !self.programs.contains(program) {
                self.programs.push(program.clone());
            }
        }
        // The programs that one process ran come one after the other.
        let last = self.pids.last().copied();
        self.pids.extend(other.pids.iter().skip_while(|&&pid| Some(pid) == last));
    }
}

impl fmt::Display for Who {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        const MAX_PROGRAMS: usize = 3;
        let ranks = (!self.ranks.is_empty()).then(|| RankList(&self.ranks).to_string());
        let more = (self.programs.len() > MAX_PROGRAMS).then(|| "…".to_owned());
        let programs = self.programs.iter().take(MAX_PROGRAMS).cloned();
        formatter.write_str(&ranks.into_iter().chain(programs).chain(more).collect::<Vec<_>>().join(", "))
    }
}
