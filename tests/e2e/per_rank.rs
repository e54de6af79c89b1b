//! One ldtrace for each rank, and their folder as one job.

use ldtrace_model::report::{Kind, Report, Severity};

use crate::running::{built, built_by};
use crate::support::{LDTRACE, Outcome, ROOT, Scratch, TRACE, cache, finish};

fn per_rank(scratch: &Scratch, launcher: &[&str], job: &[&str]) -> Outcome {
    finish(&mut scratch.command(&[launcher, &[LDTRACE, "run", "-o", TRACE, "--"], job].concat()))
}

fn ranks(report: &Report) -> Vec<u32> {
    let mut ranks: Vec<_> = report.processes.iter().filter_map(|process| process.rank).collect();
    ranks.sort_unstable();
    ranks
}

fn check_launcher(compiler: &str, mpirun: &[&str]) {
    let scratch = built_by(&format!("{compiler} -g"), &["mpi_rank_fails"]);
    let healthy = per_rank(&scratch, &[mpirun, &["-n", "2"]].concat(), &["./mpi_rank_fails"]);
    assert_eq!(
        (healthy.ending().as_str(), &*healthy.stderr, healthy.stdout.lines().count()),
        ("exit 0", "", 2)
    );
    assert_eq!((ranks(&scratch.report()), scratch.report_text().lines().count()), (vec![0, 1], 1));
    let inits = scratch.events(&["--stacks", "-e", "call", "--symbol", "MPI_Init"]);
    assert_eq!(inits.len(), 2);
    assert!(
        inits[0]["rank"] != inits[1]["rank"]
            && inits.iter().all(|init| init["stack"][1]["function"] == "main"),
        "{inits:#?}"
    );

    let crashed = per_rank(&scratch, &[mpirun, &["-n", "3"]].concat(), &["./mpi_rank_fails", "crash"]);
    assert_eq!(crashed.stderr.matches("error[crash]").count(), 1, "{crashed:#?}");
    let report = scratch.report();
    assert_eq!((ranks(&report), &report.findings[0].ranks[..]), (vec![0, 1, 2], &[1][..]));
    assert!(
        report.failures[0].starts_with("rank 1 ")
            && report.fates.iter().filter(|fate| !fate.is_own).count() == 2,
        "{:?}",
        report.failures
    );
    assert!(scratch.ldtrace(&["report", TRACE]).stderr.contains("the newest of 2"));
    assert_eq!(scratch.file(TRACE).read_dir().unwrap().count(), 5);

    per_rank(&scratch, &[mpirun, &["-n", "2"]].concat(), &["./mpi_rank_fails", "kill"]);
    let failures = scratch.report().failures;
    assert!(
        failures[0].starts_with("rank 1 ") && failures[0].contains("likely failed first"),
        "{failures:?}"
    );
    assert!(!scratch.report_text().contains("nothing wrong"));
}

#[test]
fn under_open_mpi() {
    check_launcher("mpicc.openmpi", &["mpirun.openmpi"]);
}

