//! Python's faulthandler dumps and tracebacks.

use ldtrace_model::signal::Signal;
use rustc_hash::FxHashMap;

use super::syntax::{group, signal, with_source};
use crate::logs::facts::{Crash, Origin, Printer, push_frame};
use crate::logs::frame::Frame;
use crate::logs::lines::Line;

const MAX_OPEN: usize = 64;
/// A traceback has source lines and carets between its frames.
const MAX_GAP_LINES: usize = 6;
const MAX_TRACEBACK_LINES: usize = 400;

#[derive(Default)]
struct Stream {
    /// Dumps whose crashing thread has not been announced, the oldest first.
    waiting: std::collections::VecDeque<usize>,
    open: Vec<usize>,
    is_in_crashing_thread: bool,
}

pub fn read_dumps(lines: &mut Vec<Line>) -> Vec<Crash> {
    let header = pattern!(
        r"Fatal Python error: (?<cause>.*)|(?<thread>Current thread|Stack|Thread)[^(]*\(most recent call first\)"
    );
    let frame = pattern!(r#"File "(?<file>[^"]*)", line (?<line>[0-9]+|\?\?\?) in (?<function>[\w<>.]+)$"#);
    let mut crashes: Vec<Crash> = Vec::new();
    let mut streams: FxHashMap<Option<u32>, Stream> = FxHashMap::default();
    lines.retain(|line| {
        if let Some(found) = header.captures(&line.text) {
            let stream = streams.entry(line.rank).or_default();
            stream.is_in_crashing_thread = group(&found, "thread").is_some_and(|thread| thread != "Thread");
            if let Some(cause) = group(&found, "cause") {
                stream.waiting.push_back(crashes.len());
                crashes.push(dump(line, cause));
            } else if stream.is_in_crashing_thread {
                let index = stream.waiting.pop_front().unwrap_or_else(|| {
                    crashes.push(Crash::new(Origin::of(line), Printer::Python, None));
                    crashes.len() - 1
                });
                stream.open.push(index);
                stream.open.drain(..stream.open.len().saturating_sub(MAX_OPEN));
            }
            return false;
        }
        let Some(found) = frame.captures(&line.text) else { return true };
        if let Some(stream) = streams.get(&line.rank).filter(|stream| stream.is_in_crashing_thread) {
            let frame = python_frame(&found);
            if let Some(owner) = owner(&stream.open, &crashes, &frame) {
                push_frame(&mut crashes[owner].python, frame);
            }
        }
        false
    });
    crashes.retain(|crash| crash.signal.is_some() || crash.has_stack());
    crashes
}

/// Any cause but a signal is the interpreter's reason to abort.
fn dump(line: &Line, cause: &str) -> Crash {
    let signal = signal(cause.trim_start_matches("Fatal Python error: "));
    let message = signal.is_none().then(|| format!("Fatal Python error: {cause}"));
    Crash { message, ..Crash::new(Origin::of(line), Printer::Python, signal.or(Some(Signal::ABRT))) }
}

/// Ranks that crash together print the same lines, so a dump that lags takes what another has there.
fn owner(open: &[usize], crashes: &[Crash], frame: &Frame) -> Option<usize> {
    let stack = |index: usize| &crashes[index].python;
    let leader = open.iter().copied().max_by_key(|&index| stack(index).len())?;
    let lags = |&index: &usize| {
        stack(leader).get(stack(index).len()) == Some(frame) && stack(leader).starts_with(stack(index))
    };
    let newest = *open.last()?;
    let has_ended = stack(leader).last().is_some_and(|last| last.name() == "<module>")
        && !frame.file.as_deref()?.starts_with('<');
    let follows_leader = !stack(newest).is_empty() && stack(leader).starts_with(stack(newest)) && !has_ended;
    open.iter().copied().find(lags).or(Some(if follows_leader { leader } else { newest }))
}

fn python_frame(found: &regex::Captures) -> Frame {
    with_source(Frame { function: group(found, "function").map(Into::into), ..Frame::default() }, found)
}

/// The traceback that ends in the last of these lines, innermost first.
pub fn traceback(lines: &[Line]) -> Vec<Frame> {
    let frame = pattern!(r#"File "(?<file>[^"]*)", line (?<line>[0-9]+)(?:, in (?<function>\S+))?"#);
    let rank = lines.last().and_then(|line| line.rank);
    let (mut frames, mut gap) = (Vec::new(), 0);
    for line in lines.iter().rev().take(MAX_TRACEBACK_LINES).filter(|line| line.rank == rank) {
        if gap > MAX_GAP_LINES || line.text.contains("Traceback (most recent") {
            break;
        }
        gap += 1;
        if let Some(found) = frame.captures(&line.text) {
            frames.push(python_frame(&found));
            gap = 0;
        }
    }
    frames
}
