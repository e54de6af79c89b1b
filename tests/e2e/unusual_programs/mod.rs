//! The known ways in which a tracer changes a job, each tried with and without ldtrace.

mod confinement;
mod other_tools;
mod out_of_sight;
mod privileges;
mod runtimes;
mod signals_and_stacks;
mod storms;
mod survival;

use crate::support::{LDTRACE, Outcome, Scratch, TRACE, finish};

/// Returns the traced run.
#[track_caller]
fn assert_unchanged(scratch: &Scratch, job: &[&str]) -> Outcome {
    assert_unchanged_under(scratch, &[], job)
}

/// `outer` starts ldtrace, or the job itself.
#[track_caller]
fn assert_unchanged_under(scratch: &Scratch, outer: &[&str], job: &[&str]) -> Outcome {
    // Another user may not be able to reach the build's folder.
    let ldtrace = if scratch.file("ldtrace").exists() { "./ldtrace" } else { LDTRACE };
    let [plain, traced] = [&[][..], &[ldtrace, "run", "-o", TRACE, "--"]]
        .map(|tracer| finish(&mut scratch.command(&[outer, tracer, job].concat())));
    assert_eq!((traced.ending(), &traced.stdout), (plain.ending(), &plain.stdout), "{job:?}: {traced:#?}");
    assert!(traced.stderr.contains(&plain.stderr), "{plain:#?} {traced:#?}");
    traced
}

#[track_caller]
fn assert_admits(scratch: &Scratch, reason: &str) {
    let not_seen = scratch.report().not_seen;
    assert!(not_seen.iter().any(|line| line.contains(reason)), "{not_seen:#?}");
}

#[track_caller]
fn assert_saw_everything(scratch: &Scratch) {
    let report = scratch.report();
    assert!(report.not_seen.is_empty() && !report.has_error(), "{}", scratch.report_text());
}

fn loads_of(scratch: &Scratch, library: &str) -> usize {
    scratch.events(&["-e", "load", "-l", library]).len()
}

/// The words that start a command without privileges, if the tests have any.
fn as_ordinary_user(scratch: &Scratch) -> &'static [&'static str] {
    if !nix::unistd::geteuid().is_root() {
        return &[];
    }
    scratch.sh(&format!("ln '{LDTRACE}' . || cp '{LDTRACE}' .; chmod 777 ."));
    &["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
}
