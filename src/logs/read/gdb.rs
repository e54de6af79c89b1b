//! Backtraces of `#N` lines: gdb's, and those of gfortran, the sanitizers and coredumpctl.

use rustc_hash::{FxHashMap, FxHashSet};

use super::assembler::{Assembler, is_worth_keeping};
use super::syntax::{frame_of, function, group, hex, number, outermost, signal, with_source};
use crate::logs::facts::{Crash, Origin, Printer};
use crate::logs::frame::Frame;
use crate::logs::handlers;
use crate::logs::lines::Line;

const MAX_WRAPPED_LINES: usize = 24;

pub fn read(lines: &mut Vec<Line>) -> Vec<Crash> {
    join_wrapped_frames(lines);
    let mut reader = Reader::default();
    lines.retain(|line| !reader.take(line));
    reader.finish()
}

fn frame_start(text: &str) -> Option<regex::Captures<'_>> {
    pattern!(r"(?:^|[\s)])#(?<number>[0-9]+)\s+(?:0x(?<address>[0-9A-Fa-f]+)\b\s*(?:in\s+)?)?").captures(text)
}

/// gdb wraps a frame to the terminal's width, and pasting loses the indentation that would show it.
fn join_wrapped_frames(lines: &mut Vec<Line>) {
    let mut unfinished: FxHashMap<Option<u32>, (usize, usize)> = FxHashMap::default();
    for index in 0..lines.len() {
        let (text, rank) = (&lines[index].text, lines[index].rank);
        if frame_start(text).is_some() || pattern!(r"^0x[0-9a-f]+ in ").is_match(text) {
            unfinished.insert(rank, (index, 0));
        } else if pattern!(r"^-+Type <|^--Type <").is_match(text) {
            continue;
        } else if let Some((start, count)) = unfinished.remove(&rank) {
            let head = &lines[start].text;
            let is_open = head.matches('(').count() > head.matches(')').count()
                && (text.contains('=') || text.contains(')'));
            if count < MAX_WRAPPED_LINES
                && (is_open || pattern!(r"^(?:at \S+:[0-9]+|from \S*/\S+$|\((?:\)|\w+=|$))").is_match(text))
            {
                let text = std::mem::take(&mut lines[index].text);
                *lines[start].text.to_mut() += &format!(" {text}");
                unfinished.insert(rank, (start, count + 1));
            }
        }
    }
    lines.retain(|line| !line.text.is_empty());
}

#[derive(Default)]
struct Reader {
    assembler: Assembler,
    /// The backtraces of `thread apply all bt`.
    threads: FxHashSet<usize>,
}

impl Reader {
    fn take(&mut self, line: &Line) -> bool {
        if let Some(crash) = header(line) {
            self.assembler.announce(line, crash);
        } else if pattern!(r"Thread [0-9.]+ \((?:Thread 0x|LWP |process ).*:$|Stack trace of thread [0-9]+:")
            .is_match(&line.text)
        {
            let index = self.assembler.announce(line, Crash::new(Origin::of(line), Printer::Gdb, None));
            self.assembler.expect(line, Some(index));
            self.threads.insert(index);
        } else if let Some((number, frame)) = self.frame(line) {
            // gdb shows a frame when it stops or moves there, and again in the backtrace.
            let is_waiting = self.assembler.is_waiting(line);
            let shown = self
                .assembler
                .latest(line)
                .filter(|crash| number > 0 || crash.frames.len() == 1 && !is_waiting);
            let shown = shown.and_then(|crash| crash.frames.get(number as usize));
            if shown.is_none_or(|shown| (shown.address, &shown.function) != (frame.address, &frame.function))
            {
                self.assembler.add(line, Printer::Gdb, Some(number), frame);
            }
        } else {
            self.note_detail(line);
            self.assembler.pass(line);
            return false;
        }
        true
    }

    fn frame(&self, line: &Line) -> Option<(u32, Frame)> {
        let stop = || {
            let stop = pattern!(r"^(?:0x(?<address>[0-9a-f]+) in |(?<bare>)[\w:~]+ \(.*\) at \S+:[0-9]+$)");
            self.assembler.is_waiting(line).then(|| stop.captures(&line.text))?
        };
        let start = frame_start(&line.text).or_else(stop)?;
        let text = &line.text[start.name("bare").unwrap_or(start.get_match()).end()..];
        let frame = frame(group(&start, "address").and_then(hex), text)?;
        Some((number(&start, "number").unwrap_or(0), frame))
    }

