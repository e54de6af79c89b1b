//! Finds each process's counterpart on the other side.

use std::collections::BTreeMap;

use super::Side;
use super::digest::Digest;
use super::masks::Masks;
use crate::history::History;

/// The rank or, in a job without ranks, the first process is a principal: its program may have any name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Party {
    Principal { rank: Option<u32> },
    Other { program: String },
}

pub type Pair<'a> = [Option<Digest<'a>>; 2];

pub fn pair<'a>(sides: &[Side; 2], histories: &'a [Vec<History<'a>>; 2], masks: &'a Masks) -> Vec<Pair<'a>> {
    let mut parties: BTreeMap<Party, [Vec<&History>; 2]> = BTreeMap::new();
    for (index, side) in sides.iter().enumerate() {
        for history in &histories[index] {
            let stint = history.stint;
            let party = match stint.rank {
                _ if side.rank.is_some() => Party::Principal { rank: None },
                None if stint.process > 0 || !stint.is_last => {
                    Party::Other { program: masks.apply(&stint.name()) }
                }
                rank => Party::Principal { rank },
            };
            parties.entry(party).or_default()[index].push(history);
        }
    }
    let mut parties: Vec<_> = parties.into_iter().collect();
    parties.sort_by_key(|(party, _)| !matches!(party, Party::Principal { rank: Some(_) }));
    let digests = parties.into_iter().map(|(party, sides)| {
        let is_principal = matches!(party, Party::Principal { .. });
        sides.map(|histories| (!histories.is_empty()).then(|| Digest::of(histories, is_principal, masks)))
    });
    digests.collect()
}
