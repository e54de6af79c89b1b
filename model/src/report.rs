//! The diagnosis, with every name already looked up, so that it reads the same on any machine.
//!
//! Its JSON form is both what `--json` prints and what a trace stores. New fields need a default.

use std::fmt;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::builds::Build;
use crate::cores::ThreadGroup;
use crate::event::Ending;
use crate::merger::Merger;
use crate::signal::Signal;
use crate::words::{file_name, runs};
use crate::{Address, Pid, Tid};

pub const SCHEMA: u32 = 1;
pub const MAX_SUMMARY_CHARS: usize = 240;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub schema: u32,
    pub command: Vec<String>,
    /// `None` if the trace stops before the job did.
    pub ending: Option<Ending>,
    /// Root cause first.
    pub findings: Vec<Finding>,
    /// Who failed first, and who was killed after that.
    pub failures: Vec<String>,
    pub not_seen: Vec<String>,
    pub processes: Vec<Process>,
    pub loads: u64,
    /// ldtrace ended the job for taking too long.
    #[serde(default)]
    pub timed_out: bool,
    /// How many findings `--suppress` left out.
    #[serde(default)]
    pub suppressed: u64,
    /// Where every thread was, if ldtrace attached to a running job.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stacks: Vec<ThreadGroup>,
    /// What the ranks loaded, sorted by program, path and hash.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub builds: Vec<Build>,
    /// What `failures` says, in a form that can be merged with other ranks'.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fates: Vec<crate::fate::Fate>,
    /// How many ranks the launcher started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank_count: Option<u32>,
    /// Which ranks ran out of sight, or why, or that the cause of their end did. The findings then say nothing of the job as a whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unseen_ranks: Option<String>,
}

impl Report {
    pub fn has_error(&self) -> bool {
        self.findings.iter().any(|finding| finding.severity == Severity::Error)
    }

    pub fn suppress(&mut self, suppressions: &[Suppression]) {
        let is_covered =
            |finding: &mut Finding| suppressions.iter().any(|suppression| suppression.covers(finding));
        self.suppressed += self.findings.extract_if(.., is_covered).count() as u64;
    }

    /// Takes in the report of another part of the job.
    pub fn merge(&mut self, other: Self) {
        if self.ending.is_some_and(Ending::is_success) {
            self.ending = other.ending;
        }
        // One part may have the ranks that the other lacks, but makes up for nothing else.
        let parts = [&*self, &other].into_iter().filter(|part| part.absent_ranks().is_empty());
        let unseen = parts.filter_map(|part| part.unseen_ranks.clone()).next();
        let (mut merger, findings) = (Merger::default(), self.add_all_but_findings(other));
        for finding in self.findings.drain(..).chain(findings) {
            merger.add(finding, |_| {});
        }
        self.findings = merger.finish();
        self.findings.sort_by_key(|finding| finding.severity);
        self.drop_repeated_gaps();
        self.unseen_ranks = self.note_on_absent_ranks().or(unseen);
    }

    /// Sums up what needs no judgement, and hands back the part's findings.
    pub fn add_all_but_findings(&mut self, part: Self) -> Vec<Finding> {
        self.timed_out |= part.timed_out;
        self.failures.extend(part.failures);
        self.fates.extend(part.fates);
        part.stacks.into_iter().for_each(|group| group.add_to(&mut self.stacks));
        self.not_seen.extend(part.not_seen);
        self.add_builds(part.builds);
        self.processes.extend(part.processes);
        self.loads = self.loads.saturating_add(part.loads);
        self.unseen_ranks = self.unseen_ranks.take().or(part.unseen_ranks);
        self.rank_count = self.rank_count.max(part.rank_count);
        part.findings
    }

    pub fn drop_repeated_gaps(&mut self) {
        let mut seen = FxHashSet::default();
        self.not_seen.retain(|gap| seen.insert(gap.clone()));
    }

    fn absent_ranks(&self) -> Vec<u32> {
        missing_ranks(self.rank_count.unwrap_or(0), self.processes.iter().filter_map(|process| process.rank))
    }

    pub fn note_on_absent_ranks(&self) -> Option<String> {
        let absent = self.absent_ranks();
        (!absent.is_empty()).then(|| left_no_trace(RankList(&absent)))
    }