    /// The source line at a stop, and the address from `p $_siginfo`.
    fn note_detail(&mut self, line: &Line) {
        let Some(crash) = self.assembler.latest(line) else { return };
        if let Some(found) = pattern!(r"si_addr = (0x[0-9a-f]+)").captures(&line.text) {
            crash.address = crash.address.or(hex(&found[1]));
        } else if let Some(found) = pattern!(r"^(?<line>[0-9]+)\s+(?<text>.*)").captures(&line.text)
            && crash
                .frames
                .first()
                .is_some_and(|top| top.line.is_some() && top.line == number(&found, "line"))
            && !found["text"].contains("No such file")
            && !found["text"].starts_with("in ")
        {
            crash.statement = Some(found["text"].to_owned());
        }
    }

    /// Makes one report of the threads of one process.
    fn finish(self) -> Vec<Crash> {
        let mut crashes: Vec<Crash> = Vec::new();
        for (index, mut crash) in self.assembler.crashes.into_iter().enumerate() {
            if !self.threads.contains(&index) {
                crashes.push(crash);
                continue;
            }
            let frames = std::mem::take(&mut crash.frames);
            if crashes.last().is_none_or(|last| last.origin.rank != crash.origin.rank) {
                crashes.push(crash);
            }
            if let Some(process) = crashes.last_mut() {
                process.other_threads.push(frames);
            }
        }
        crashes.iter_mut().for_each(choose_thread);
        crashes.retain(is_worth_keeping);
        crashes
    }
}

fn header(line: &Line) -> Option<Crash> {
    let header = pattern!(concat!(
        r#"(?:Program|Thread [0-9.]+(?: ".*")?) (?:received|terminated with) signal (?<signal>SIG[A-Z0-9]+|[0-9]+)(?<style>[,:])"#,
        r"|==(?<pid>[0-9]+)==ERROR: \w+Sanitizer: (?<short>SEGV|BUS|FPE|ILL|ABRT) on unknown address (?<address>0x[0-9a-f]+)?"
    ));
    let found = header.captures(&line.text)?;
    let printer = if group(&found, "style") == Some(":") { Printer::Gfortran } else { Printer::Gdb };
    let name = group(&found, "short").map(|short| format!("SIG{short}"));
    let origin = Origin { pid: number(&found, "pid"), ..Origin::of(line) };
    let signal = name.as_deref().or(group(&found, "signal")).and_then(signal);
    Some(Crash { address: group(&found, "address").and_then(hex), ..Crash::new(origin, printer, signal) })
}

/// From what follows the number and address.
fn frame(address: Option<u64>, text: &str) -> Option<Frame> {
    if text.contains("<signal handler called>") {
        return Some(Frame { function: Some(handlers::SIGNAL_RETURN.into()), ..Frame::default() });
    }
    let place = pattern!(concat!(
        r"(?:^|\s)(?:from (?<from>\S+)|(?:at )?(?<file>[^\s:]+):(?<line>[0-9]+)(?::[0-9]+)?(?: \(discriminator [0-9]+\))?",
        r"|\((?<path>[^\s()]+) ?\+ ?(?<offset>0x[0-9a-f]+)\)(?: \(BuildId: \w+\))?)$"
    ))
    .captures(text);
    let call = &text[..place.as_ref().map_or(text.len(), |place| place.get_match().start())];
    let arguments =
        outermost(call, '(').find(|&at| call[..at].ends_with(' ') && !call[at..].starts_with("(anon"));
    // Without an address, only a call and its source tell a frame from "#2 is a duplicate".
    if address.is_none() && (arguments.is_none() || place.is_none()) || call.contains("[0x") {
        return None;
    }
    let (name, arguments) = call.split_at(arguments.unwrap_or(call.len()));
    let nulls = pattern!(r"(\w+)=(?:\w+@entry=)?0x0\b").captures_iter(arguments);
    let subject =
        pattern!(r#"\b(?:file|name|undef_name)=(?:\w+@entry=)?0x\w+ "([^"]+)""#).captures(arguments);
    let mut frame = Frame {
        address,
        function: function(name),
        null_arguments: nulls.map(|null| null[1].to_owned()).collect(),
        subject: subject.map(|subject| subject[1].to_owned()),
        ..place.as_ref().map(|place| with_source(frame_of(place), place)).unwrap_or_default()
    };
    frame.path = frame.path.or(place.and_then(|place| group(&place, "from")).map(Into::into));
    Some(frame)
}

/// The thread that gdb stopped in; else one that is handling a fault; else thread 1, which gdb lists last.
fn choose_thread(crash: &mut Crash) {
    let threads = &crash.other_threads;
    let stop = crash.frames.first();
    let stopped = threads.iter().rposition(|frames| stop.is_some() && frames.first() == stop);
    let failing = || threads.iter().position(|frames| frames.iter().any(handlers::shows_failure));
    let last = threads.len().checked_sub(1).filter(|_| stop.is_none());
    let chosen = if crash.signal.is_some() { stopped.or_else(failing) } else { failing().or(stopped) };
    if let Some(chosen) = chosen.or(last) {
        crash.frames = crash.other_threads.remove(chosen);
    }
}
