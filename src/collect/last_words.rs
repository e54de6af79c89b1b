//! Recognizes things in the end of a process's output. The output itself may hold secrets, and is never stored.

use std::collections::VecDeque;

use ldtrace_model::Text;
use ldtrace_model::event::LastWords;

use crate::load_error::LoadError;

const KEPT_BYTES: usize = 16 << 10;
const KEPT_ERRORS: usize = 64;
/// A shorter name may be in a message by chance.
const MIN_SUBJECT_BYTES: usize = 5;
const MAX_ABORT_CHARS: usize = 400;
const TRACEBACK: &str = "Traceback (most recent call last):\n";

/// How runtimes begin the message with which they abort.
const ABORT_MESSAGES: [&str; 9] = [
    "terminate called",
    "libc++abi",
    "pure virtual method called",
    "panicked at",
    "Fatal Python error",
    "OMP: Error",
    "Fortran runtime error",
    "Assertion",
    "Check failed",
];
/// A message with one of these is about something that the program got over.
const TOLERANT_WORDS: [&str; 10] =
    ["note:", "warning", "info:", "optional", "continuing", "fall", "skip", "ignor", "disabl", "without"];
/// A program raises one of these in place of a failed import or load.
const LOAD_EXCEPTIONS: [&str; 4] = ["ImportError", "ModuleNotFoundError", "OSError", "RuntimeError"];

#[derive(Clone, Default)]
pub struct Output {
    stderr: Vec<u8>,
    /// Where the last write that was not blank began.
    last_write: usize,
    stdout: Vec<u8>,
    errors: VecDeque<Text>,
    loader_line: Vec<u8>,
}

fn may_stand_for_failed_load(exception: &str) -> bool {
    LOAD_EXCEPTIONS.contains(&exception)
}

fn is_runtimes_own(line: &str) -> bool {
    ABORT_MESSAGES.iter().any(|start| line.contains(start))
}

pub fn is_runtime_message(line: &str) -> bool {
    is_runtimes_own(line) || ["fatal", "error"].iter().any(|word| line.to_lowercase().contains(word))
}

fn append(kept: &mut Vec<u8>, bytes: &[u8]) {
    if kept.len() > 2 * KEPT_BYTES {
        kept.drain(..kept.len() - KEPT_BYTES);
    }
    kept.extend(bytes);
}

fn start_of_line(text: &str, position: usize) -> usize {
    text.as_bytes()[..position].iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1)
}

impl Output {
    pub fn add(&mut self, descriptor: i32, bytes: &[u8]) {
        if descriptor != libc::STDERR_FILENO {
            return append(&mut self.stdout, bytes);
        }
        let blank = self.stderr.len() - self.last_write;
        append(&mut self.stderr, bytes);
        let earlier = if bytes.trim_ascii().is_empty() { blank } else { 0 };
        self.last_write = self.stderr.len().saturating_sub(bytes.len() + earlier);
    }

    pub fn add_error(&mut self, error: &Text) {
        if self.errors.back() != Some(error) {
            self.errors.push_back(error.clone());
        }
        if self.errors.len() > KEPT_ERRORS {
            self.errors.pop_front();
        }
    }

    /// The process has carried on, so what it said before was not its end.
    pub fn forget_text(&mut self) {
        (self.stderr, self.last_write, self.stdout) = Default::default();
    }

    /// Returns an error once the loader has printed all of it.
    pub fn add_from_loader(&mut self, piece: &[u8]) -> Option<Text> {
        append(&mut self.loader_line, piece);
        let line = piece.ends_with(b"\n").then(|| std::mem::take(&mut self.loader_line))?;
        let line = String::from_utf8_lossy(&line);
        // musl goes on after an error, and each symbol of a library that it could not load is then another.
        if let Some(error) = crate::libcs::parse_error(line.trim_end()) {
            let is_consequence =
                matches!(error, LoadError::UndefinedSymbol { .. }) && !self.errors.is_empty();
            return (!is_consequence).then(|| line.trim_end().into());
        }
        let (_program, message) = line.trim_end().split_once(": ")?;
        matches!(LoadError::parse(message), LoadError::MissingVersion { .. }).then(|| message.into())
    }

    pub fn abort_message(&self) -> Option<Text> {
        const RECENT_LINES: usize = 4;
        let text = String::from_utf8_lossy(&self.stderr);
        let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        let is_known = |line: &&str| is_runtimes_own(line);
        // Python and Rust print a stack after the message.
        let has_stack = |line: &&str| {
            line.starts_with("Fatal Python error")
                || (line.contains("panicked at") && !line.contains("library/core"))
        };
        let recent = lines.len().saturating_sub(RECENT_LINES);
        let start = lines
            .iter()
            .rposition(has_stack)
            .or_else(|| Some(recent + lines[recent..].iter().position(is_known)?))
            .or_else(|| lines.len().checked_sub(1).filter(|&last| is_runtime_message(lines[last])))?;
        let goes_on = |next: &&&str| next.starts_with("what():") || lines[start].ends_with(':');
        let message = lines[start..=start].iter().chain(lines.get(start + 1).filter(goes_on));
        let message = message.copied().collect::<Vec<_>>().join(" ");
        let message: String = message.chars().take(MAX_ABORT_CHARS).collect();
        // A line that only looks like a complaint may be anything.
        if is_runtimes_own(&message) {
            Some(message.as_str().into())
        } else {
            Some(super::privacy::argument(message.as_bytes()))
        }
    }

