//! Picks events out of what `events --json` printed.

use serde_json::Value;

/// The events that have every field of `pattern`.
pub fn matching(events: &[Value], pattern: Value) -> Vec<&Value> {
    let fields = pattern.as_object().unwrap();
    events.iter().filter(|event| fields.iter().all(|(key, value)| event[key] == *value)).collect()
}

#[track_caller]
pub fn only(events: &[Value], pattern: Value) -> &Value {
    let found = matching(events, pattern.clone());
    assert_eq!(found.len(), 1, "{pattern} matches {found:?} of\n{}", listing(events));
    found[0]
}

fn listing(events: &[Value]) -> String {
    events.iter().map(|event| format!("{event}\n")).collect()
}

/// Empty if the event has no such field.
pub fn text<'a>(event: &'a Value, field: &str) -> &'a str {
    event[field].as_str().unwrap_or_default()
}

/// Whether `inner` happened on the thread of the call `outer`, before that returned.
pub fn is_within(inner: &Value, outer: &Value) -> bool {
    let number = |event: &Value, field: &str| event[field].as_u64().unwrap();
    let start = number(outer, "time_ns");
    inner["tid"] == outer["tid"]
        && (start..=start + number(outer, "duration_ns")).contains(&number(inner, "time_ns"))
}
