//! Where the start-up time of one process went. Each instant is counted as the own time of one thing.

use serde::Serialize;

#[derive(Debug, Default, Serialize)]
pub struct Profile {
    pub schema: u32,
    pub program: String,
    pub pid: crate::Pid,
    pub rank: Option<u32>,
    pub total_ns: u64,
    /// They add up to the total.
    pub phases: Vec<Share>,
    pub libraries: Vec<LibraryShare>,
    /// Of these, only as many as were asked for.
    pub constructors: Vec<Constructor>,
    pub runtime_calls: Vec<Share>,
    pub imports: Vec<Share>,
    pub failed_probes: Vec<Probes>,
    /// The slowest first.
    pub ranks: Vec<RankTime>,
}

#[derive(Debug, Default, Serialize)]
pub struct Share {
    pub name: String,
    pub self_ns: u64,
    /// With all that happened inside it.
    pub total_ns: u64,
}

#[derive(Debug, Default, Serialize)]
pub struct LibraryShare {
    #[serde(flatten)]
    pub share: Share,
    pub search_ns: u64,
    pub mapping_ns: u64,
    pub constructors_ns: u64,
}

#[derive(Debug, Serialize)]
pub struct Constructor {
    #[serde(flatten)]
    pub share: Share,
    pub library: String,
}

#[derive(Debug, Default, Serialize)]
pub struct Probes {
    pub directory: String,
    pub count: u64,
    /// Of those that could be timed: the first of a search cannot be told from the mapping before it.
    pub time_ns: u64,
    pub count_in_all_ranks: u64,
}

#[derive(Debug, Serialize)]
pub struct RankTime {
    pub rank: u32,
    pub total_ns: u64,
    /// When it first entered a runtime's init call, since the job started. The others wait there for the last.
    pub arrival_ns: Option<u64>,
}
