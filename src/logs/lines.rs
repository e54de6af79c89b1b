//! Turns a log as people have it into the lines that each rank wrote.

use std::borrow::Cow;

use rustc_hash::{FxHashMap, FxHashSet};

pub const MAX_BYTES: usize = 256 << 20;
const MAX_LINES: usize = 4_000_000;
const MAX_LINE_BYTES: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
#[error(
    "the log is over the limit of {} MiB or {MAX_LINES} lines; pass its end: tail -n 100000 LOG | ldtrace explain -",
    MAX_BYTES >> 20
)]
pub struct TooLong;

pub struct Line<'a> {
    /// From 1, in the file as it was given.
    pub number: usize,
    /// From the launcher's label.
    pub rank: Option<u32>,
    pub text: Cow<'a, str>,
}

/// UTF-8, unless a byte-order mark says otherwise.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, TooLong> {
    if bytes.len() > MAX_BYTES { Err(TooLong) } else { Ok(encoding_rs::UTF_8.decode(bytes).0) }
}

/// Blank lines are left out, since pasting adds and removes them.
pub fn split(text: &str) -> Result<Vec<Line<'_>>, TooLong> {
    // Open MPI numbers its frames as MPICH labels its ranks, and neither launches the other.
    let mut splitter = Splitter { brackets_are_ranks: !text.contains("[ 1] "), ..Splitter::default() };
    let ending = if text.contains('\n') { '\n' } else { '\r' };
    for (index, line) in text.split_terminator(ending).enumerate() {
        for piece in line.split('\r').filter(|piece| !piece.is_empty()) {
            let end = (0..=MAX_LINE_BYTES.min(piece.len())).rfind(|&end| piece.is_char_boundary(end));
            splitter.take(index + 1, plain(&piece[..end.unwrap_or(0)]));
            if splitter.lines.len() > MAX_LINES {
                return Err(TooLong);
            }
        }
    }
    Ok(splitter.finish())
}

/// Undoes what terminals, browsers and word processors do to text.
fn plain(line: &str) -> Cow<'_, str> {
    let damage = pattern!(
        r"(?:\x1b|\^\[|␛|\\033|\\x1b|\\u001b)\[[0-9;?]*[A-Za-z]|\x1b\(B|\x1b\][^\x07]*\x07|[\x00\u{feff}\u{200b}\u{a0}‘’“”]|&(?:lt|gt|amp|quot|#39);|\\[_*#<>\[\]]"
    );
    damage.replace_all(line, |found: &regex::Captures| {
        let meant = match &found[0] {
            "\u{a0}" => " ",
            "‘" | "’" | "&#39;" => "'",
            "“" | "”" | "&quot;" => "\"",
            "&lt;" => "<",
            "&gt;" => ">",
            "&amp;" => "&",
            escaped if escaped.len() == 2 && escaped.starts_with('\\') => &escaped[1..],
            _ => "",
        };
        meant.to_owned()
    })
}

#[derive(Default)]
struct Splitter<'a> {
    lines: Vec<Line<'a>>,
    brackets_are_ranks: bool,
    ranks: FxHashSet<u32>,
    /// ctest labels output with the test's number.
    test_numbers: FxHashSet<u32>,
    /// The start of each rank's line, where another rank's output cut in.
    unfinished: FxHashMap<u32, Line<'a>>,
}

impl<'a> Splitter<'a> {
    fn take(&mut self, number: usize, line: Cow<'a, str>) {
        if line.contains("<std") && self.take_tagged(number, &line) {
            return;
        }
        let (rank, text) = match line {
            Cow::Borrowed(line) => {
                let (rank, text) = self.without_prefixes(line);
                (rank, Cow::Borrowed(text))
            }
            Cow::Owned(line) => {
                let (rank, text) = self.without_prefixes(&line);
                (rank, Cow::Owned(text.to_owned()))
            }
        };
        if !text.is_empty() {
            self.lines.push(Line { number, rank, text });
        }
    }

