//! The symbols that may be bound differently in two runs. Resolving only these saves most of a comparison's time.

use std::hash::Hash;

use ldtrace_model::timeline::RowId;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::elf::{Linkage, Wanted};
use crate::history::{History, Scopes};

/// One of the two runs.
pub struct Side<'a> {
    pub history: &'a History<'a>,
    pub scopes: Scopes<'a>,
    /// By object. Those of one title in the two runs are compared.
    pub titles: Vec<String>,
}

impl Side<'_> {
    fn files(&self, objects: impl Iterator<Item = usize>) -> Vec<(usize, impl Eq + Hash)> {
        objects.map(|it| (it, (self.history.objects[it].library.identity, &self.titles[it]))).collect()
    }
}

pub struct Suspects<'a> {
    sides: &'a [Side<'a>; 2],
    /// Since when each is global, of the files that stay so and are in the same order in both runs.
    steady: [Vec<RowId>; 2],
    /// What the other global objects define.
    global_names: FxHashSet<&'a [u8]>,
    /// The odd ones among the local scopes of a pair of requests.
    local: FxHashMap<[usize; 2], Vec<(usize, usize)>>,
}

impl<'a> Suspects<'a> {
    pub fn new(sides: &'a [Side<'a>; 2]) -> Self {
        let lasting = sides.each_ref().map(|side| {
            let is_lasting = |&object: &usize| {
                side.history.objects[object].unloaded.is_none()
                    && side.history.loading_request(object).namespace == 0
            };
            side.files(side.scopes.global.members.iter().map(|&(object, _)| object).filter(is_lasting))
        });
        let odd = FxHashSet::from_iter(odd_ones(&lasting));
        let (mut steady, mut global_names) = ([Vec::new(), Vec::new()], FxHashSet::default());
        for (side, Side { scopes, .. }) in sides.iter().enumerate() {
            let lasting = FxHashSet::from_iter(lasting[side].iter().map(|&(object, _)| object));
            for &(object, since) in &scopes.global.members {
                if lasting.contains(&object) && !odd.contains(&(side, object)) {
                    steady[side].push(since);
                } else {
                    let definitions = scopes.linkage(object).into_iter().flat_map(Linkage::definitions);
                    global_names.extend(definitions.map(|(name, _)| name));
                }
            }
        }
        Self { sides, steady, global_names, local: FxHashMap::default() }
    }

    /// A test for the references of one object, given as it is in each run. `None` if none would pass.
    pub fn of(&mut self, objects: [usize; 2]) -> Option<impl Fn(Wanted) -> bool> {
        let sides = self.sides;
        let [one, other] = [0, 1].map(|side| {
            let (Side { history, scopes, .. }, object) = (&sides[side], objects[side]);
            let (it, request, steady) =
                (&history.objects[object], history.loading_request(object), &self.steady[side]);
            let earlier = steady.partition_point(|&since| since <= request.row);
            let ever = steady.partition_point(|&since| it.is_there_at(since));
            (scopes.manner(object), request.namespace, earlier, ever)
        });
        let searches_otherwise = one != other;
        let requests = [0, 1].map(|side| sides[side].history.objects[objects[side]].request);
        let odd = &*self.local.entry(requests).or_insert_with(|| {
            odd_ones(
                &[0, 1]
                    .map(|side| sides[side].files(sides[side].scopes.local(objects[side]).iter().copied())),
            )
        });
        let global_names = &self.global_names;
        (searches_otherwise || !odd.is_empty() || !global_names.is_empty()).then_some(
            move |symbol: Wanted| {
                searches_otherwise
                    || global_names.contains(symbol.name)
                    || odd.iter().any(|&(side, object)| sides[side].scopes.defines(object, symbol))
            },
        )
    }
}

/// The side and object of those that keep two scopes from being the same files in the same order.
fn odd_ones<File: Eq + Hash>(scopes: &[Vec<(usize, File)>; 2]) -> Vec<(usize, usize)> {
    let places = scopes.each_ref().map(|scope| {
        scope.iter().enumerate().rev().map(|(place, (_, file))| (file, place)).collect::<FxHashMap<_, _>>()
    });
    let (mut odd, mut next) = (Vec::new(), [0, 0]);
    while let (Some(one), Some(other)) = (scopes[0].get(next[0]), scopes[1].get(next[1])) {
        if one.1 == other.1 {
            next = next.map(|place| place + 1);
            continue;
        }
        let distance = |side: usize, file| {
            places[side].get(file).and_then(|place| place.checked_sub(next[side])).unwrap_or(usize::MAX)
        };
        // Of two that are out of step, the one that moved further is set aside.
        let side = usize::from(distance(1, &one.1) < distance(0, &other.1));
        odd.push((side, scopes[side][next[side]].0));
        next[side] += 1;
    }
    odd.extend((0..2).flat_map(|side| scopes[side][next[side]..].iter().map(move |it| (side, it.0))));
    odd
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_moved_came_or_went_is_odd() {
        let scopes = ["abcde", "bcxad"].map(|files| files.chars().enumerate().collect());
        assert_eq!(odd_ones(&scopes), [(0, 0), (1, 2), (1, 3), (0, 4)]);
    }
}
