//! `--until`, the bounds on memory and on the trace, and a disk that is full.

use ldtrace_model::report::Kind;

use crate::running::{Running, built, built_by};
use crate::support::{LDTRACE, Scratch, TRACE, finish};

fn opened(scratch: &Scratch) -> Vec<String> {
    let calls = scratch.events(&["-e", "dlopen"]);
    calls.iter().filter_map(|call| call["path"].as_str().map(str::to_owned)).collect()
}

#[test]
fn until_main_records_constructors_and_then_lets_go_even_under_a_shell() {
    let scratch = built(&["load_before_and_after"]);
    for job in [&["./load_before_and_after"][..], &["sh", "-c", "./load_before_and_after; exit $?"]] {
        let outcome = finish(&mut scratch.traced(&["--until", "main"], job));
        assert_eq!((&*outcome.ending(), &*outcome.stdout), ("exit 3", "TracerPid:\t0\n"), "{outcome:#?}");
        assert!(outcome.stderr.contains("had reached main"), "{outcome:#?}");
        assert_eq!(opened(&scratch), ["libm.so.6"]);
    }
}

#[test]
fn until_mpi_init_lets_every_rank_go() {
    for mpi in ["openmpi", "mpich"] {
        let scratch = built_by(&format!("mpicc.{mpi} -DWITH_MPI"), &["load_before_and_after"]);
        let job = [&format!("mpirun.{mpi}"), "-n", "2", "./load_before_and_after"];
        let outcome = finish(&mut scratch.traced(&["--until", "mpi-init"], &job));
        assert_eq!((&*outcome.ending(), &*outcome.stdout), ("exit 0", &*"TracerPid:\t0\n".repeat(2)));
        let (opened, report) = (opened(&scratch), scratch.report());
        let count = |name: &str| opened.iter().filter(|path| *path == name).count();
        assert_eq!((count("libm.so.6"), count("libresolv.so.2")), (2, 0));
        assert_eq!(report.processes.iter().filter_map(|process| process.rank).count(), 2);
        assert!(outcome.stderr.contains("nothing wrong found"), "{outcome:#?}");
        assert!(matches!(&report.not_seen[..], [gap] if gap.contains("--until")), "{:?}", report.not_seen);
    }
}

#[test]
fn a_signal_still_reaches_a_job_that_runs_free_and_ends_ldtrace_too() {
    let scratch = built(&["wait_in_epoll"]);
    let mut job = Running::start(&mut scratch.traced(&["--until", "main"], &["./wait_in_epoll"]));
    job.printed_pid();
    nix::sys::signal::kill(job.pid(), nix::sys::signal::SIGUSR2).unwrap();
    assert_eq!(job.ending(), "SIGUSR2");
}

fn churning() -> Scratch {
    let scratch = built(&["stale_after_churn"]);
    scratch.write("plugin.c", "void work(void) {}");
    scratch.sh("gcc -shared -fPIC plugin.c -o libearly.so; cp libearly.so libchurn.so");
    scratch
}

/// In kB.
fn peak_memory(scratch: &Scratch, rounds: &str) -> u64 {
    let outcome = finish(&mut scratch.traced(&["--trace-limit", "1"], &["./stale_after_churn", rounds]));
    assert_eq!(outcome.ending(), "SIGSEGV", "{outcome:#?}");
    outcome.stdout.split_whitespace().nth(1).unwrap().parse().unwrap()
}

#[test]
fn a_long_job_keeps_its_start_its_end_and_its_diagnosis_within_bounds() {
    let scratch = churning();
    let (shorter, longer) = (peak_memory(&scratch, "12000"), peak_memory(&scratch, "48000"));
    assert!(longer < shorter + shorter / 3, "{shorter} kB, then {longer} kB");
    assert!(scratch.file(TRACE).metadata().unwrap().len() <= 1 << 20);

    let finding = &scratch.report().findings[0];
    assert_eq!(finding.kind, Kind::UseAfterDlclose);
    let names = |step: &ldtrace_model::report::Step| {
        step.stack.iter().any(|frame| frame.function.as_deref() == Some("open_early"))
    };
    assert!(finding.summary.contains("libearly.so") && finding.evidence.iter().any(names), "{finding:#?}");
    let opened = opened(&scratch);
    assert!(opened[0] == "./libearly.so" && opened.len() < 24000, "{}", opened.len());
    let signals = scratch.ldtrace(&["events", "-e", "signal", TRACE]);
    assert!(
        signals.stdout.contains("SIGSEGV") && signals.stderr.contains("outgrew its limit"),
        "{signals:#?}"
    );
}

#[test]
fn a_job_of_thousands_of_processes_still_reports_an_early_crash() {
    let scratch = built(&["crash_among_children"]);
    assert_eq!(scratch.trace(&["./crash_among_children"]).ending(), "exit 1");
    let report = scratch.report();
    assert!(report.processes.len() < 5000 && report.not_seen[0].contains("ended long before"));
    assert_eq!(report.findings.iter().map(|finding| finding.kind).collect::<Vec<_>>(), [Kind::Crash]);
}

#[test]
fn a_limit_on_file_size_ends_the_trace_but_not_the_job() {
    let scratch = churning();
    // In blocks of 512 bytes. The first leaves no room for the ring either.
    for (blocks, says) in [(0, "is incomplete"), (6400, "use-after-dlclose")] {
        let script = format!(
            "(ulimit -f {blocks}; exec '{LDTRACE}' run -o {TRACE} sh -c './stale_after_churn 60000; echo $?') 2>&1 | cat"
        );
        let output = scratch.sh(&script);
        assert!(output.contains("\n139\n") && output.contains("the job exited with status 0"), "{output}");
        assert!(output.contains(says) && output.contains("is incomplete"), "{output}");
    }
}
