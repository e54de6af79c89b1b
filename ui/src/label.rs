//! A row in a few words, picked from its fields so that any kind of event has one.

use ldtrace_model::words::file_name;
use serde_json::Value;

use crate::events::Line;

/// As in `dlsym`, `PMI_Init`, `libpmi.so`. The last two may be empty.
pub struct Label {
    pub verb: String,
    pub object: String,
    pub library: String,
    pub error: Option<String>,
    pub count: Option<u64>,
}

impl Label {
    pub fn new(line: &Line) -> Self {
        let name = line.name();
        let path = line.field("path").map(|path| match path {
            "" => "the program",
            _ if name == "search" => path,
            _ => file_name(path),
        });
        let first_field = || {
            line.fields().first().map(|(key, value)| match value {
                Value::String(text) => text.clone(),
                Value::Array(values) => format!("{} {key}", values.len()),
                _ => format!("{key} {value}"),
            })
        };
        let subject = ["symbol", "signal", "function"].into_iter().find_map(|key| line.field(key));
        let (verb, object, library) = match (name, subject) {
            ("call" | "exit_call" | "signal", Some(subject)) => (subject, None, path),
            ("environment", Some(function)) => (function, line.field("name").map(str::to_owned), None),
            (_, Some(subject)) => (name, Some(subject.to_owned()), path),
            ("fork_call", None) => ("fork", None, None),
            (_, None) => (name, path.map(str::to_owned).or_else(first_field), None),
        };
        let object = object.unwrap_or_default();
        Self {
            verb: verb.to_owned(),
            library: library.unwrap_or_default().to_owned(),
            error: line.field("error").filter(|&error| error != object).map(str::to_owned),
            count: line
                .fields()
                .iter()
                .find(|(key, _)| *key == "count")
                .and_then(|(_, count)| count.as_u64()),
            object,
        }
    }

    /// What to write on a span. Of a constructor or destructor, the library says more than the function.
    pub fn title(&self) -> String {
        match (self.verb.as_str(), self.object.as_str()) {
            ("init" | "fini", _) if !self.library.is_empty() => format!("{} {}", self.verb, self.library),
            (verb, "") => verb.to_owned(),
            (verb, object) => format!("{verb} {object}"),
        }
    }
}
