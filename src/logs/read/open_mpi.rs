//! Open MPI's signal handler. It writes a frame's `[host:pid]`, number and text separately, so other
//! processes cut in between them.

use std::collections::BTreeMap;

use ldtrace_model::Pid;
use rustc_hash::FxHashMap;

use super::splices::Splices;
use super::syntax::{glibc_frame, group, hex, number, signal};
use crate::logs::facts::{Crash, Origin, Printer, push_frame};
use crate::logs::frame::Frame;
use crate::logs::lines::Line;

const HIDDEN_HOST: &str = "hidden";

pub fn read(lines: &mut Vec<Line>) -> Vec<Crash> {
    let mut streams: BTreeMap<Option<u32>, Stream> = BTreeMap::new();
    lines.retain_mut(|line| {
        let stream = streams.entry(line.rank).or_default();
        restore_tag(line, stream);
        if let Some(rest) = stream.take(line) {
            line.text = rest.trim().to_owned().into();
        }
        !line.text.is_empty()
    });
    streams.into_values().flat_map(Stream::finish).collect()
}

/// People blank out or delete `[host:pid]` before they post a log. Pid 0 stands for the one they hid.
fn restore_tag(line: &mut Line, stream: &Stream) {
    let hidden = pattern!(concat!(
        r"^(?:\[[^\[\]]*(?:[^\[\]0-9]|[^\[\]0-9: ][0-9]+)\] )?(?<rest>[* ]*(?:Process received signal|End of error message)",
        r"|Signal(?: code)?: .*\(-?[0-9]+\)$|Failing at address: |\[[ 1-9][0-9]\] \S*\[0x)"
    ));
    let rest = hidden.captures(&line.text).and_then(|found| found.name("rest"));
    // A number without its tag may as well be the rest of a spliced line.
    if let Some(start) = rest.map(|rest| rest.start()).filter(|&start| {
        start > 0 || !line.text.starts_with('[') || stream.open.contains_key(&(HIDDEN_HOST.into(), 0))
    }) {
        line.text = format!("[{HIDDEN_HOST}:0] {}", &line.text[start..]).into();
    }
}

type Tag = (String, Pid);

#[derive(Default)]
struct Stream {
    crashes: Vec<Crash>,
    /// Each unfinished report, and the number of its next frame.
    open: FxHashMap<Tag, (usize, u32)>,
    /// How many processes have written their tag, and have yet to write this frame number.
    owed: FxHashMap<u32, usize>,
    splices: Splices,
    /// The start of a frame, where the launcher's buffer ended in the middle of it.
    torn: String,
}

impl Stream {
    /// If any of the line is Open MPI's, returns the rest.
    fn take(&mut self, line: &Line) -> Option<String> {
        let marks = pattern!(r"\[(?<host>[^\[\]:]+):(?<pid>[0-9]+)\]|\[(?<number> [0-9]|[1-9][0-9]{1,2})\]");
        if self.open.is_empty() && !marks.is_match(&line.text) {
            return None;
        }
        let mut marks = marks.captures_iter(&line.text).peekable();
        let start_of =
            |mark: Option<&regex::Captures>| mark.map_or(line.text.len(), |mark| mark.get_match().start());
        let head = &line.text[..start_of(marks.peek())];
        let mut is_ours = self.take_untagged(head);
        let mut rest = if is_ours { String::new() } else { head.to_owned() };
        let mut tag_before = None;
        while let Some(mark) = marks.next() {
            let text = line.text[mark.get_match().end()..start_of(marks.peek())].trim();
            let tag = group(&mark, "host").map(str::to_owned).zip(number(&mark, "pid"));
            let is_taken = match &tag {
                Some(tag) => self.take_tag(line, tag, text),
                None => {
                    let number = group(&mark, "number").and_then(|number| number.trim().parse().ok());
                    is_ours |=
                        number.is_some_and(|number| self.take_number(line, number, tag_before.as_ref()));
                    false
                }
            } || (self.splices.awaits_frame() && self.take_frame(text));
            if !is_taken && marks.peek().is_some() && text.starts_with(['/', '.']) {
                text.clone_into(&mut self.torn);
            } else if !is_taken {
                rest += text;
            }
            is_ours |= is_taken;
            tag_before = tag.filter(|_| text.is_empty());
        }
        is_ours.then_some(rest)
    }

