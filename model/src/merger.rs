//! Makes one finding of all that have the same kind, severity and sentence.

use rustc_hash::FxHashMap;

use crate::report::{Finding, Kind, Severity};

#[derive(Default)]
pub struct Merger {
    findings: Vec<Finding>,
    positions: FxHashMap<(Kind, Severity, String), usize>,
}

impl Merger {
    /// Returns its position among the merged findings. The first of the same ones is given to `complete`, and
    /// the later ones add only their ranks and pids.
    pub fn add(&mut self, mut finding: Finding, complete: impl FnOnce(&mut Finding)) -> usize {
        let key = (finding.kind, finding.severity, finding.summary.clone());
        let position = *self.positions.entry(key).or_insert(self.findings.len());
        if let Some(first) = self.findings.get_mut(position) {
            first.ranks.append(&mut finding.ranks);
            first.pids.append(&mut finding.pids);
        } else {
            complete(&mut finding);
            self.findings.push(finding);
        }
        position
    }

    pub fn finish(mut self) -> Vec<Finding> {
        for finding in &mut self.findings {
            finding.ranks.sort();
            finding.ranks.dedup();
        }
        self.findings
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Confidence;

    #[test]
    fn only_the_first_of_the_same_findings_is_completed() {
        let mut merger = Merger::default();
        let parts = [(Severity::Error, 3), (Severity::Note, 2), (Severity::Error, 1), (Severity::Error, 3)];
        let positions = parts.map(|(severity, rank)| {
            let outline = Finding::new(Kind::Crash, severity, Confidence::Proven, "it crashed".into());
            let finding = Finding { ranks: vec![rank], pids: vec![100 + rank], ..outline };
            merger.add(finding, |first| first.notes.push(format!("of rank {rank}")))
        });
        assert_eq!(positions, [0, 1, 0, 0]);
        let error = merger.finish().remove(0);
        assert_eq!((error.ranks, error.pids), (vec![1, 3], vec![103, 101, 103]));
        assert_eq!(error.notes, ["of rank 3"]);
    }
}
