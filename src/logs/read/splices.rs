//! Decides whose frame each is, when several processes have announced one and the texts come unsigned.
//!
//! A process's frame comes between its tag and its next one. Frames whose addresses lie together
//! are one process's, so they go to the one that was due a frame each time. Where addresses are not
//! randomized, the rest go by what other processes have at that depth.

use std::cmp::Reverse;
use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::logs::frame::{Fit, Frame};
use crate::memory::PROCESS_REACH;

/// These bound the work: for each frame, and for all together.
const MAX_CANDIDATES: usize = 512;
const CANDIDATE_BUDGET: usize = 16 << 20;
const MAX_KNOWN_FRAMES: usize = 64;
const RECENT_FRAMES: usize = 512;
const MAX_RETREATS: usize = 2000;
/// Frames that are further apart may be different processes'.
const CLUSTER_GAP: u64 = 256 << 20;

/// A process's promise of a frame, which is one of `frames[first..end]`.
struct Slot {
    process: usize,
    number: u32,
    first: usize,
    end: usize,
}

#[derive(Default)]
pub struct Splices {
    slots: Vec<Slot>,
    frames: Vec<Frame>,
    open: FxHashMap<usize, usize>,
}

impl Splices {
    pub fn open_slot(&mut self, process: usize, number: u32) {
        self.open.insert(process, self.slots.len());
        self.slots.push(Slot { process, number, first: self.frames.len(), end: usize::MAX });
    }

    pub fn renumber_slot(&mut self, process: usize, number: u32) {
        match self.open.get(&process) {
            Some(&slot) => self.slots[slot].number = number,
            None => self.open_slot(process, number),
        }
    }

    pub fn close_slot(&mut self, process: usize) {
        if let Some(slot) = self.open.remove(&process) {
            self.slots[slot].end = self.frames.len();
        }
    }

    pub fn awaits_frame(&self) -> bool {
        !self.open.is_empty() && self.frames.len() < self.slots.len()
    }

    pub fn add_frame(&mut self, frame: Frame) {
        self.frames.push(frame);
    }

    /// Each frame with its process and number, a process's in order.
    pub fn untangle(self) -> impl Iterator<Item = (usize, u32, Frame)> {
        let mut matching = Matching::new(&self.slots, &self.frames);
        matching.assign_clusters();
        matching.assign_rest();
        let (filled, mut frames) = (matching.frame_in_slot, self.frames);
        let take = move |(slot, frame): (Slot, Option<usize>)| {
            Some((slot.process, slot.number, std::mem::take(&mut frames[frame?])))
        };
        self.slots.into_iter().zip(filled).filter_map(take)
    }
}

/// A depth, and a frame's text without its address.
type Place<'a> = (u32, &'a Option<String>, &'a Option<(String, u64)>, Option<u64>);

/// Slots and frames are known by their indices.
struct Matching<'a> {
    slots: &'a [Slot],
    frames: &'a [Frame],
    /// For each frame, the slots that were open when it came.
    candidates: Vec<Vec<usize>>,
    frame_in_slot: Vec<Option<usize>>,
    is_assigned: Vec<bool>,
    frames_of: FxHashMap<usize, Vec<&'a Frame>>,
    places: FxHashMap<Place<'a>, usize>,
}

impl<'a> Matching<'a> {
    fn new(slots: &'a [Slot], frames: &'a [Frame]) -> Self {
        let (mut open, mut upcoming) = (Vec::new(), slots.iter().enumerate().peekable());
        let most = (CANDIDATE_BUDGET / frames.len().max(1)).clamp(4, MAX_CANDIDATES);
        let open_at = |frame: usize| {
            open.extend(std::iter::from_fn(|| Some(upcoming.next_if(|(_, slot)| slot.first <= frame)?.0)));
            open.retain(|&slot| slots[slot].end > frame);
            open.drain(..open.len().saturating_sub(most));
            open.clone()
        };
        Self {
            slots,
            frames,
            candidates: (0..frames.len()).map(open_at).collect(),
            frame_in_slot: vec![None; slots.len()],
            is_assigned: vec![false; frames.len()],
            frames_of: FxHashMap::default(),
            places: FxHashMap::default(),
        }
    }

