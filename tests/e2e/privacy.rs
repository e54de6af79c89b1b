//! A trace, and all that is made from one or from a core, must be safe to attach to a public bug report.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use ldtrace_model::trace::TraceReader;

use crate::running::Running;
use crate::support::{LDTRACE, Scratch, TRACE, finish};

/// Known by its variable's name. The program copies it to its stack, heap, environment and output.
const TOKEN: &str = "Zq7vRk2mWx9pLd4tHs6bNc3y";
/// Known only by where it stands.
const PASSWORD: &str = "hunter2";
const VARIABLES: [&str; 4] =
    ["SLURM_JWT", "UNRELATED", "UCX_AUTH_KEY", "OMPI_MCA_orte_precondition_transports"];
/// More than a register holds.
const LEAK_BYTES: usize = 9;

fn holding_secrets() -> Scratch {
    let scratch = Scratch::with(&["tests/programs/hold_secrets.cpp"]);
    scratch.sh("g++ -g hold_secrets.cpp -o app -ldl");
    scratch
}

fn planted(command: &mut Command) -> &mut Command {
    command.envs(VARIABLES.map(|name| (name, PASSWORD))).env("JOB_TOKEN", TOKEN).env("UCX_TLS", "self,sysv")
}

fn job(end: &str) -> String {
    format!(
        "env ANY={PASSWORD} ./app {end} --size=3 {TOKEN} --token={PASSWORD} --password {PASSWORD} db://me:{PASSWORD}@localhost"
    )
}

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

#[track_caller]
fn assert_clean(what: &str, text: &str) {
    let pieces = (0..=TOKEN.len() - LEAK_BYTES).map(|start| &TOKEN[start..start + LEAK_BYTES]);
    for secret in pieces.chain([PASSWORD]) {
        assert!(!text.contains(secret), "{what} has {:?}", text.lines().find(|line| line.contains(secret)));
    }
}

/// The file is compressed, so a search of its bytes would prove nothing.
fn unpacked(scratch: &Scratch, trace: &str) -> String {
    let mut reader = TraceReader::new(File::open(scratch.file(trace)).unwrap()).unwrap();
    let entries: String =
        std::iter::from_fn(|| Some(format!("{:?}\n", reader.next_entry().unwrap()?))).collect();
    let summary = reader.summary().unwrap().unwrap();
    format!("{:?}\n{entries}{:?}\n{summary:?}", reader.head, reader.tables)
}

/// Returns what it printed.
#[track_caller]
fn assert_prints_clean(scratch: &Scratch, command: &str) -> String {
    let outcome = scratch.ldtrace(&words(command));
    assert!(outcome.status.success(), "{command}: {outcome:#?}");
    let text = outcome.stdout + &outcome.stderr;
    assert_clean(command, &text);
    text
}

/// Returns all that the trace holds.
#[track_caller]
fn assert_trace_is_clean(scratch: &Scratch) -> String {
    let readers =
        ["report -v", "report --json", "report --markdown", "events -s", "events -s --json", "export -v"];
    for reader in readers.into_iter().chain(["pack -o packed"]) {
        assert_prints_clean(scratch, &format!("{reader} {TRACE}"));
    }
    assert_clean("the packed trace", &unpacked(scratch, "packed"));
    let everything = unpacked(scratch, TRACE);
    assert_clean("the trace", &everything);
    everything
}

#[test]
fn only_its_owner_can_read_a_trace() {
    let scratch = Scratch::new();
    for before in ["umask 0", "chmod 666 job.ldtrace"] {
        scratch.sh(&format!("{before}; '{LDTRACE}' run -o {TRACE} -- true"));
        assert_eq!(
            fs::metadata(scratch.file(TRACE)).unwrap().permissions().mode() & 0o777,
            0o600,
            "{before}"
        );
    }
}

#[test]
fn credentials_stay_out_however_the_job_ends() {
    let scratch = holding_secrets();
    for (end, ending, kept) in [
        ("fault", "SIGSEGV", "on_heap"),
        ("throw", "SIGABRT", "the server refused <hidden>"),
        ("abort", "SIGABRT", "fatal: <hidden>"),
        ("exit", "exit 1", "OTHER_COPY"),
    ] {
        let outcome = finish(planted(&mut scratch.traced(&["-v"], &words(&job(end)))));
        assert_eq!(outcome.ending(), ending);
        let everything = assert_trace_is_clean(&scratch);
        for kept in VARIABLES.iter().chain(&[kept, "self,sysv", "--size=3", "--token=<hidden>"]) {
            assert!(everything.contains(kept), "{end}: {kept} is missing");
        }
    }
    for question in
        [format!("why -v {TRACE} libm"), format!("profile -v {TRACE}"), format!("diff -v {TRACE} packed")]
    {
        assert_prints_clean(&scratch, &question);
    }
}

