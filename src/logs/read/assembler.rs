//! Builds backtraces from whole lines that do not say whose they are.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::logs::facts::{Crash, Origin, Printer, push_frame};
use crate::logs::frame::Frame;
use crate::logs::lines::Line;

/// After this many lines of something else, a backtrace is over and a header will get none.
const PATIENCE_LINES: usize = 60;
/// Between frames that have no numbers.
const MAX_GAP_LINES: usize = 2;
const MAX_OPEN: usize = 128;
/// Printers leave out their own frames, but no more than these.
const MAX_FIRST_NUMBER: u32 = 2;

#[derive(Default)]
pub struct Assembler {
    pub crashes: Vec<Crash>,
    streams: FxHashMap<Option<u32>, Stream>,
}

#[derive(Default)]
struct Stream {
    /// Reports that have a header and no frames yet.
    waiting: VecDeque<usize>,
    /// Each with the number of its next frame. The last was the last to grow.
    open: Vec<(usize, u32)>,
    idle_lines: usize,
    /// The next frame without a number starts a backtrace.
    is_at_start: bool,
}

impl Assembler {
    /// To be called for each line that is no part of a backtrace.
    pub fn pass(&mut self, line: &Line) {
        let Some(stream) = self.streams.get_mut(&line.rank) else { return };
        stream.idle_lines += 1;
        stream.is_at_start |= stream.idle_lines > MAX_GAP_LINES;
        if stream.idle_lines > PATIENCE_LINES {
            self.streams.remove(&line.rank);
        }
    }

    pub fn announce(&mut self, line: &Line, crash: Crash) -> usize {
        let stream = self.streams.entry(line.rank).or_default();
        stream.waiting.push_back(self.crashes.len());
        (stream.idle_lines, stream.is_at_start) = (0, true);
        self.crashes.push(crash);
        self.crashes.len() - 1
    }

    /// The next backtrace to start is this report's, if it is still waiting for one.
    pub fn expect(&mut self, line: &Line, index: Option<usize>) {
        let stream = self.streams.entry(line.rank).or_default();
        stream.is_at_start = true;
        if let Some(position) = index.and_then(|index| stream.waiting.binary_search(&index).ok()) {
            let chosen = stream.waiting.remove(position);
            stream.open.extend(chosen.map(|index| (index, 0)));
        }
    }

    /// The backtrace that grew last.
    pub fn latest(&mut self, line: &Line) -> Option<&mut Crash> {
        let &(index, _) = self.streams.get(&line.rank)?.open.last()?;
        self.crashes.get_mut(index)
    }

    pub fn is_waiting(&self, line: &Line) -> bool {
        self.streams.get(&line.rank).is_some_and(|stream| !stream.waiting.is_empty())
    }

    pub fn add(&mut self, line: &Line, printer: Printer, number: Option<u32>, mut frame: Frame) {
        let stream = self.streams.entry(line.rank).or_default();
        let open = stream.open.iter().enumerate().rev();
        let last = open.clone().next();
        let unstarted = || stream.open.iter().position(|&(_, next)| next == 0);
        let continued = match number {
            None => last.filter(|_| !stream.is_at_start).map(|(position, _)| position).or_else(unstarted),
            Some(0) => unstarted(),
            Some(number) => {
                let expecting = open.filter(|(_, (_, next))| *next == number);
                let best =
                    expecting.min_by_key(|(_, (index, _))| frame.fit(self.crashes[*index].frames.iter()));
                let after_gap = last.filter(|(_, (_, next))| *next < number && number > MAX_FIRST_NUMBER);
                best.or(after_gap).map(|(position, _)| position).or_else(unstarted)
            }
        };
        let (index, next) = continued.map(|position| stream.open.remove(position)).unwrap_or_else(|| {
            let index = stream.waiting.pop_front().unwrap_or_else(|| {
                self.crashes.push(Crash::new(Origin::of(line), printer, None));
                self.crashes.len() - 1
            });
            (index, 0)
        });
        let number = number.unwrap_or(next);
        if next > 0 || number > MAX_FIRST_NUMBER || printer == Printer::Gdb {
            frame.omitted_before = number.saturating_sub(next);
        }
        push_frame(&mut self.crashes[index].frames, frame);
        stream.open.push((index, number.saturating_add(1)));
        stream.open.drain(..stream.open.len().saturating_sub(MAX_OPEN));
        (stream.idle_lines, stream.is_at_start) = (0, false);
    }
}

/// A lone frame with no header is a quotation from a backtrace, or no frame at all. Programs mention
/// harmless signals all the time.
pub fn is_worth_keeping(crash: &Crash) -> bool {
    crash.signal.is_some_and(|signal| signal.is_fault() || crash.has_stack())
        || crash.frames.len() > 1 && crash.frames.iter().any(|frame| !frame.is_nowhere())
}