    /// Withholds the verdict on a job that failed, unless what was seen of its ranks says why.
    pub fn note_unexplained_failure(&mut self) {
        let is_failure = |ending: Option<Ending>| ending.is_some_and(|ending| !ending.is_success());
        let was_killed = |process: &Process| process.ending == Some(Ending::Signal(Signal::KILL));
        let killed: FxHashSet<_> =
            self.processes.iter().filter(|it| was_killed(it)).map(|it| (it.rank, it.pid)).collect();
        let has_culprit = match &self.fates[..] {
            // Such as the script in front of a rank.
            [] => self.processes.iter().any(|it| it.role != Role::Launcher && is_failure(it.ending)),
            fates => fates.iter().any(|it| it.is_own && !killed.contains(&(Some(it.rank), it.pid))),
        };
        if is_failure(self.ending) && !(has_culprit || self.has_error() || self.timed_out) {
            self.unseen_ranks.get_or_insert_with(|| {
                "why the job failed, as no traced rank crashed or exited with an error; the cause may be a kill, or a \
                process out of reach"
                    .into()
            });
        }
    }
}

/// Those of `count` ranks that are not present.
pub fn missing_ranks(count: u32, present: impl Iterator<Item = u32>) -> Vec<u32> {
    const MAX_RANKS: u32 = 1 << 24;
    let present: FxHashSet<_> = present.collect();
    (0..count.min(MAX_RANKS)).filter(|rank| !present.contains(rank)).collect()
}

pub fn left_no_trace(ranks: impl fmt::Display) -> String {
    format!("{ranks} left no trace, so nothing is known of that part of the job")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    UseAfterDlclose,
    PrematureFini,
    Crash,
    LoadFailure,
    DuplicateLibrary,
    SymbolClash,
    ForkHazard,
    Deadlock,
}

impl Kind {
    pub const ALL: [Self; 8] = [
        Self::UseAfterDlclose,
        Self::PrematureFini,
        Self::Crash,
        Self::LoadFailure,
        Self::DuplicateLibrary,
        Self::SymbolClash,
        Self::ForkHazard,
        Self::Deadlock,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::UseAfterDlclose => "use-after-dlclose",
            Self::PrematureFini => "premature-fini",
            Self::Crash => "crash",
            Self::LoadFailure => "load-failure",
            Self::DuplicateLibrary => "duplicate-library",
            Self::SymbolClash => "symbol-clash",
            Self::ForkHazard => "fork-hazard",
            Self::Deadlock => "deadlock",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// It went wrong in this run.
    Error,
    /// A real bug that did not fire.
    Warning,
    Note,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Confidence {
    /// Every step of it was recorded.
    Proven,
    /// The recorded facts fit, but one link is inferred.
    Likely,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    pub severity: Severity,
    pub confidence: Confidence,
    pub summary: String,
    pub ranks: Vec<u32>,
    /// Every process with this finding. The evidence is the first one's.
    pub pids: Vec<Pid>,
    /// In the order it happened.
    pub evidence: Vec<Step>,
    pub notes: Vec<String>,
    pub advice: Vec<String>,
}

impl Finding {
    /// With no processes or evidence yet.
    pub fn new(kind: Kind, severity: Severity, confidence: Confidence, summary: String) -> Self {
        let (ranks, pids, evidence, notes, advice) = Default::default();
        Self { kind, severity, confidence, summary, ranks, pids, evidence, notes, advice }
    }
}

/// `KIND`, or `KIND:LIB`.
#[derive(Clone, Debug)]
pub struct Suppression {
    kind: Kind,
    library: Option<String>,
}

impl std::str::FromStr for Suppression {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, library) =
            text.split_once(':').map_or((text, None), |(name, library)| (name, Some(library)));
        let kind = Kind::ALL.into_iter().find(|kind| kind.name() == name);
        let kind = kind.ok_or_else(|| format!("the kinds are {}", Kind::ALL.map(Kind::name).join(", ")))?;
        Ok(Self { kind, library: library.map(|path| file_name(path).to_owned()) })
    }
}