#[test]
fn under_open_mpi_5() {
    let prefix = Scratch::new().sh(&format!("'{ROOT}/scripts/fetch-openmpi' 5 '{}'", cache().display()));
    let tools = format!("{}/bin", prefix.trim_end());
    // Its launcher uses the loopback interface only on a host that has no other.
    let alone = ["unshare", "--map-root-user", "--net", "sh", "-c", r#"ip link set lo up; exec "$@""#, "sh"];
    let mpirun = [&format!("{tools}/mpirun"), "--oversubscribe"];
    check_launcher(&format!("OMPI_CC=gcc '{tools}/mpicc'"), &[&alone[..], &mpirun].concat());
}

#[test]
fn under_mpich() {
    check_launcher("mpicc.mpich", &["mpirun.mpich"]);
}

/// Runs one rank of four, as a Slurm step would.
fn as_rank(scratch: &Scratch, rank: u32, variables: &str, job: &[&str]) -> Outcome {
    let variables =
        format!("env SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4 SLURM_PROCID={rank} {variables}");
    per_rank(scratch, &variables.split_whitespace().collect::<Vec<_>>(), job)
}

#[test]
fn a_missing_rank_and_another_build_of_a_library_are_named() {
    let scratch = Scratch::new();
    scratch.write("app.c", "int size(void); int main(void) { return !size(); }");
    scratch.sh("mkdir old new; echo 'int size(void) { return 1; }' >old.c; echo 'int spare; int size(void) { return 2; }' >new.c
        for age in old new; do gcc -shared -fPIC $age.c -o $age/libsize.so; done; gcc app.c -Lnew -lsize -o app");
    for (rank, folder) in [(0, "new"), (1, "old"), (3, "new")] {
        assert!(as_rank(&scratch, rank, &format!("LD_LIBRARY_PATH={folder}"), &["./app"]).status.success());
    }
    let report = scratch.report();
    assert!(report.unseen_ranks.as_ref().unwrap().starts_with("rank 2 left no trace"), "{report:#?}");
    assert!(scratch.ldtrace(&["why", TRACE]).stderr.contains("rank 2 left no trace"));
    let finding = &report.findings[0];
    assert_eq!(
        (finding.kind, finding.severity, &finding.ranks[..]),
        (Kind::DuplicateLibrary, Severity::Warning, &[0, 1, 3][..])
    );
    assert!(
        finding.notes.iter().any(|note| note.starts_with("rank 1: ") && note.contains("old/libsize.so")),
        "{finding:#?}"
    );
}

#[test]
fn a_rank_that_cannot_be_traced_runs_all_the_same() {
    let scratch = built(&["refuse_ptrace"]);
    let refused = as_rank(&scratch, 0, "./refuse_ptrace", &["sh", "-c", "exit 3"]);
    scratch.write(TRACE, "not a folder");
    for outcome in [refused, as_rank(&scratch, 0, "", &["sh", "-c", "exit 3"])] {
        assert!(outcome.ending() == "exit 3" && outcome.stderr.contains("runs untraced"), "{outcome:#?}");
    }
    assert_eq!(as_rank(&scratch, 0, "", &["no-such-command"]).ending(), "exit 127");
}

#[test]
fn a_batch_script_is_no_rank() {
    let scratch = Scratch::new();
    let outcome = per_rank(&scratch, &["env", "SLURM_JOB_ID=7", "SLURM_PROCID=0"], &["true"]);
    assert!(outcome.stderr.contains("nothing wrong found") && scratch.file(TRACE).is_file(), "{outcome:#?}");
}

#[test]
fn the_events_of_a_whole_folder_come_without_complaint() {
    let scratch = Scratch::new();
    (0..4).for_each(|rank| assert!(as_rank(&scratch, rank, "", &["true"]).status.success()));
    let outcome = scratch.ldtrace(&["events", "-e", "exit", TRACE]);
    assert_eq!((&*outcome.stderr, outcome.stdout.lines().count()), ("", 4));
}

/// An `srun` that prints its arguments and starts nothing.
fn around_idle_srun(scratch: &Scratch, arguments: &str) -> Outcome {
    scratch.write("srun", "#!/bin/sh\necho \"$@\"\n").sh("chmod +x srun");
    scratch.ldtrace(&Vec::from_iter(arguments.split(' ')))
}

#[test]
fn without_a_folder_for_the_ranks_no_trace_is_named() {
    let outcome = around_idle_srun(&Scratch::new(), "run -o /proc/job -- ./srun app");
    assert!(outcome.stdout == "app\n" && outcome.stderr.ends_with("; no trace was saved\n"), "{outcome:#?}");
}

#[test]
fn a_wrapper_is_passed_only_if_all_its_options_are_known() {
    let scratch = Scratch::new();
    let known = around_idle_srun(&scratch, "run -- timeout -s KILL 50 ./srun -N2 true");
    assert!(known.stdout.contains("ldtrace") && known.stderr.contains("no verdict"), "{known:#?}");
    let unknown = around_idle_srun(&scratch, "run -- timeout --sig KILL 50 ./srun -N2 true");
    assert_eq!(unknown.stdout, "-N2 true\n");
    let folder = ldtrace_ui::shell_word(&scratch.file("job.ldtrace").to_string_lossy());
    let advice = format!("run: timeout --sig KILL 50 ./srun -N2 {LDTRACE} run -o {folder} -- true\n");
    assert!(unknown.stderr.contains(&advice) && unknown.stderr.contains("no verdict"), "{unknown:#?}");
}

#[test]
fn the_files_of_one_job_read_as_its_folder_does() {
    let scratch = Scratch::new();
    (0..4).for_each(|rank| assert_eq!(as_rank(&scratch, rank, "", &["false"]).ending(), "exit 1"));
    assert_eq!(scratch.sh(&format!("'{LDTRACE}' report {TRACE}/7-0.*")), scratch.report_text());
}

#[test]
fn a_file_without_its_end_withholds_the_verdict() {
    let scratch = Scratch::new();
    (0..4).for_each(|rank| assert!(as_rank(&scratch, rank, "", &["true"]).status.success()));
    // As a full disk would leave it.
    scratch.sh(&format!("file=$(ls {TRACE}/7-0.2.*); truncate -s $(($(wc -c <$file) / 3)) $file"));
    let unseen = scratch.report().unseen_ranks.unwrap();
    assert!(unseen.contains("the end of rank 2") && unseen.contains("disk was full"), "{unseen}");
}

#[test]
fn a_job_that_left_only_empty_files_is_still_the_newest() {
    let scratch = Scratch::new();
    (0..4).for_each(|rank| assert!(as_rank(&scratch, rank, "", &["true"]).status.success()));
    scratch.sh(&format!("sleep 0.1; : >{TRACE}/8-0.0.1.ldtrace"));
    let outcome = scratch.ldtrace(&["report", TRACE]);
    assert!(outcome.ending() == "exit 2" && outcome.stderr.contains("reading job 8-0"), "{outcome:#?}");
}

#[test]
fn a_requeued_job_is_another_job() {
    let scratch = Scratch::new();
    (0..4).for_each(|rank| _ = as_rank(&scratch, rank, "", &["sh", "-c", "kill -SEGV $$"]));
    (0..4).for_each(|rank| _ = as_rank(&scratch, rank, "SLURM_RESTART_COUNT=1", &["true"]));
    assert!(scratch.report_text().contains("nothing wrong found in 4 processes"));
}

#[test]
fn a_rerun_with_the_same_name_and_pids_hides_neither_a_crash_nor_a_missing_rank() {
    let scratch = Scratch::new();
    scratch.write("job.sh", "test ! -e fail || kill -SEGV $$");
    let run = |rank| as_rank(&scratch, rank, "unshare -rpf --mount-proc", &["sh", "job.sh"]);
    [0, 1, 2, 3, 0, 1, 3].into_iter().for_each(|rank| assert_eq!(run(rank).stderr, ""));
    assert_eq!(scratch.report().unseen_ranks.as_deref(), Some("some of the 2 runs of rank 2"));
    scratch.write("fail", "");
    run(2);
    let text = scratch.report_text();
    assert!(text.contains("error[crash]") && text.contains("This covers 2 runs"), "{text}");
}

#[test]
fn a_crash_after_recording_has_stopped_gets_no_verdict() {
    let scratch = Scratch::new();
    scratch.write("late.c", "int main(void) { return *(volatile int *)0; }").sh("gcc late.c -o late");
    let outcome = finish(&mut scratch.traced(&["--until", "main"], &["./late"]));
    assert!(
        outcome.stderr.contains("why late died of SIGSEGV") && outcome.stderr.contains("no verdict"),
        "{outcome:#?}"
    );
}

#[test]
fn a_wrapped_rank_has_its_own_environment_whether_or_not_its_host_sees_ldtrace() {
    let scratch = Scratch::new();
    // It runs the words after its own option, and may first hide ldtrace.
    scratch.write(
        "srun.c",
        "#include <stdlib.h>\n#include <unistd.h>\nint main(int count, char **words) {
        if (getenv(\"HIDE\") && count > 5) words[5] = \"/absent\"; execv(words[2], words + 2); }",
    );
    scratch.sh("gcc srun.c -o srun; mkdir rate=1; cp /usr/bin/env rate=1/show");
    let shells =
        "SHELLOPTS=errexit:pipefail BASHOPTS=extglob PS1='$ ' PS4='a\nb' OPTIND=3 REPLY=y OLDPWD=/gone _=x";
    for variables in ["", shells, "HIDE=1", &format!("HIDE=1 {shells}")] {
        let [plain, wrapped] = [String::new(), format!("'{LDTRACE}' run --")].map(|tracer| {
            scratch.sh(&format!("env -i SLURM_JOB_NAME=a {variables} {tracer} ./srun -N1 rate=1/show | sort"))
        });
        assert!(plain.contains("SLURM_JOB_NAME"));
        assert_eq!(plain, wrapped);
    }
}

#[test]
fn an_unknown_number_of_ranks_withholds_the_verdict_only_on_a_folder() {
    let (scratch, launcher) = (Scratch::new(), ["mpirun.mpich", "-pmi-port", "-n", "2"]);
    assert!(per_rank(&scratch, &launcher, &["true"]).status.success());
    let text = scratch.report_text();
    assert!(text.contains("any rank that left no file") && text.contains("no verdict"), "{text}");
    let whole = Scratch::new().trace(&[&launcher[..], &["true"]].concat());
    assert!(whole.stderr.contains("nothing wrong found"), "{whole:#?}");
}

#[test]
fn spawned_ranks_withhold_the_verdict_unless_they_were_traced() {
    let (scratch, launcher) = (built_by("mpicc.openmpi", &["mpi_spawn"]), ["mpirun.openmpi", "-n", "1"]);
    assert!(per_rank(&scratch, &launcher, &["./mpi_spawn"]).status.success());
    let text = scratch.report_text();
    assert!(text.contains("MPI_Comm_spawn started") && text.contains("no verdict"), "{text}");
    let whole = scratch.ldtrace(&[&["run", "-o", "whole", "--"], &launcher[..], &["./mpi_spawn"]].concat());
    assert!(whole.stderr.contains("nothing wrong found in 3 processes"), "{whole:#?}");
}

#[test]
fn a_launcher_without_ranks_is_remembered_among_thousands_of_processes() {
    let scratch = Scratch::new();
    scratch.sh("cp /bin/true srun");
    let churn = "for count in $(seq 2500); do (:); done";
    let outcome = scratch.trace(&["sh", "-c", &format!("{churn}; ./srun -N2 app; {churn}")]);
    assert!(outcome.stderr.contains("ended long before"), "{outcome:#?}");
    assert!(outcome.stderr.contains("run: ldtrace run -- ./srun -N2 app\n"), "{outcome:#?}");
}

#[test]
fn a_preloaded_library_cannot_change_the_status_at_the_exit_of_ldtrace() {
    let scratch = Scratch::new();
    scratch.write("last.c", "#include <unistd.h>\n__attribute__((destructor)) void last(void) { _exit(9); }");
    scratch.sh("gcc -shared -fPIC last.c -o liblast.so");
    let outcome = as_rank(&scratch, 0, "LD_PRELOAD=./liblast.so", &["env", "-u", "LD_PRELOAD", "true"]);
    assert_eq!(outcome.ending(), "exit 0");
}
