//! Nothing is lost when a job has very many threads or processes. recorder.rs has the flood of lookups.

use std::collections::BTreeMap;

use super::assert_saw_everything;
use crate::running::built;
use crate::support::Scratch;
use crate::timeline::text;

/// How many lookups each thread made of each name.
fn lookups(scratch: &Scratch) -> BTreeMap<(u64, String), u64> {
    let mut counts = BTreeMap::new();
    for event in scratch.events(&["-e", "dlsym"]) {
        let key = (event["tid"].as_u64().unwrap(), text(&event, "symbol").to_owned());
        *counts.entry(key).or_default() += event["count"].as_u64().unwrap_or(1);
    }
    counts
}

#[test]
fn a_thousand_threads_lose_nothing() {
    let scratch = built(&["thread_storm"]);
    assert_eq!(scratch.trace(&["./thread_storm"]).ending(), "exit 0");
    assert_saw_everything(&scratch);
    assert_eq!(Vec::from_iter(lookups(&scratch).into_values()), [10; 1000]);
}

#[test]
fn ten_thousand_processes_lose_nothing() {
    let scratch = built(&["process_storm"]);
    // On a busy machine this takes longer than a test's usual patience.
    assert!(scratch.traced(&["--timeout", "10m"], &["./process_storm"]).status().unwrap().success());
    assert_eq!(scratch.report().findings, []);
    let mut counts = BTreeMap::<_, u64>::new();
    for event in scratch.events(&["-e", "fork,exec,dlsym,exit,gap"]) {
        *counts.entry(text(&event, "event").to_owned()).or_default() += 1;
    }
    let expected = [("dlsym", 10_000), ("exec", 5_001), ("exit", 10_001), ("fork", 10_000)];
    assert_eq!(counts, expected.map(|(event, count)| (event.to_owned(), count)).into());
}
