//! Which files the ranks loaded. A report keeps them, since only the merge of its parts can see them differ.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::report::{Confidence, Finding, Kind, MAX_SUMMARY_CHARS, RankList, Report, Severity};
use crate::words::listed;

const OPENING: &str = "ranks loaded different builds of ";
const MAX_LISTED: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Build {
    pub program: String,
    pub path: String,
    pub size: u64,
    /// In hex.
    pub hash: String,
    pub ranks: Vec<u32>,
}

impl Build {
    fn key(&self) -> (&str, &str, &str) {
        (&self.program, &self.path, &self.hash)
    }

    /// Packages may each have a `_core.so` of their own, so the name of a Python module includes its folder.
    fn library(&self) -> &str {
        let is_module = self.path.contains(".cpython-") || self.path.contains(".abi3.");
        let slash = self.path.rmatch_indices('/').nth(usize::from(is_module));
        slash.map_or(&self.path, |(index, _)| &self.path[index + 1..])
    }
}

/// The ranks that have each build of one library.
type Holders<'a> = BTreeMap<&'a str, (&'a Build, BTreeSet<u32>)>;

impl Report {
    pub fn add_builds(&mut self, builds: Vec<Build>) {
        for build in builds {
            match self.builds.binary_search_by(|known| known.key().cmp(&build.key())) {
                Ok(place) => self.builds[place].ranks.extend(build.ranks),
                Err(place) => self.builds.insert(place, build),
            }
        }
    }

    /// Call it again after the last merge. Each program gets at most one warning.
    pub fn warn_of_mixed_builds(&mut self) {
        let mut programs: BTreeMap<&str, BTreeMap<&str, Holders>> = BTreeMap::new();
        for build in &self.builds {
            let holders = programs.entry(&build.program).or_default().entry(build.library()).or_default();
            holders.entry(&build.hash).or_insert((build, BTreeSet::new())).1.extend(&build.ranks);
        }
        let warnings = programs.values_mut().filter_map(|libraries| {
            libraries.retain(|_, holders| is_mixed(holders));
            self.warning(libraries)
        });
        let warnings: Vec<_> = warnings.collect();
        self.findings.retain(|finding| !finding.summary.starts_with(OPENING));
        self.findings.extend(warnings);
        self.findings.sort_by_key(|finding| finding.severity);
    }

    fn warning(&self, libraries: &BTreeMap<&str, Holders>) -> Option<Finding> {
        let (_, first) = libraries.first_key_value()?;
        let ranks: BTreeSet<_> = first.values().flat_map(|(_, ranks)| ranks).copied().collect();
        let notes = libraries.values().take(MAX_LISTED).flat_map(|holders| {
            holders.values().take(MAX_LISTED).map(|(Build { path, size, hash, .. }, ranks)| {
                format!("{}: {path} ({size} bytes, hash {hash:.8})", RankList(&Vec::from_iter(ranks.clone())))
            })
        });
        let names = listed(libraries.keys(), MAX_LISTED);
        let (one, other) = conflict(first)?;
        let pid_of = |rank: &u32| Some(self.processes.iter().find(|it| it.rank == Some(*rank))?.pid);
        Some(Finding {
            kind: Kind::DuplicateLibrary,
            severity: Severity::Warning,
            confidence: Confidence::Proven,
            summary: format!("{OPENING}{names}").chars().take(MAX_SUMMARY_CHARS).collect(),
            pids: [one, other].iter().filter_map(pid_of).collect(),
            ranks: ranks.into_iter().collect(),
            evidence: Vec::new(),
            notes: notes.collect(),
            advice: vec![format!(
                "Give every node the same files and search path. `ldtrace diff --rank {one},{other} TRACE` shows what else differs."
            )],
        })
    }
}

fn is_mixed(holders: &Holders) -> bool {
    conflict(holders).is_some()
}

/// Two ranks of which each has a build that the other lacks. One that has a second copy as well is no such rank.
fn conflict(holders: &Holders) -> Option<(u32, u32)> {
    let sets = || holders.values().map(|(_, ranks)| ranks);
    let mut pairs =
        sets().enumerate().flat_map(|(place, one)| sets().skip(place + 1).map(move |other| (one, other)));
    let (one, other) =
        pairs.find_map(|(one, other)| one.difference(other).next().zip(other.difference(one).next()))?;
    Some((*one.min(other), *one.max(other)))
}
