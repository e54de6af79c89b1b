//! Which processes are ranks, and which of them failed first.

use ldtrace_model::report::{Report, Role, Severity};
use nix::sys::signal::{SIGTERM, kill};

use crate::running::{Running, built, built_by};
use crate::support::{Scratch, finish};

/// Each as `rank pid`.
fn ranks(report: &Report) -> Vec<String> {
    let ranks =
        report.processes.iter().filter_map(|process| Some(format!("{} {}", process.rank?, process.pid)));
    sorted(ranks)
}

fn sorted(lines: impl Iterator<Item = impl Into<String>>) -> Vec<String> {
    let mut lines: Vec<_> = lines.map(Into::into).collect();
    lines.sort();
    lines
}

fn check_real_launcher(mpi: &str) {
    let scratch = built_by(&format!("mpicc.{mpi} -g"), &["mpi_rank_fails"]);
    let launcher = format!("mpirun.{mpi}");
    let outcome = scratch.trace(&[&launcher, "-n", "2", "sh", "-c", "./mpi_rank_fails && /bin/true"]);
    let report = scratch.report();
    assert_eq!((outcome.ending().as_str(), ranks(&report).len()), ("exit 0", 2), "{outcome:#?}");
    assert_eq!(ranks(&report), sorted(outcome.stdout.lines()));
    assert_eq!(report.processes[0].role, Role::Launcher);
    let mut helpers = report.processes.iter().filter(|process| process.program == "/bin/true");
    assert!(helpers.clone().count() == 4 && helpers.all(|process| process.role == Role::Helper));

    assert!(!scratch.trace(&[&launcher, "-n", "3", "./mpi_rank_fails", "crash"]).status.success());
    let report = scratch.report();
    let shown = report.findings.iter().filter(|finding| finding.severity != Severity::Note);
    assert_eq!(shown.map(|finding| &finding.ranks[..]).collect::<Vec<_>>(), [[1]]);
    let (first, others) = report.failures.split_first().unwrap();
    assert!(first.starts_with("rank 1 ") && first.ends_with("failed first: it crashed with SIGSEGV"));
    assert!(!others.is_empty(), "{first}");
    assert!(
        others.iter().all(|line| line.contains("did not fail") && !line.contains("outside")),
        "{others:?}"
    );

    scratch.trace(&[&launcher, "-n", "2", "./mpi_rank_fails", "kill"]);
    let first = scratch.report().failures.remove(0);
    let is_named = first.starts_with("rank 1 ") && first.contains("likely failed first");
    // Its launcher may kill every rank before the first one's death is seen.
    assert!(is_named || (mpi == "mpich" && first.contains("perhaps just after an unseen kill")), "{first}");
}

#[test]
fn open_mpi_ranks_are_told_from_wrappers_and_the_first_failure_from_the_rest() {
    check_real_launcher("openmpi");
}

#[test]
fn mpich_ranks_are_told_from_wrappers_and_the_first_failure_from_the_rest() {
    check_real_launcher("mpich");
}

#[test]
fn other_launchers_are_known_by_their_variables() {
    let scratch = Scratch::new();
    for variables in ["PMIX_RANK", "SLURM_STEP_ID=0 SLURM_PROCID", "FLUX_TASK_RANK", "PALS_RANKID"] {
        let script = format!("for n in 0 1; do {variables}=$n sh -c \"echo $n \\$\\$; /bin/true; :\"; done");
        // As in a batch script, whose own rank of 0 is the same as that of its first task.
        let outcome = finish(scratch.traced(&[], &["sh", "-c", &script]).env("SLURM_PROCID", "0"));
        assert_eq!(outcome.stdout.lines().count(), 2);
        assert_eq!(ranks(&scratch.report()), sorted(outcome.stdout.lines()), "{variables}");
    }
}

#[test]
fn a_batch_script_is_no_rank() {
    let scratch = Scratch::new();
    for step in [None, Some("4294967291"), Some("-5")] {
        let mut command = scratch.traced(&[], &["sh", "-c", "/bin/true; :"]);
        finish(command.env("SLURM_PROCID", "0").envs(step.map(|step| ("SLURM_STEP_ID", step))));
        assert_eq!(ranks(&scratch.report()), [""; 0]);
    }
}

#[test]
fn a_rank_that_is_ended_from_outside_did_not_fail() {
    let scratch = built(&["load_on_request"]);
    let mut job = Running::start(scratch.traced(&[], &["./load_on_request"]).env("PMI_RANK", "3"));
    job.printed_pid();
    kill(job.pid(), SIGTERM).unwrap();
    assert_eq!(job.ending(), "SIGTERM");
    assert_eq!(
        scratch.report().failures,
        ["rank 3 did not fail, but got SIGTERM from the launcher or the scheduler"]
    );
}