#[test]
fn credentials_stay_out_of_what_shells_and_launchers_pass_on() {
    let scratch = Scratch::new();
    let script = format!(
        "env -i /bin/true $JOB_TOKEN
        mpirun.openmpi -n 1 -x WANDB={PASSWORD} /bin/true https://localhost/?access_token={PASSWORD}
        mpiexec.mpich -n 1 -genv WANDB {PASSWORD} /bin/true
        /usr/bin/python3 -c \"import os; os.environ['WANDB'] = os.environ['JOB_TOKEN']; os.system('/bin/true')\""
    );
    let outcome = finish(planted(&mut scratch.traced(&["-v"], &["sh", "-ec", &script])));
    assert_eq!(outcome.ending(), "exit 0", "{outcome:#?}");
    assert_clean("the report", &outcome.stderr);
    assert!(assert_trace_is_clean(&scratch).contains("WANDB=<hidden>"));
}

#[test]
fn credentials_stay_out_of_a_suggested_command() {
    let scratch = Scratch::new();
    scratch.sh("ln -s /bin/true srun");
    let line = format!("./srun -N2 --unheard-of {}", job("fault"));
    let outcome = finish(planted(&mut scratch.traced(&[], &words(&line))));
    assert!(outcome.stderr.contains("run: ./srun -N2"), "{outcome:#?}");
    assert_clean("the report", &outcome.stderr);
}

#[test]
fn credentials_stay_out_of_an_attach() {
    let scratch = holding_secrets();
    let running = Running::start(planted(&mut scratch.command(&words(&job("wait")))));
    running.expect("ready");
    for form in ["--json", "-v"] {
        assert_prints_clean(&scratch, &format!("attach {form} -o {TRACE} {}", running.pid()));
    }
    assert!(assert_trace_is_clean(&scratch).contains("--token=<hidden>"));
}

#[test]
fn credentials_stay_out_of_the_diagnosis_of_a_core() {
    let scratch = holding_secrets();
    // The core of a traced job also holds the ring, with its copies of the stack and of the output.
    for tracer in [String::new(), format!("{LDTRACE} run -o {TRACE} --")] {
        for (end, kept) in
            [("fault", "on_heap"), ("lookup", "dlsym"), ("throw", "the server refused <hidden>")]
        {
            scratch.dump(&format!("JOB_TOKEN={TOKEN} SLURM_JWT={PASSWORD} {tracer} {}", job(end)));
            assert!(assert_prints_clean(&scratch, "core -v core").contains(kept), "{end}");
            assert!(assert_prints_clean(&scratch, "core --json core").contains("--token=<hidden>"));
        }
    }
    assert_prints_clean(&scratch, &format!("core -v --trace {TRACE} core"));
}

#[test]
fn a_credential_that_the_job_sets_itself_stays_out_of_abort_text_and_failed_execs() {
    let scratch = Scratch::new();
    scratch.write(
        "job.cpp",
        r#"#include <stdexcept>
        #include <unistd.h>
        int main() {
            setenv("API_TOKEN", "planted-by-setenv", 1);
            execl("upload planted-by-setenv", "upload", nullptr);
            throw std::runtime_error("refused planted-by-setenv");
        }"#,
    );
    scratch.sh("g++ -include stdlib.h job.cpp -o job");
    assert_eq!(scratch.trace(&["./job"]).ending(), "SIGABRT");
    let shown = scratch.ldtrace(&["events", TRACE]).stdout + &scratch.report_text();
    assert!(
        shown.contains("upload <hidden>") && shown.contains("refused <hidden>") && !shown.contains("planted"),
        "{shown}"
    );
}

#[test]
fn a_credential_that_the_loader_is_given_stays_out_and_the_error_is_still_diagnosed() {
    let scratch = Scratch::new();
    let script = "import ctypes, os; token = os.environ['JOB_TOKEN']; hasattr(ctypes.CDLL(None), token); ctypes.CDLL(token)";
    scratch.write("job.py", script);
    finish(planted(&mut scratch.traced(&[], &["/usr/bin/python3", "job.py"])).env("LD_COPY", TOKEN));
    assert_trace_is_clean(&scratch);
    assert_eq!(scratch.report().findings[0].summary, "<hidden> was not found");
}

#[test]
fn credentials_stay_out_of_the_explanation_of_a_log() {
    let scratch = Scratch::new();
    for log in [
        "terminate called after throwing an instance of 'E'\n  what():  no db://me:hunter2@host\nAborted (core dumped)",
        "Error: liba.so: cannot open shared object file: No such file or directory (password=hunter2)",
        "Program received signal SIGSEGV, Segmentation fault.\nmain () at a.c:3\n3\t  f(\"db://me:hunter2@host\");",
    ] {
        scratch.write("log", log);
        assert!(assert_prints_clean(&scratch, "explain --json log").contains("<hidden>"), "{log}");
    }
}
