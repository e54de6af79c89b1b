//! Chooses the instructions that make way for a jump to each probe.
//!
//! A window is a run of whole instructions, at least as long as the jump, that moves into a stub. Nothing
//! may enter it past its first byte, except by a jump that has itself moved into a stub. A call moves
//! only as a window's last instruction, and every return address stays what it would have been.
//!
//! Where only a short jump fits, as between a last call and its `ret`, it hops to a long one that is put in the
//! unused part of a nearby window.

use std::collections::BTreeMap;
use std::ops::Range;

use iced_x86::{Code, FlowControl, Instruction};
use ldtrace_probes::probe::Probe;

use super::listing::{Listing, is_direct_jump, is_padding};
use crate::arch::Disassembly;

pub(super) const JUMP_BYTES: u64 = 5;
const SHORT_JUMP_BYTES: u64 = 2;
/// With a margin for the window that is hopped to.
const HOP_REACH: u64 = 96;
/// How far from its probe a window may reach, in instructions.
const MAX_REACH: usize = 8;

pub struct Windows<'a> {
    pub(super) code: Listing<'a>,
    /// From each window's start to its end.
    pub(super) ranges: BTreeMap<u64, u64>,
    /// Each runs just before the instruction at its address.
    pub(super) probes: BTreeMap<u64, Probe>,
    /// From the start of each window that is too short for a jump to where its jump is.
    pub(super) hops: BTreeMap<u64, u64>,
}

/// What may be moved beside the probed instructions. Each includes the one before.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Liberty {
    Nothing,
    JumpsIn,
    ClosingCall,
}

pub(super) fn falls_through(instruction: &Instruction) -> bool {
    !matches!(
        instruction.flow_control(),
        FlowControl::Return | FlowControl::UnconditionalBranch | FlowControl::IndirectBranch
    )
}

fn can_move(instruction: &Instruction) -> bool {
    match instruction.flow_control() {
        FlowControl::Next => instruction.code() != Code::Endbr64,
        FlowControl::ConditionalBranch => instruction.is_jcc_short_or_near(),
        FlowControl::Return | FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => true,
        _ => false,
    }
}

impl<'a> Windows<'a> {
    /// The disassembly must be complete: a function added later could jump into a window.
    pub fn new(code: &Disassembly<'a>) -> Self {
        Self {
            code: Listing::of(code),
            ranges: BTreeMap::new(),
            probes: BTreeMap::new(),
            hops: BTreeMap::new(),
        }
    }

    /// Returns false, and changes nothing, if no probe fits there.
    pub fn place(&mut self, address: u64, probe: Probe) -> bool {
        match self.probes.get(&address) {
            Some(placed) => *placed == probe,
            None => {
                let mut liberties = [Liberty::Nothing, Liberty::JumpsIn, Liberty::ClosingCall].into_iter();
                (liberties.any(|liberty| self.cover(address, liberty))
                    || self.cover_by_hop(address).is_some())
                    && self.probes.insert(address, probe).is_none()
            }
        }
    }

    pub(super) fn window_of(&self, address: u64) -> Option<Range<u64>> {
        let (&start, &end) = self.ranges.range(..=address).next_back()?;
        (address < end).then_some(start..end)
    }

    fn cover(&mut self, address: u64, liberty: Liberty) -> bool {
        if self.window_of(address).is_some() {
            return true;
        }
        for window in self.candidates(address, JUMP_BYTES) {
            let Some(jumps_in) = self.jumps_into(&window, address) else { continue };
            let last = self.code.instructions.range(window.clone()).next_back();
            let ends_in_call = last.is_some_and(|(_, last)| last.is_call_near());
            if (liberty < Liberty::JumpsIn && !jumps_in.is_empty())
                || (ends_in_call && (liberty < Liberty::ClosingCall || address == window.end))
            {
                continue;
            }
            let before = self.ranges.clone();
            self.add(&window);
            let movable = |jump: &u64| self.code.instructions.get(jump).is_some_and(can_move);
            if jumps_in.iter().all(movable) && jumps_in.iter().all(|&jump| self.cover(jump, Liberty::Nothing))
            {
                return true;
            }
            self.ranges = before;
        }
        false
    }

    fn add(&mut self, window: &Range<u64>) {
        self.ranges.retain(|start, _| !window.contains(start));
        self.ranges.insert(window.start, window.end);
    }

