use super::json;
use crate::support::{Scratch, TRACE, finish};

const GOOD: &str = "job.good.ldtrace";
const FAILS_THE_THIRD_TIME: [&str; 3] =
    ["sh", "-c", "echo >> runs; [ $(wc -l < runs) != 3 ] || kill -TERM $$"];

#[test]
fn stops_at_the_first_failure_and_keeps_the_last_good_trace() {
    let scratch = Scratch::new();
    let outcome = finish(&mut scratch.traced(&["--repeat", "9"], &FAILS_THE_THIRD_TIME));
    assert_eq!((&*outcome.ending(), &*scratch.sh("wc -l < runs")), ("SIGTERM", "3\n"));
    assert!(outcome.stderr.ends_with(&format!("run 3 of 9 failed; compare: ldtrace diff {GOOD} {TRACE}\n")));
    let diff = json(&scratch, &["diff", GOOD, TRACE]);
    assert!(diff["good"]["ending"]["status"] == 0 && diff["bad"]["ending"]["signal"] == 15, "{diff:#}");
}

#[test]
fn keeps_one_trace_if_no_run_fails() {
    let scratch = Scratch::new();
    assert_eq!(finish(&mut scratch.traced(&["--repeat", "2"], &FAILS_THE_THIRD_TIME)).ending(), "exit 0");
    assert_eq!(scratch.sh("wc -l < runs; ls *.ldtrace"), format!("2\n{TRACE}\n"));
}

#[test]
fn every_run_inherits_what_an_untraced_one_does() {
    let scratch = Scratch::new();
    let job =
        ["sh", "-c", "grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd; ulimit -n; env | wc -l"];
    let untraced = finish(&mut scratch.command(&job)).stdout;
    assert_eq!(finish(&mut scratch.traced(&["--repeat", "3"], &job)).stdout, untraced.repeat(3));
}

#[test]
fn a_request_to_end_reaches_the_job_once_and_ends_the_series() {
    let scratch = Scratch::new();
    // ldtrace leads the process group.
    for target in ["$leader", "0"] {
        let script = format!(
            "trap 'echo got; got=1' TERM; read -r _ _ _ _ leader _ < /proc/$$/stat; kill -TERM {target}
            until [ \"$got\" ]; do sleep 0.05; done; sleep 0.3"
        );
        let outcome = finish(&mut scratch.traced(&["--repeat", "3"], &["sh", "-c", &script]));
        assert_eq!((&*outcome.ending(), &*outcome.stdout), ("exit 0", "got\n"), "{outcome:#?}");
    }
}

#[test]
fn a_file_that_is_no_trace_is_left_alone() {
    let scratch = Scratch::new();
    scratch.write(GOOD, "notes");
    assert_eq!(finish(&mut scratch.traced(&["--repeat", "2"], &["true"])).ending(), "exit 125");
    assert_eq!(scratch.sh("ls; cat job.*"), format!("{GOOD}\nnotes"));
}