    /// `mpirun --tag-output` tags each write, so one line may hold pieces of several ranks' lines.
    fn take_tagged(&mut self, number: usize, line: &str) -> bool {
        let tag = pattern!(
            r"(?:[A-Z][a-z]{2} [A-Z][a-z]{2} [ 0-9]+:[0-9:]+ [0-9]{4})?\[(?:[^\[\] ]*,)?([0-9]{1,9})\](?:\[[^\[\]]*\])?<std(?:err|out|diag)>:"
        );
        let mut tags = tag.captures_iter(line).peekable();
        let is_tagged = tags.peek().is_some();
        while let Some(found) = tags.next() {
            let rank = found[1].parse().unwrap_or_default();
            let end = tags.peek().map_or(line.len(), |next| next.get_match().start());
            let empty = || Line { number, rank: Some(rank), text: Cow::default() };
            let mut whole = self.unfinished.remove(&rank).unwrap_or_else(empty);
            whole.text.to_mut().push_str(&line[found.get_match().end()..end]);
            if tags.peek().is_some() && whole.text.len() < MAX_LINE_BYTES {
                self.unfinished.insert(rank, whole);
            } else if !whole.text.trim().is_empty() {
                self.lines.push(Line { number, text: whole.text.trim().to_owned().into(), ..whole });
            }
        }
        is_tagged
    }

    fn without_prefixes<'t>(&mut self, line: &'t str) -> (Option<u32>, &'t str) {
        let decoration = pattern!(concat!(
            r"^(?:>|`+|E  |[\w.-]+ +\| ",
            r"|\[?(?:[0-9]{4}[-/][0-9]{2}[-/][0-9]{2}[T _]|(?:[A-Z][a-z]{2} +){1,2}[0-9]+ )?",
            r"[0-9]{2}:[0-9]{2}:[0-9]{2}(?:[.,][0-9]+)?(?:Z|[-+][0-9:]{4,5})?(?: [0-9]{4}\]|\]|:? |:?$)",
            r"|\[ *[0-9]+\.[0-9]+\])"
        ));
        let (mut rank, mut rest) = (None, line.trim());
        loop {
            if let Some(found) = decoration.find(rest) {
                rest = rest[found.end()..].trim_start();
            } else if let Some((label, after)) = self.label(rest) {
                rank = Some(label).filter(|label| !self.test_numbers.contains(label)).or(rank);
                rest = after;
            } else {
                return (rank, rest.trim_end_matches('`'));
            }
        }
    }

    /// The labels of `srun -l`, `mpiexec -l` and torchrun.
    fn label<'t>(&mut self, text: &'t str) -> Option<(u32, &'t str)> {
        let found =
            pattern!(r"^(?:[0-9]{1,7}:(?: |$)|\[[0-9]{1,7}\](?: |$)|\[(?:rank|default)[0-9]{1,7}\]:)")
                .find(text)?;
        let (label, rest) = (found.as_str(), text[found.end()..].trim_start());
        let rank = label.trim_matches(|character: char| !character.is_ascii_digit()).parse().ok()?;
        let is_frame_number = (label.starts_with('[') && !label.ends_with(':') && !self.brackets_are_ranks)
            || (!self.ranks.contains(&rank) && rest.ends_with(']') && rest.contains("[0x"));
        if is_frame_number || super::read::is_loader_debug_text(rest) {
            return None;
        }
        if rest.starts_with("Test command:") {
            self.test_numbers.insert(rank);
        }
        self.ranks.insert(rank);
        Some((rank, rest))
    }

    fn finish(mut self) -> Vec<Line<'a>> {
        let mut cut_off: Vec<_> = self.unfinished.into_values().collect();
        cut_off.sort_by_key(|line| (line.number, line.rank));
        self.lines.extend(cut_off);
        self.lines
    }
}