    fn place(&self, slot: usize, frame: usize) -> Place<'a> {
        let frame = &self.frames[frame];
        (self.slots[slot].number, &frame.path, &frame.anchor, frame.offset)
    }

    fn fit(&self, slot: usize, frame: usize) -> Fit {
        let known = self.frames_of.get(&self.slots[slot].process).into_iter().flatten();
        self.frames[frame].fit(known.take(MAX_KNOWN_FRAMES).copied())
    }

    fn free_slots(&self, frame: usize) -> impl Iterator<Item = usize> {
        self.candidates[frame].iter().copied().filter(|&slot| self.frame_in_slot[slot].is_none())
    }

    fn assign(&mut self, slot: usize, frame: usize) {
        (self.frame_in_slot[slot], self.is_assigned[frame]) = (Some(frame), true);
        self.frames_of.entry(self.slots[slot].process).or_default().push(&self.frames[frame]);
        *self.places.entry(self.place(slot, frame)).or_default() += 1;
    }

    /// Undoes the latest assignment of the slot's process.
    fn retract(&mut self, slot: usize) {
        let Some(frame) = self.frame_in_slot[slot].take() else { return };
        self.is_assigned[frame] = false;
        self.frames_of.entry(self.slots[slot].process).or_default().pop();
        self.places.entry(self.place(slot, frame)).and_modify(|count| *count -= 1);
    }

    /// Whether no process is known to have this frame at this depth.
    fn is_unheard_of(&self, slot: usize, frame: usize) -> bool {
        self.places.get(&self.place(slot, frame)).is_none_or(|&count| count == 0)
    }

    /// Frames with neighbouring addresses, in the log's order. A program that is not relocated is in none.
    fn clusters(&self) -> Vec<Vec<usize>> {
        let mut clusters: Vec<Vec<usize>> = Vec::new();
        // Among thousands of processes some are neighbours by chance, but seldom those that print together.
        let mut recent: VecDeque<(u64, usize)> = VecDeque::new();
        for (index, frame) in self.frames.iter().enumerate() {
            let Some(address) = frame.address.filter(|&address| address > PROCESS_REACH) else { continue };
            let nearest = recent.iter().map(|&(other, cluster)| (address.abs_diff(other), cluster)).min();
            let suits = |&(distance, cluster): &(u64, usize)| {
                let members =
                    clusters[cluster].iter().take(MAX_KNOWN_FRAMES).map(|&other| &self.frames[other]);
                distance < CLUSTER_GAP && frame.fit(members) != Fit::Conflict
            };
            let cluster = nearest.filter(suits).map_or(clusters.len(), |(_, cluster)| cluster);
            clusters.resize_with(clusters.len().max(cluster + 1), Vec::new);
            clusters[cluster].push(index);
            recent.truncate(RECENT_FRAMES);
            recent.push_front((address, cluster));
        }
        clusters
    }

    /// For each process that has room for the whole cluster, the slots that it would fill. The likeliest is last.
    fn homes(&self, cluster: &[usize]) -> Vec<Vec<usize>> {
        let home = |first: usize| {
            let is_own = |&slot: &usize| self.slots[slot].process == self.slots[first].process;
            let slots: Vec<_> =
                cluster.iter().map(|&frame| self.free_slots(frame).find(is_own)).collect::<Option<_>>()?;
            (slots.is_sorted_by(|one, next| one < next) && self.fit(first, cluster[0]) != Fit::Conflict)
                .then_some(slots)
        };
        let mut homes: Vec<_> = self.free_slots(cluster[0]).filter_map(home).collect();
        homes.sort_by_cached_key(|slots| {
            let pairs = || slots.iter().copied().zip(cluster.iter().copied());
            let slack = pairs().map(|(slot, frame)| self.slots[slot].end.min(self.frames.len()) - frame);
            Reverse((
                pairs().filter(|&(slot, frame)| self.is_unheard_of(slot, frame)).count(),
                slack.sum::<usize>(),
            ))
        });
        homes
    }

    fn move_in(&mut self, cluster: &[usize], home: &[usize]) {
        home.iter().zip(cluster).for_each(|(&slot, &frame)| self.assign(slot, frame));
    }

    /// Those with one home take it. For the others, a choice that leaves a later one homeless is taken back.
    fn assign_clusters(&mut self) {
        let mut clusters = self.clusters();
        clusters.retain(|cluster| match &self.homes(cluster)[..] {
            [] => false,
            [only] => {
                self.move_in(cluster, only);
                false
            }
            _ => true,
        });
        // For each cluster so far, its home and those not yet tried.
        let mut choices: Vec<(Vec<usize>, Vec<Vec<usize>>)> = Vec::new();
        let (mut untried, mut retreats) = (None, 0);
        while let Some(cluster) = clusters.get(choices.len()) {
            let mut homes = untried.take().unwrap_or_else(|| self.homes(cluster));
            if homes.is_empty()
                && retreats < MAX_RETREATS
                && let Some((home, others)) = choices.pop()
            {
                home.into_iter().for_each(|slot| self.retract(slot));
                (untried, retreats) = (Some(others), retreats + 1);
            } else {
                let home = homes.pop().unwrap_or_default();
                self.move_in(cluster, &home);
                choices.push((home, homes));
            }
        }
    }

    fn assign_rest(&mut self) {
        // Without randomization every process is near every frame.
        let is_randomized = self.is_assigned.contains(&true);
        for slot in (0..self.slots.len()).rev() {
            let Slot { first, end, .. } = self.slots[slot];
            if end == first + 1 && self.frame_in_slot[slot].is_none() && !self.is_assigned[first] {
                self.assign(slot, first);
            }
        }
        let assigned = self.slots.iter().zip(&self.frame_in_slot).filter(|(_, frame)| frame.is_some());
        let mut known_depths: FxHashSet<_> = assigned.map(|(slot, _)| slot.number).collect();
        for frame in 0..self.frames.len() {
            let doubt = |&slot: &usize| {
                let (fit, Slot { number, end, .. }) = (self.fit(slot, frame), &self.slots[slot]);
                let is_new = self.is_unheard_of(slot, frame);
                (
                    fit == Fit::Conflict,
                    is_new,
                    is_new && known_depths.contains(number),
                    *end > frame + 1,
                    is_randomized.then_some(fit),
                    *end,
                )
            };
            if !self.is_assigned[frame]
                && let Some(slot) = self.free_slots(frame).min_by_key(doubt)
            {
                known_depths.insert(self.slots[slot].number);
                self.assign(slot, frame);
            }
        }
    }
}
