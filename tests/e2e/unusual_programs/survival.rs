//! The job outlives ldtrace, and ldtrace outlives what the job does to the ring.

use std::time::Instant;

use nix::sys::signal::{SIGKILL, kill};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::assert_admits;
use crate::running::{Running, built};
use crate::support::TRACE;

/// `LDTRACE_KILL_TRIALS=200` asks for more.
const KILL_TRIALS: u32 = 50;
const ALL_WENT_RIGHT: &str = "20 children, 30 loads, 600 signals, 3 faults, 0 strays";

#[test]
fn the_job_finishes_and_the_trace_opens_whenever_ldtrace_is_killed() {
    let wanted = std::env::var("LDTRACE_KILL_TRIALS").map_or(KILL_TRIALS, |count| count.parse().unwrap());
    let scratch = built(&["busy_job"]);
    let take = |name| std::fs::remove_file(scratch.file(name)).is_ok();
    let start = Instant::now();
    assert_eq!(scratch.trace(&["./busy_job"]).stdout.trim(), ALL_WENT_RIGHT);
    let whole_run = start.elapsed();
    take("started");

    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let (mut trials, mut in_bootstrap) = (0, 0);
    for attempt in 0.. {
        if trials >= wanted && in_bootstrap > 0 {
            break;
        }
        assert!(attempt < 20 * wanted, "{trials} kills hit the job, and {in_bootstrap} its start-up code");
        take(TRACE);
        let mut job = Running::start(&mut scratch.traced(&[], &["./busy_job"]));
        // Squared, so that the start of the job gets more than its share.
        std::thread::sleep(whole_run.mul_f64((f64::from(random.next_u32()) / f64::from(u32::MAX)).powi(2)));
        kill(job.pid(), SIGKILL).unwrap();
        let lines = Vec::from_iter(std::iter::from_fn(|| job.next_line()));
        // Otherwise it was killed before it started the job, or had ended.
        if job.finish() == "SIGKILL" && take("started") {
            assert_eq!(lines, [ALL_WENT_RIGHT], "trial {trials}");
            assert!(!scratch.report().has_error(), "{}", scratch.report_text());
            trials += 1;
            in_bootstrap += u32::from(take("died-in-bootstrap"));
        }
        take("started");
    }
    println!("{trials} kills, {in_bootstrap} of them during a program's start-up code");
}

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
