//! Puts together the reports of one crash: by many ranks, or by several printers in several runs.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::logs::facts::{Crash, Origin, Printer};
use crate::logs::frame::{Frame, PAGE_MASK};

/// A new stack is compared with this many others, which keeps the work linear.
const MAX_COMPARED: usize = 64;

pub struct Group<'a> {
    /// All that its reports say between them.
    pub crash: Crash,
    pub members: Vec<&'a Crash>,
}

impl<'a> Group<'a> {
    pub fn origins(&self) -> Vec<&'a Origin> {
        self.members.iter().map(|member| &member.origin).collect()
    }
}

/// Also gives the reports that have no backtrace where others of their signal have one.
pub fn of(crashes: &[Crash]) -> (Vec<Group<'_>>, Vec<&Crash>) {
    let traced: FxHashSet<_> =
        crashes.iter().filter(|crash| crash.has_stack()).map(|crash| crash.signal).collect();
    let (unexplained, crashes): (Vec<_>, Vec<_>) = crashes
        .iter()
        .partition(|crash| !crash.has_stack() && crash.message.is_none() && traced.contains(&crash.signal));
    let mut groups: Vec<Group> = Vec::new();
    let mut positions = FxHashMap::default();
    for crash in crashes {
        let places = crash.frames.iter().chain(&crash.python).map(|frame| {
            (
                &frame.function,
                frame.library(),
                frame.offset,
                frame.line,
                frame.address.map(|address| address & PAGE_MASK),
            )
        });
        let key = (crash.signal, crash.code, near_null(crash), &crash.message, places.collect::<Vec<_>>());
        let position = *positions.entry(key).or_insert_with(|| {
            let same = groups.iter().take(MAX_COMPARED).position(|group| is_same(&group.crash, crash));
            match same {
                Some(same) => learn(&mut groups[same].crash, crash),
                None => groups.push(Group { crash: crash.clone(), members: Vec::new() }),
            }
            same.unwrap_or(groups.len() - 1)
        });
        groups[position].members.push(crash);
    }
    (groups, unexplained)
}

/// Other addresses differ from process to process.
fn near_null(crash: &Crash) -> Option<u64> {
    crash.address.map(|address| address.min(0x1_0000))
}

/// One may be cut off, or stop at `main`.
fn is_same(one: &Crash, other: &Crash) -> bool {
    fn agree<T: PartialEq>(one: Option<T>, other: Option<T>) -> bool {
        one.zip(other).is_none_or(|(one, other)| one == other)
    }
    let (frames, other_frames) = (physical(one), physical(other));
    let verdicts: Vec<_> =
        frames.iter().zip(&other_frames).map(|(one, other)| one.is_same_place(other)).collect();
    agree(one.signal, other.signal)
        && agree(one.code, other.code)
        && agree(near_null(one), near_null(other))
        && agree(one.message.as_ref(), other.message.as_ref())
        && (one.python.is_empty() || other.python.is_empty() || one.python == other.python)
        && verdicts.contains(&Some(true))
        && !verdicts.contains(&Some(false))
}

/// Up to the first gap, after which frames no longer line up.
fn physical(crash: &Crash) -> Vec<&Frame> {
    crash.frames.iter().take_while(|frame| frame.omitted_before == 0).collect()
}

fn learn(crash: &mut Crash, other: &Crash) {
    let shared = physical(crash).len().min(physical(other).len());
    let mut lesser = other.frames.clone();
    if physical(other).len() > shared {
        std::mem::swap(&mut crash.frames, &mut lesser);
    }
    crash.frames.iter_mut().zip(&lesser).take(shared).for_each(|(frame, other)| frame.learn_from(other));
    if crash.address.is_none() && other.address.is_some() {
        (crash.address, crash.code) = (other.address, other.code);
    }
    if crash.python.is_empty() {
        crash.python.clone_from(&other.python);
    }
    if crash.printer != Printer::Gdb {
        crash.statement = crash.statement.take().or_else(|| other.statement.clone());
    }
    crash.signal = crash.signal.or(other.signal);
    crash.message = crash.message.take().or_else(|| other.message.clone());
}