impl Suppression {
    /// `libm` and `libm.so` both name `libm.so.6`.
    fn covers(&self, finding: &Finding) -> bool {
        let is_in_name = |character: char| character.is_alphanumeric() || "_-+".contains(character);
        let is_named = |library: &String| {
            finding.summary.match_indices(library).any(|(start, _)| {
                let (before, after) = (&finding.summary[..start], &finding.summary[start + library.len()..]);
                !before.ends_with(is_in_name) && !after.starts_with(is_in_name)
            })
        };
        finding.kind == self.kind && self.library.as_ref().is_none_or(is_named)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// One word, such as `opened`, `closed` or `used`.
    pub label: String,
    pub text: String,
    pub time_ns: u64,
    pub tid: Tid,
    pub stack: Vec<Frame>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub registers: Vec<(String, Address)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Frame {
    pub function: Option<String>,
    pub library: Option<String>,
    /// In the library's file, or in the process if there is no library.
    pub address: Address,
    pub file: Option<String>,
    pub line: Option<u32>,
    #[serde(skip_serializing_if = "is_false")]
    pub inlined: bool,
    /// Its library had been unloaded by then.
    #[serde(skip_serializing_if = "is_false")]
    pub unloaded: bool,
    /// A signal arrived here; the frames before this one are its handler's.
    #[serde(skip_serializing_if = "is_false")]
    pub interrupted: bool,
    /// It ended in a jump, so its line is not known.
    #[serde(skip_serializing_if = "is_false")]
    pub tail_call: bool,
    /// Found without unwind tables.
    #[serde(skip_serializing_if = "is_false")]
    pub guessed: bool,
    /// The insides of the loader or libc, which reports fold.
    #[serde(skip_serializing_if = "is_false")]
    pub plumbing: bool,
    /// Python code. It has no library or address.
    #[serde(skip_serializing_if = "is_false")]
    pub python: bool,
    /// From DWARF, for the innermost frames of a fault.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<(String, String)>,
    /// How many frames of a runaway recursion were left out before this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub omitted_before: Option<u32>,
}

fn is_false(flag: &bool) -> bool {
    !flag
}

impl Frame {
    /// `function (library)`, or `library+0x12` without a name.
    pub fn title(&self) -> String {
        match (&self.function, &self.library) {
            (Some(function), Some(library)) => format!("{function} ({library})"),
            (None, Some(library)) => format!("{library}+{}", self.address),
            (Some(function), None) if self.python => function.clone(),
            (_, None) => self.address.to_string(),
        }
    }

    /// `file.c:12`, without the directory, unless that is all that names a Python package.
    pub fn source(&self) -> Option<String> {
        let path = self.file.as_ref()?;
        let slash = path.rmatch_indices('/').nth(path.ends_with("/__init__.py").into());
        let name = slash.map_or(&**path, |(index, _)| &path[index + 1..]);
        Some(self.line.map_or_else(|| name.to_owned(), |line| format!("{name}:{line}")))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Rank,
    /// An ancestor of ranks.
    Launcher,
    /// It has a rank's variables, but is that rank's wrapper or child.
    Helper,
    Process,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub pid: Pid,
    pub rank: Option<u32>,
    pub role: Role,
    pub parent: Option<Pid>,
    pub program: String,
    /// `None` if it was still running.
    pub ending: Option<Ending>,
    /// The process whose signal ended it.
    pub killed_by: Option<Pid>,
}

/// Shows sorted ranks as `rank 3` or `ranks 0-3,7`.
pub struct RankList<'a>(pub &'a [u32]);

impl fmt::Display for RankList<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let runs = runs(self.0, |&rank| rank.into(), u32::to_string);
        const MAX_RUNS: usize = 16;
        let (plural, runs) =
            (if self.0.len() == 1 { "" } else { "s" }, runs.take(MAX_RUNS + 1).collect::<Vec<_>>());
        write!(formatter, "rank{plural} {}", runs[..runs.len().min(MAX_RUNS)].join(","))?;
        if runs.len() > MAX_RUNS { write!(formatter, ",… ({} in all)", self.0.len()) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbouring_ranks_become_ranges() {
        assert_eq!(RankList(&[3]).to_string(), "rank 3");
        assert_eq!(RankList(&[0, 1, 2, 3, 7, 9, 10]).to_string(), "ranks 0-3,7,9-10");
    }
}
