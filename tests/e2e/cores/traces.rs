//! Cores of traced jobs.

use super::inference::stale_plugin;
use super::summary;
use crate::support::{LDTRACE, Scratch, TRACE};

const WITH_CULPRIT: &str =
    "main (host) called plug_run in libplug.so after close_plugin (host) had unloaded it";

fn dump_traced(scratch: &Scratch, arguments: &str) {
    // The pipe stays open until the job has ended, even if ldtrace ends first.
    scratch.dump(&format!("{LDTRACE} run -o {TRACE} -- ./host {arguments} | cat"));
}

#[test]
fn with_its_trace_a_core_gets_the_diagnosis_of_run() {
    let scratch = stale_plugin();
    dump_traced(&scratch, "call reuse");
    let cores = scratch.core(&["--trace", TRACE, "core"]);
    assert_eq!((summary(&cores), &cores.report), (WITH_CULPRIT, &scratch.report()));
    assert_eq!(cores.threads.len(), 1);

    scratch.dump("./host call");
    assert!(scratch.core_refusal(&["--trace", TRACE, "core"]).contains("not in the trace"));
}

#[test]
fn the_ring_has_what_happened_after_the_tracer_was_killed() {
    let scratch = stale_plugin();
    dump_traced(&scratch, "call orphan");
    assert!(scratch.events(&["-e", "dlclose"]).is_empty());
    assert_eq!(summary(&scratch.core(&["core"])), WITH_CULPRIT);

    let cores = scratch.core(&["--trace", TRACE, "core"]);
    assert_eq!(summary(&cores), WITH_CULPRIT);
    let labels: Vec<_> = cores.report.findings[0].evidence.iter().map(|step| &*step.label).collect();
    assert_eq!(labels, ["opened", "looked up", "closed", "fault"]);
}
