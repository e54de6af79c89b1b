//! Finds any of a set of secrets in a text, at a cost that does not grow with their number.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::FxHashSet;

/// A shorter value, such as `true`, may be in other text by chance.
const MIN_BYTES: usize = 8;
const MAX_KNOWN: usize = 256;

#[derive(Default)]
pub struct Known {
    /// Latest first.
    secrets: VecDeque<Vec<u8>>,
    starts: FxHashSet<u64>,
}

fn start_of(text: &[u8]) -> Option<u64> {
    text.first_chunk::<MIN_BYTES>().copied().map(u64::from_ne_bytes)
}

impl Known {
    /// Returns whether it is new.
    pub fn add(&mut self, secret: &[u8]) -> bool {
        let Some(start) = start_of(secret).filter(|_| !self.contains(secret)) else { return false };
        if self.secrets.len() == MAX_KNOWN {
            self.secrets.pop_back();
            self.starts = self.secrets.iter().filter_map(|secret| start_of(secret)).collect();
        }
        self.secrets.push_front(secret.to_vec());
        self.starts.insert(start);
        true
    }

    pub fn contains(&self, text: &[u8]) -> bool {
        self.secrets.iter().any(|secret| secret == text)
    }

    /// The first. The text may have been cut in the middle of it.
    pub fn find(&self, text: &[u8]) -> Option<Range<usize>> {
        if self.secrets.is_empty() {
            return None;
        }
        (0..text.len()).find_map(|start| {
            let rest = &text[start..];
            start_of(rest).filter(|word| self.starts.contains(word))?;
            let found =
                self.secrets.iter().filter(|secret| rest.starts_with(secret) || secret.starts_with(rest));
            Some(start..start + found.map(Vec::len).max()?.min(rest.len()))
        })
    }
}