    /// Those that nothing jumps into.
    fn closed_windows(&self, address: u64, min_bytes: u64) -> impl Iterator<Item = Range<u64>> {
        self.candidates(address, min_bytes).into_iter().filter(move |window| {
            window.contains(&address)
                && self.jumps_into(window, address).is_some_and(|jumps| jumps.is_empty())
        })
    }

    fn cover_by_hop(&mut self, address: u64) -> Option<()> {
        let short = self
            .closed_windows(address, SHORT_JUMP_BYTES)
            .find(|window| window.end - window.start < JUMP_BYTES)?;
        let is_free = |host: &Range<u64>| {
            (host.end <= short.start || short.end <= host.start)
                && host.start.abs_diff(short.start) < HOP_REACH
                && self.hops.values().all(|hop| !host.contains(hop))
        };
        let near =
            self.code.instructions.range(short.start.saturating_sub(HOP_REACH)..short.start + HOP_REACH);
        let host = near.flat_map(|(&around, _)| self.closed_windows(around, 2 * JUMP_BYTES)).find(is_free)?;
        self.add(&host);
        self.add(&short);
        self.hops.insert(short.start, host.start + JUMP_BYTES);
        Some(())
    }

    /// Shortest first, each grown to swallow the windows that it overlaps.
    fn candidates(&self, address: u64, min_bytes: u64) -> Vec<Range<u64>> {
        let instructions = &self.code.instructions;
        let Some(probed) = instructions.get(&address) else { return Vec::new() };
        let starts = instructions.range(..=address).rev().take(MAX_REACH).map(|(&start, _)| start);
        let mut ends: Vec<_> =
            instructions.range(address..).take(MAX_REACH).map(|(_, last)| last.next_ip()).collect();
        // A probe on a call goes at the end of the instructions that lead to it.
        if !can_move(probed) && !self.code.entries.contains(&address) {
            ends = vec![address];
        }
        let grown = |start: u64, end: u64| {
            self.window_of(start).map_or(start, |other| other.start)
                ..self.window_of(end - 1).map_or(end, |other| other.end)
        };
        let mut windows: Vec<_> = starts
            .flat_map(|start| ends.iter().filter(move |&&end| start < end).map(move |&end| grown(start, end)))
            .collect();
        windows.retain(|window| window.end - window.start >= min_bytes);
        windows.sort_unstable_by_key(|window| (window.end - window.start, window.start));
        windows
    }

    fn is_entered(&self, address: u64) -> bool {
        self.code.entries.contains(&address) || self.code.jumps_to.contains_key(&address)
    }

    /// What follows a jump or a return may be a landing pad, which only the unwinder knows of. So a
    /// window goes on past one only over padding.
    fn can_move_whole(&self, window: &Range<u64>, probed: u64) -> bool {
        let (mut next, mut is_reachable) = (window.start, true);
        for (&address, instruction) in self.code.instructions.range(window.clone()) {
            let fits = if is_reachable {
                can_move(instruction) || (instruction.is_call_near() && instruction.next_ip() == window.end)
            } else {
                is_padding(instruction) && !self.is_entered(address)
            };
            if address != next || !fits || (!is_reachable && address <= probed) {
                return false;
            }
            is_reachable &= falls_through(instruction);
            next = instruction.next_ip();
        }
        next == window.end && (is_reachable || probed < window.end)
    }

    /// The jumps that would have to move too, or `None` if the window cannot move or can be entered in another way.
    fn jumps_into(&self, window: &Range<u64>, probed: u64) -> Option<Vec<u64>> {
        let inside = window.start + 1..window.end.max(probed + 1);
        if !self.can_move_whole(window, probed) || self.code.entries.range(inside.clone()).next().is_some() {
            return None;
        }
        let mut jumps = Vec::new();
        for (target, sources) in self.code.jumps_to.range(inside) {
            // Old glibc jumps over a lock prefix, into the middle of an instruction.
            self.code.instructions.get(target)?;
            debug_assert!(
                sources.iter().all(|source| self.code.instructions.get(source).is_some_and(is_direct_jump))
            );
            jumps.extend(
                sources
                    .iter()
                    .filter(|&&source| !window.contains(&source) && self.window_of(source).is_none()),
            );
        }
        Some(jumps)
    }
}
