//! The Chrome trace JSON of a real job.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::running::built_by;
use crate::support::{Scratch, TRACE};
use crate::timeline::{matching, only, text};

fn exported(scratch: &Scratch) -> Vec<Value> {
    let outcome = scratch.ldtrace(&["export", TRACE]);
    assert!(outcome.status.success(), "{outcome:#?}");
    serde_json::from_str::<Value>(&outcome.stdout).unwrap()["traceEvents"].as_array().unwrap().clone()
}

fn nanoseconds(event: &Value, field: &str) -> u64 {
    (event[field].as_f64().unwrap() * 1e3).round() as u64
}

#[test]
fn ranks_are_processes_slices_nest_and_findings_are_marked() {
    let scratch = built_by("mpicc.openmpi -g", &["mpi_rank_fails"]);
    scratch.trace(&["mpirun.openmpi", "-n", "2", "./mpi_rank_fails", "crash"]);
    let events = exported(&scratch);
    let pids = [0, 1].map(|rank| {
        let pid = &only(
            &events,
            json!({"name": "process_name", "args": {"name": format!("rank {rank} (mpi_rank_fails)")}}),
        )["pid"];
        only(&events, json!({"ph": "X", "name": "MPI_Init", "pid": pid}));
        pid
    });
    let finding = only(&events, json!({"cat": "finding", "ph": "i", "pid": pids[1]}));
    assert_eq!(text(&finding["args"], "summary"), scratch.report().findings[0].summary);
    assert_eq!(finding["ts"], matching(&events, json!({"name": "SIGSEGV", "pid": pids[1]}))[0]["ts"]);

    let mut open_ends: BTreeMap<String, Vec<u64>> = BTreeMap::new();
    for slice in matching(&events, json!({"ph": "X"})) {
        let (start, length) = (nanoseconds(slice, "ts"), nanoseconds(slice, "dur"));
        let ends = open_ends.entry(format!("{} {}", slice["pid"], slice["tid"])).or_default();
        ends.retain(|&end| end > start);
        assert!(ends.iter().all(|&end| start + length <= end), "{slice} sticks out");
        ends.push(start + length);
    }
    for begin in matching(&events, json!({"ph": "b", "pid": pids[0]})) {
        let end = only(&events, json!({"ph": "e", "id2": begin["id2"]}));
        assert!(nanoseconds(begin, "ts") <= nanoseconds(end, "ts"));
    }
    only(&events, json!({"ph": "b", "pid": pids[0], "name": "libmpi.so.40"}));
}

#[test]
fn notes_are_marked_only_when_they_are_asked_for() {
    let scratch = built_by("mpicc.openmpi", &["mpi_hello"]);
    scratch.trace(&["mpirun.openmpi", "-n", "1", "./mpi_hello"]);
    assert!(matching(&exported(&scratch), json!({"cat": "finding"})).is_empty());
    assert!(scratch.ldtrace(&["export", "-v", TRACE]).stdout.contains(r#""severity":"note""#));
}

#[test]
fn it_replaces_an_older_export_and_nothing_else() {
    let scratch = Scratch::new();
    scratch.trace(&["true"]);
    for _ in 0..2 {
        assert_eq!(scratch.ldtrace(&["export", "-o", "job.json", TRACE]).ending(), "exit 0");
    }
    assert_eq!(scratch.sh("stat -c %a job.json"), "600\n");
    assert_eq!(scratch.sh("cat job.json"), scratch.ldtrace(&["export", TRACE]).stdout);

    let outcome = scratch.ldtrace(&["export", "-o", TRACE, TRACE]);
    assert!(outcome.ending() == "exit 2" && outcome.stderr.contains("left alone"), "{outcome:#?}");
    assert!(!exported(&scratch).is_empty());
}
