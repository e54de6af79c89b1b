//! Decides whose frame each is, when several processes have announced one and the texts come unsigned.
//!
//! A process's frame comes after its number and before its next tag. That settles most; the rest are
//! told by where each process has its libraries, and by what other processes have at that depth.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::logs::frame::{Fit, Frame};

/// Bounds the work for each frame.
const MAX_CANDIDATES: usize = 128;
const MAX_KNOWN_FRAMES: usize = 64;

/// A process's promise of a frame, which is one of `frames[first..end]`.
struct Slot {
    process: usize,
    number: u32,
    first: usize,
    end: usize,
    frame: Option<usize>,
}

#[derive(Default)]
pub struct Splices {
    slots: Vec<Slot>,
    frames: Vec<Frame>,
    open: FxHashMap<usize, usize>,
}

#[derive(Default)]
struct Knowledge<'a> {
    frames_of: FxHashMap<usize, Vec<&'a Frame>>,
    places: FxHashSet<Place<'a>>,
}

/// A depth, and a frame's text without its address.
type Place<'a> = (u32, &'a Option<String>, &'a Option<(String, u64)>, Option<u64>);

fn place(number: u32, frame: &Frame) -> Place<'_> {
    (number, &frame.path, &frame.anchor, frame.offset)
}

impl<'a> Knowledge<'a> {
    fn assign(&mut self, slot: &mut Slot, position: usize, frame: &'a Frame) {
        slot.frame = Some(position);
        self.frames_of.entry(slot.process).or_default().push(frame);
        self.places.insert(place(slot.number, frame));
    }

    /// The least is the best.
    fn doubt(&self, slot: &Slot, position: usize, frame: &'a Frame) -> impl Ord + use<> {
        let known = self.frames_of.get(&slot.process).into_iter().flatten().take(MAX_KNOWN_FRAMES);
        let fit = frame.fit(known.copied());
        let can_wait = slot.end > position + 1;
        (fit == Fit::Conflict, can_wait, !self.places.contains(&place(slot.number, frame)), fit, slot.end)
    }
}

impl Splices {
    pub fn open_slot(&mut self, process: usize, number: u32) {
        self.open.insert(process, self.slots.len());
        self.slots.push(Slot { process, number, first: self.frames.len(), end: usize::MAX, frame: None });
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
    pub fn untangle(mut self) -> impl Iterator<Item = (usize, u32, Frame)> {
        let mut knowledge = Knowledge::default();
        let mut is_assigned = vec![false; self.frames.len()];
        for slot in self.slots.iter_mut().rev().filter(|slot| slot.end == slot.first + 1) {
            if !std::mem::replace(&mut is_assigned[slot.first], true) {
                knowledge.assign(slot, slot.first, &self.frames[slot.first]);
            }
        }
        let (mut candidates, mut upcoming) = (Vec::new(), 0);
        for (position, frame) in
            self.frames.iter().enumerate().filter(|&(position, _)| !is_assigned[position])
        {
            while self.slots.get(upcoming).is_some_and(|slot| slot.first <= position) {
                candidates.push(upcoming);
                upcoming += 1;
            }
            candidates.retain(|&slot| self.slots[slot].frame.is_none() && self.slots[slot].end > position);
            candidates.drain(..candidates.len().saturating_sub(MAX_CANDIDATES));
            let best =
                candidates.iter().min_by_key(|&&slot| knowledge.doubt(&self.slots[slot], position, frame));
            if let Some(&best) = best {
                knowledge.assign(&mut self.slots[best], position, frame);
            }
        }
        let mut frames = self.frames;
        let filled =
            move |slot: Slot| Some((slot.process, slot.number, std::mem::take(&mut frames[slot.frame?])));
        self.slots.into_iter().filter_map(filled)
    }
}