    pub fn last_words(&self) -> Option<LastWords> {
        let (earlier, last) = self.stderr.split_at(self.last_write);
        let earlier = String::from_utf8_lossy(earlier);
        let text = format!("{earlier}{}", String::from_utf8_lossy(last));
        let last_line = start_of_line(&text, earlier.len());
        let exception = traceback_before(&text, last_line).and_then(|_| exception_type(&text[last_line..]));
        let stdout = String::from_utf8_lossy(&self.stdout);
        let words = match text.trim().is_empty() {
            true => stdout.trim_end().lines().next_back().unwrap_or_default(),
            false => &text[start_of_causes(&text, last_line)..],
        };
        let final_line = words.trim_end().lines().next_back().unwrap_or_default();
        let last_line = Some(final_line).filter(|_| exception.is_none_or(may_stand_for_failed_load));
        let is_named = |error: &str| {
            let subject = LoadError::parse(error).subject();
            subject.len() >= MIN_SUBJECT_BYTES && last_line.is_some_and(|line| line.contains(subject))
        };
        let is_tolerated = |error: &str| {
            let own_words =
                words.replace(error, "").replace(LoadError::parse(error).subject(), "").to_lowercase();
            exception.is_none() && TOLERANT_WORDS.iter().any(|word| own_words.contains(word))
        };
        let errors = |test: &dyn Fn(&str) -> bool| {
            self.errors
                .iter()
                .filter(|error| test(&error.to_str()) && !is_tolerated(&error.to_str()))
                .cloned()
                .collect()
        };
        let lacks_something = match exception {
            Some(name) => {
                may_stand_for_failed_load(name) || name == "NameError" || final_line.contains("'NoneType'")
            }
            None => !words.is_empty(),
        };
        let found = LastWords {
            loader_errors: errors(&|error| words.contains(error)),
            named_errors: errors(&is_named),
            exception: exception.map(Text::from),
            may_follow_failed_load: lacks_something && !self.errors.is_empty(),
        };
        (found != LastWords::default()).then_some(found)
    }
}

/// Where the traceback starts, if the line at this position is its exception.
fn traceback_before(text: &str, line: usize) -> Option<usize> {
    let start = text[..line].rfind(TRACEBACK)?;
    text[start + TRACEBACK.len()..line].lines().all(|line| line.starts_with(' ')).then_some(start)
}

fn exception_type(line: &str) -> Option<&str> {
    let name = line.split([':', '\n']).next()?;
    (!name.is_empty()
        && name.chars().all(|character| character.is_alphanumeric() || "._".contains(character)))
    .then_some(name)
}

/// Goes back from an exception through those that caused it.
fn start_of_causes(text: &str, mut line: usize) -> usize {
    while let Some(traceback) = traceback_before(text, line) {
        let link = text[..traceback].trim_end().lines().next_back().unwrap_or_default();
        let is_replacement = link.starts_with("During handling")
            && exception_type(&text[line..]).is_some_and(may_stand_for_failed_load);
        let earlier = text[..traceback]
            .rfind(TRACEBACK)
            .filter(|_| is_replacement || link.contains("was the direct cause"));
        let Some(frames) = earlier.map(|start| start + TRACEBACK.len()) else { break };
        line = frames
            + text[frames..]
                .split_inclusive('\n')
                .take_while(|line| line.starts_with(' '))
                .map(str::len)
                .sum::<usize>();
    }
    line
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const ERROR: &str = "libfast.so: cannot open shared object file: No such file or directory";

    fn quotes_error(text: &str) -> bool {
        let mut output = Output::default();
        output.add_error(&ERROR.into());
        text.split_inclusive('\n').for_each(|line| output.add(2, line.as_bytes()));
        output
            .last_words()
            .is_some_and(|words| !words.loader_errors.is_empty() || !words.named_errors.is_empty())
    }

    #[test]
    fn an_error_counts_only_if_the_process_ends_with_it() {
        let import = format!("{TRACEBACK}  File \"a.py\", line 1\nImportError: {ERROR}\n");
        let then = |link: &str, exception: &str| {
            format!("{import}\n{link}\n\n{TRACEBACK}  File \"a.py\", line 3\n{exception}: no\n")
        };
        assert!(quotes_error(&import));
        assert!(quotes_error("fatal: libfast.so is needed\n\n"));
        assert!(quotes_error(&then(
            "The above exception was the direct cause of the following exception:",
            "SetupError"
        )));
        assert!(quotes_error(&then(
            "During handling of the above exception, another exception occurred:",
            "ImportError"
        )));
        assert!(!quotes_error(&then(
            "During handling of the above exception, another exception occurred:",
            "ValueError"
        )));
        assert!(!quotes_error(&format!("warning: {ERROR}\n")));
        assert!(!quotes_error(&format!("{import}usage: a.py FILE\n")));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn output_without_the_error_never_quotes_it(writes in prop::collection::vec(prop_oneof![
            prop::collection::vec(any::<u8>(), 0..40),
            prop::sample::select(vec![TRACEBACK, " x\n", "\n", "OSError: é\n", "During handling\n", "panicked at:\n"]).prop_map(|text| text.as_bytes().to_vec()),
        ], 0..30)) {
            let mut output = Output::default();
            output.add_error(&ERROR.into());
            writes.iter().for_each(|bytes| output.add(2, bytes));
            prop_assert!(output.last_words().is_none_or(|words| words.loader_errors.is_empty()));
            prop_assert!(output.abort_message().is_none_or(|text| text.to_str().chars().count() <= MAX_ABORT_CHARS));
        }
    }
}
