//! The timeline as text or JSON Lines. Both show the same fields.

mod fields;
mod names;

pub use names::{NAMES, name};

use std::io::{self, Write};
use std::time::Duration;

use ldtrace_model::report::Frame;
use ldtrace_model::timeline::Row;
use serde::ser::SerializeMap;
use serde_json::Value;

use crate::text::{Plain, write_json};
use crate::{Lookup, stack};

const MAX_INDENT: usize = 12;

/// A row with its fields worked out.
pub struct Line<'a> {
    row: &'a Row,
    lookup: &'a dyn Lookup,
    fields: Vec<(&'static str, Value)>,
    stack: Option<Vec<Frame>>,
}

impl<'a> Line<'a> {
    pub fn new(row: &'a Row, lookup: &'a dyn Lookup) -> Self {
        let mut line = Self { row, lookup, fields: Vec::with_capacity(8), stack: None };
        line.describe_event();
        line.describe_outcome();
        line
    }

    pub fn with_stack(self) -> Self {
        Self { stack: self.row.event.kind.stack().map(|stack| self.lookup.stack(stack)), ..self }
    }

    pub fn name(&self) -> &'static str {
        name(&self.row.event.kind)
    }

    pub fn fields(&self) -> &[(&'static str, Value)] {
        &self.fields
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.fields.iter().find(|(key, _)| *key == name)?.1.as_str()
    }

    pub fn write_json(&self, output: &mut impl Write) -> io::Result<()> {
        write_json(output, self)
    }

    pub fn write_text(&self, output: &mut impl Write) -> io::Result<()> {
        let Row { event, rank, depth, .. } = self.row;
        let mut who = event.pid.to_string();
        who.extend((event.tid != event.pid).then(|| format!("/{}", event.tid)));
        who.extend(rank.map(|rank| format!(" r{rank}")));
        let indent = 2 * (*depth as usize).min(MAX_INDENT);
        let time = Duration::from_nanos(event.time_ns.saturating_add(500));
        let (seconds, microseconds) = (time.as_secs(), time.subsec_micros());
        write!(output, "{seconds:4}.{microseconds:06} {who:<16} {:indent$}{}", "", name(&event.kind))?;
        for (key, value) in &self.fields {
            match (*key, value) {
                ("duration_ns", _) => {
                    write!(output, " took={:.1?}", Duration::from_nanos(value.as_u64().unwrap_or(0)))?
                }
                (_, Value::String(word)) if !word.is_empty() && !word.contains([' ', '"']) => {
                    write!(output, " {key}={}", Plain(word))?
                }
                _ => write!(output, " {key}={}", Plain(value))?,
            }
        }
        writeln!(output)?;
        let rows = self.stack.iter().flat_map(|frames| stack::folded(frames, &[]));
        rows.into_iter().try_for_each(|row| {
            writeln!(output, "{:32}{:indent$}{:24}  {}", "", "", Plain(row.library), Plain(row.text))
        })
    }
}

impl serde::Serialize for Line<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Row { event, rank, .. } = self.row;
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("event", name(&event.kind))?;
        map.serialize_entry("time_ns", &event.time_ns)?;
        map.serialize_entry("pid", &event.pid)?;
        map.serialize_entry("tid", &event.tid)?;
        map.serialize_entry("rank", rank)?;
        self.fields.iter().try_for_each(|(key, value)| map.serialize_entry(key, value))?;
        self.stack.iter().try_for_each(|stack| map.serialize_entry("stack", stack))?;
        map.end()
    }
}
