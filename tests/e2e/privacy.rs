//! A trace must be safe to attach to a public bug report.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;

use ldtrace_model::trace::{Entry, TraceReader};

use crate::support::{LDTRACE, Scratch, TRACE, finish};

const SECRET: &str = "hunter2";

/// The file is compressed, so a search of its bytes would prove nothing.
fn everything_in_trace(scratch: &Scratch) -> String {
    let mut reader = TraceReader::new(File::open(scratch.file(TRACE)).unwrap()).unwrap();
    let entries: Vec<Entry> = std::iter::from_fn(|| reader.next_entry().unwrap()).collect();
    let summary = reader.summary().unwrap().unwrap();
    format!("{:?} {entries:?} {:?} {summary:?}", reader.head, reader.tables)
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
fn credentials_stay_out_even_when_the_job_crashes_holding_them() {
    let scratch = Scratch::new();
    scratch.write(
        "app.c",
        r#"#include <dlfcn.h>
           #include <stdlib.h>
           #include <string.h>
           int main(void) {
               char on_stack[64];
               setenv("COPY", strdup(strcpy(on_stack, getenv("SLURM_JWT"))), 1);
               dlopen("libm.so.6", RTLD_NOW);
               *(volatile char *)0 = on_stack[0];
           }"#,
    );
    scratch.sh("gcc app.c -o app -ldl");
    let job = format!(
        "env ANY={SECRET} ./app --size=3 --token={SECRET} --password {SECRET} db://me:{SECRET}@localhost"
    );
    let variables = ["SLURM_JWT", "UNRELATED", "UCX_AUTH_KEY", "OMPI_MCA_orte_precondition_transports"];
    let mut command = scratch.traced(&["-v"], &job.split(' ').collect::<Vec<_>>());
    let outcome = finish(command.envs(variables.map(|name| (name, SECRET))).env("UCX_TLS", "self,sysv"));
    assert_eq!(outcome.ending(), "SIGSEGV");

    let everything = everything_in_trace(&scratch) + &outcome.stderr;
    assert!(!everything.contains(SECRET), "{everything}");
    for kept in variables.iter().chain(&["self,sysv", "--size=3", "--token=<hidden>"]) {
        assert!(everything.contains(kept), "{kept} is missing");
    }
}
