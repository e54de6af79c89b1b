//! Which rows are wanted, as in `rank:0-3 kind:dlopen,dlclose lib:pmi`.

use std::ops::RangeInclusive;

use ldtrace_model::timeline::{Process, RowId, Thread};
use serde_json::Value;

use crate::Trace;
use crate::events::{Line, NAMES};

pub const KEYS: &str = "rank: pid: thread: lib: kind:";

/// A row must match every term, and any of a term's values.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    pub text: String,
    ranks: Vec<RangeInclusive<u32>>,
    pids: Vec<RangeInclusive<u32>>,
    threads: Vec<RangeInclusive<u32>>,
    libraries: Vec<String>,
    kinds: Vec<&'static str>,
    words: Vec<String>,
}

impl Filter {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut filter = Self { text: text.trim().to_owned(), ..Self::default() };
        for term in shlex::split(text).ok_or("a quote is not closed")? {
            // A C++ name has colons too.
            let Some((key, values)) = term.split_once(':').filter(|(_, values)| !values.starts_with(':'))
            else {
                filter.words.push(term.to_lowercase());
                continue;
            };
            for value in values.split(',').filter(|value| !value.is_empty()) {
                match key {
                    "rank" => filter.ranks.push(range(value)?),
                    "pid" => filter.pids.push(range(value)?),
                    "thread" | "tid" => filter.threads.push(range(value)?),
                    "lib" | "library" => filter.libraries.push(value.to_lowercase()),
                    "kind" | "event" => filter.kinds.extend(kinds(value)?),
                    _ => return Err(format!("{key}: is not one of {KEYS}")),
                }
            }
        }
        Ok(filter)
    }

    /// Its text with one term added, or taken out if it was there.
    pub fn toggled(&self, key: &str, value: &str) -> String {
        let mut terms = shlex::split(&self.text).unwrap_or_default();
        let (term, before) = (format!("{key}:{value}"), terms.clone());
        terms.retain(|other| other.split_once(':').is_none_or(|(other, _)| other != key));
        terms.extend((!before.contains(&term)).then_some(term));
        terms.iter().map(|term| crate::shell_word(term)).collect::<Vec<_>>().join(" ")
    }

    pub fn is_empty(&self) -> bool {
        *self == Self { text: self.text.clone(), ..Self::default() }
    }

    pub fn names_threads(&self) -> bool {
        !self.threads.is_empty()
    }

    pub fn names_libraries(&self) -> bool {
        !self.libraries.is_empty()
    }

    pub fn wants_process(&self, process: &Process) -> bool {
        allows(&self.ranks, process.rank) && allows(&self.pids, Some(process.pid))
    }

    pub fn wants_thread(&self, thread: &Thread) -> bool {
        allows(&self.threads, Some(thread.tid))
    }

    pub fn wants_library(&self, name: &str) -> bool {
        self.libraries.iter().any(|wanted| contains(name, wanted))
    }

    pub fn wants(&self, trace: Trace, id: RowId) -> bool {
        let timeline = trace.timeline;
        let is_of_library = |line: &Line| {
            let loaded = timeline.span(id).library.map(|library| trace.library(library).name.to_str());
            loaded.as_deref().into_iter().chain(line.field("path")).any(|name| self.wants_library(name))
        };
        let has_text = |line: &Line| {
            (!self.names_libraries() || is_of_library(line))
                && self.words.iter().all(|word| mentions(line, word))
        };
        self.wants_process(timeline.process_of(id))
            && self.wants_thread(timeline.thread_of(id))
            && (self.kinds.is_empty() || self.kinds.contains(&crate::events::name(&timeline.kind(id))))
            && (!self.names_libraries() && self.words.is_empty() || trace.with_line(id, has_text))
    }
}

/// Whether a row's name or any of its fields has this text, which is in lower case.
pub fn mentions(line: &Line, wanted: &str) -> bool {
    let has = |value: &Value| match value {
        Value::String(text) => contains(text, wanted),
        _ => contains(&value.to_string(), wanted),
    };
    line.name().contains(wanted)
        || line.fields().iter().any(|(key, value)| *key != "duration_ns" && has(value))
}

fn contains(text: &str, lower_case: &str) -> bool {
    text.to_lowercase().contains(lower_case)
}

fn allows(ranges: &[RangeInclusive<u32>], number: Option<u32>) -> bool {
    ranges.is_empty() || number.is_some_and(|number| ranges.iter().any(|range| range.contains(&number)))
}

fn range(text: &str) -> Result<RangeInclusive<u32>, String> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = first.parse().and_then(|first| Ok(first..=last.parse()?));
    range.map_err(|_| format!("{text} is not a number, or a range such as 0-3"))
}

/// The kind with this name, or else all that start so.
fn kinds(text: &str) -> Result<Vec<&'static str>, String> {
    let is_whole = NAMES.contains(&text);
    let kinds: Vec<_> =
        NAMES.into_iter().filter(|&name| name == text || !is_whole && name.starts_with(text)).collect();
    if kinds.is_empty() { Err(format!("{text} is not one of {}", NAMES.join(" "))) } else { Ok(kinds) }
}
