//! `ldtrace attach` diagnoses a running job, which goes on as it was.

use ldtrace_model::report::Kind;
use nix::sys::signal::{SIGCONT, SIGSTOP, kill};

use crate::running::{Running, built, is_idle, is_stopped, wait_until};
use crate::support::{LDTRACE, Outcome, Scratch, TRACE};

fn attach(scratch: &Scratch, pid: &str) -> Outcome {
    scratch.ldtrace(&["attach", "-o", TRACE, pid])
}

fn start(scratch: &Scratch, command: &str) -> (Running, String) {
    let job = Running::start(&mut scratch.command(&command.split(' ').collect::<Vec<_>>()));
    let pid = job.pid().to_string();
    (job, pid)
}

#[test]
fn a_lock_cycle_is_found_in_a_program_whose_file_is_gone() {
    let scratch = built(&["lock_cycle"]);
    let (job, pid) = start(&scratch, "./lock_cycle");
    job.expect("stuck");
    scratch.sh("rm lock_cycle");
    let outcome = attach(&scratch, &pid);
    assert_eq!(outcome.ending(), "exit 0", "{outcome:#?}");
    let finding = &scratch.report().findings[0];
    assert_eq!(finding.kind, Kind::Deadlock);
    assert!(
        finding.summary.contains("accounts_lock") && finding.summary.contains("journal_lock"),
        "{finding:#?}"
    );
    assert_eq!(scratch.events(&["-e", "stall"]).len(), 3);
    assert!(outcome.stdout.starts_with(scratch.report_text().trim_end()), "{outcome:#?}");
}

#[test]
fn a_call_that_the_kernel_never_restarts_goes_on_waiting() {
    let scratch = built(&["wait_in_epoll"]);
    let (mut job, pid) = start(&scratch, "./wait_in_epoll");
    job.expect(&pid);
    for _ in 0..3 {
        wait_until(|| is_idle(job.pid()));
        let outcome = attach(&scratch, &pid);
        assert!(
            outcome.stdout.contains("epoll_wait") && outcome.stdout.contains("nothing wrong"),
            "{outcome:#?}"
        );
    }
    job.type_in("\n");
    job.expect("input");
}

#[test]
fn a_stopped_process_stays_stopped() {
    let scratch = built(&["load_on_request"]);
    let (mut job, pid) = start(&scratch, "./load_on_request");
    job.expect(&pid);
    let id = job.pid();
    kill(id, SIGSTOP).unwrap();
    wait_until(|| is_stopped(id));
    assert!(attach(&scratch, &pid).stdout.contains("main"));
    wait_until(|| is_stopped(id));
    kill(id, SIGCONT).unwrap();
    job.type_in("on\n");
    job.expect("loaded on");
}

#[test]
fn the_odd_rank_comes_first_with_its_python_frames_and_the_job_finishes() {
    let scratch = Scratch::new();
    scratch.write(
        "job.py",
        "import os, time\nfrom mpi4py import MPI\n\
         def dawdle():\n  time.sleep(0.5); print('waiting', flush=True)\n  while not os.path.exists('go'): time.sleep(0.05)\n\
         MPI.COMM_WORLD.Barrier()\n\
         if MPI.COMM_WORLD.rank == 1: dawdle()\n\
         MPI.COMM_WORLD.Barrier()\n",
    );
    let (mut job, pid) = start(&scratch, "mpirun.openmpi -n 3 /usr/bin/python3 job.py");
    job.skip_to(|line| line == "waiting");
    let outcome = attach(&scratch, &pid);
    scratch.write("go", "");
    assert_eq!(job.ending(), "exit 0");
    let mut rest = outcome.stdout.as_str();
    for expected in
        ["ranks 0-2\n", "─ rank 1\n", "dawdle job.py:", "─ ranks 0,2\n", "job.py:8", "MPI_Barrier"]
    {
        rest = rest.split_once(expected).unwrap_or_else(|| panic!("no {expected} in {}", outcome.stdout)).1;
    }
    assert_eq!(scratch.report().findings, []);
}

#[test]
fn a_child_that_waits_for_a_lock_of_its_parent_is_a_fork_hazard() {
    let scratch = built(&["fork_with_lock"]);
    let (job, pid) = start(&scratch, "./fork_with_lock");
    let child = job.printed_pid();
    wait_until(|| is_idle(child));
    attach(&scratch, &pid);
    let kinds: Vec<_> = scratch.report().findings.iter().map(|finding| finding.kind).collect();
    assert_eq!(kinds, [Kind::ForkHazard]);
}

#[test]
fn a_job_that_keeps_starting_threads_and_processes_loses_no_signal() {
    let scratch = built(&["count_signals_in_churn"]);
    let (mut job, pid) = start(&scratch, "./count_signals_in_churn");
    job.expect("started");
    for _ in 0..10 {
        let outcome = attach(&scratch, &pid);
        assert!(outcome.stdout.contains("nothing wrong"), "{outcome:#?}");
    }
    scratch.write("go", "");
    assert_eq!(job.ending(), "exit 0");
}

#[test]
fn a_refusal_names_its_cause_and_leaves_no_file() {
    let scratch = built(&["wait_in_epoll"]);
    let job = Running::start(&mut scratch.command(&[LDTRACE, "run", "-o", "/dev/null", "./wait_in_epoll"]));
    let traced = job.printed_pid().to_string();
    // This is above the kernel's limit.
    for (pid, cause) in [(&*traced, "is tracing it already"), ("99999999", "there is no process 99999999")] {
        let outcome = attach(&scratch, pid);
        assert!(outcome.ending() == "exit 2" && outcome.stderr.contains(cause), "{outcome:#?}");
        assert!(!scratch.file(TRACE).exists());
    }
}

#[test]
fn a_rank_that_its_own_ldtrace_has_let_go_is_shown_without_that_ldtrace() {
    let scratch = built(&["wait_in_epoll"]);
    let mut command = scratch.command(&[LDTRACE, "run", "-o", "ranks", "--until", "main", "./wait_in_epoll"]);
    let mut job = Running::start(command.env("PMI_RANK", "3"));
    let rank = job.printed_pid();
    wait_until(|| is_idle(rank));
    let tree = attach(&scratch, &job.pid().to_string()).stdout;
    assert!(tree.starts_with("rank 3\n  main wait_in_epoll.c:") && !tree.contains("Supervisor"), "{tree}");
    job.type_in("\n");
    job.expect("input");
}

#[test]
fn threads_whose_own_frames_all_ended_in_jumps_are_named_by_their_calls() {
    let scratch = Scratch::with(&["samples/mail-filter"]);
    scratch.sh("gcc -shared -fPIC -O2 spam.c -o libspam.so && gcc -O2 main.c -o app");
    let (_job, pid) = start(&scratch, "./app");
    wait_until(|| attach(&scratch, &pid).stdout.contains("error[deadlock]"));
    let summary = &scratch.report().findings[0].summary;
    for part in
        ["waits in dlclose for a thread", "destructor of libspam.so", "waits in dlsym for a loader lock"]
    {
        assert!(summary.contains(part), "{summary}");
    }
}
