//! The job outlives ldtrace, and ldtrace outlives what the job does to the ring.

use super::assert_admits;
use crate::running::built;
use crate::support::TRACE;

#[test]
fn a_job_that_writes_over_the_ring_harms_only_its_trace() {
    let scratch = built(&["scribble_on_ring"]);
    for seed in 0..6 {
        let outcome = scratch.trace(&["./scribble_on_ring", &seed.to_string()]);
        assert_eq!((&*outcome.ending(), &*outcome.stdout), ("exit 3", "200\n"), "{outcome:#?}");
        assert_admits(&scratch, "wrote over the recorder's memory");
        for command in ["events", "profile", "export"] {
            let outcome = scratch.ldtrace(&[command, TRACE]);
            assert_eq!(outcome.ending(), "exit 0", "seed {seed}: {}", outcome.stderr);
        }
    }
}
