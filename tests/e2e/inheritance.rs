//! The job starts with what it would have untraced, and ldtrace holds none of it open.

use crate::running::{Running, built};
use crate::support::{LDTRACE, Scratch};

#[test]
fn the_job_inherits_what_it_would_untraced() {
    let scratch = built(&["print_inheritance"]);
    for prefix in [
        "env",
        "exec <&- 2>&- 7</dev/null; env -i A=1",
        "umask 027; ulimit -S -n 200; ulimit -S -s 4000; env",
        "env --ignore-signal=PIPE,CHLD,BUS,INT,URG --block-signal=USR1,BUS,URG,40",
        "env --ignore-signal --block-signal",
    ] {
        let [plain, traced] = [String::new(), format!("'{LDTRACE}' run --")]
            .map(|tracer| scratch.sh(&format!("{prefix} {tracer} ./print_inheritance")));
        assert!(plain.contains("SigIgn"));
        assert_eq!(plain, traced, "{prefix}");
    }
}

#[test]
fn the_job_keeps_all_its_cores_while_ldtrace_makes_way_for_it() {
    let scratch = Scratch::new();
    let job = "sh -c 'for _ in $(seq 50); do grep Cpus_allowed: /proc/self/status; done'";
    assert_eq!(scratch.sh(&format!("'{LDTRACE}' run --repeat 2 -- {job}")), scratch.sh(job).repeat(2));
}

#[test]
fn a_pipe_ends_when_the_job_closes_it() {
    let scratch = Scratch::new();
    let script = "exec \"$0\" run -- sh -c 'exec >&- 5>&-; read line; exit 6' 5>&1";
    let mut job = Running::start(&mut scratch.command(&["sh", "-c", script, LDTRACE]));
    assert_eq!(job.next_line(), None);
    assert_eq!(job.finish(), "exit 6");
}

#[test]
fn a_writer_learns_that_the_job_has_closed_its_input() {
    let scratch = Scratch::new();
    let writer = "{ yes || echo broken >signal; }";
    let job = "sh -c 'exec <&-; cat signal'";
    assert_eq!(scratch.sh(&format!("mkfifo signal; {writer} | '{LDTRACE}' run -- {job}")), "broken\n");
}