    fn take_untagged(&mut self, text: &str) -> bool {
        // UCX puts a space before the address.
        if !self.splices.awaits_frame() || text.contains(" [0x") {
            return false;
        }
        let mended = format!("{}{text}", self.torn);
        let is_rest = !self.torn.is_empty() && !text.is_empty() && !text.starts_with("./");
        let is_whole = text.starts_with('/') && glibc_frame(text).is_some();
        if is_rest && !is_whole && self.take_frame(&mended) {
            self.torn.clear();
            return true;
        }
        self.take_frame(text)
    }

    fn take_frame(&mut self, text: &str) -> bool {
        glibc_frame(text).map(|(_, frame)| self.splices.add_frame(frame)).is_some()
    }

    fn take_tag(&mut self, line: &Line, tag: &Tag, text: &str) -> bool {
        let fields = pattern!(concat!(
            r"^[* ]*(?:(?<start>Process received signal)|(?<end>End of error message)",
            r"|Signal: .*\((?<signal>[0-9]+)\)|Signal code: .*\((?<code>-?[0-9]+)\)|Associated errno",
            r"|Failing at address: (?<address>\(nil\)|0x[0-9a-f]+))"
        ));
        if let Some(&(index, _)) = self.open.get(tag) {
            self.splices.close_slot(index);
        }
        let Some(field) = fields.captures(text) else {
            if let Some((index, next)) = self.open.get_mut(tag) {
                self.splices.open_slot(*index, *next);
                *self.owed.entry(*next).or_default() += 1;
                *next += 1;
            }
            return false;
        };
        if field.name("start").is_some() {
            self.open.remove(tag);
        } else if field.name("end").is_some() {
            if let Some((index, _)) = self.open.remove(tag) {
                self.crashes[index].is_complete = true;
            }
            return true;
        }
        let index = self.report_of(line, tag).0;
        let crash = &mut self.crashes[index];
        crash.signal = crash.signal.or(group(&field, "signal").and_then(signal));
        crash.code = crash.code.or(number(&field, "code"));
        crash.address = crash.address.or(group(&field, "address").and_then(hex));
        true
    }

    /// A tag implies its number. One that nobody owes shows that lines are missing before it.
    fn take_number(&mut self, line: &Line, number: u32, tag_before: Option<&Tag>) -> bool {
        if tag_before.is_none_or(|tag| self.open.contains_key(tag)) && self.settle(number) {
            return true;
        }
        let Some(tag) = tag_before else { return false };
        let (index, next) = self.report_of(line, tag);
        let (index, implied) = (*index, std::mem::replace(next, number + 1));
        self.settle(implied.wrapping_sub(1));
        self.splices.renumber_slot(index, number);
        true
    }

    fn settle(&mut self, number: u32) -> bool {
        self.owed.get_mut(&number).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
    }

    fn report_of(&mut self, line: &Line, tag: &Tag) -> &mut (usize, u32) {
        self.open.entry(tag.clone()).or_insert_with(|| {
            let origin = Origin {
                host: Some(tag.0.clone()),
                pid: Some(tag.1).filter(|&pid| pid != 0),
                ..Origin::of(line)
            };
            self.crashes.push(Crash::new(origin, Printer::OpenMpi, None));
            (self.crashes.len() - 1, 0)
        })
    }

    fn finish(mut self) -> Vec<Crash> {
        let mut next = vec![0; self.crashes.len()];
        for (index, number, frame) in self.splices.untangle() {
            let omitted_before = number.saturating_sub(std::mem::replace(&mut next[index], number + 1));
            push_frame(&mut self.crashes[index].frames, Frame { omitted_before, ..frame });
        }
        self.crashes.retain(|crash| crash.signal.is_some() || !crash.frames.is_empty());
        self.crashes
    }
}
