//! Samples, built with BTI and pointer authentication, and judged as they are natively.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::guest::{Guest, NEW_CPU};
use crate::samples::check_on;
use crate::support::Scratch;

/// A sample of each kind of finding, then healthy ones.
const OF_EVERY_KIND: &str = "frame-worker guard-loader py-store-handles child-exit-join audio-export \
                             bundled-app ledger-close cad-import codec-lookup farewell-ok safe-fork";
/// A `case.toml` with one of these needs what the machine lacks.
const NOT_INSTALLED: &str = "^setup|mpi|ucx|gfortran|clang|numpy|scipy|libomp|x86_64";
/// These hold x86 code, or count on what only x86 does.
const X86_ONLY: &str = "";

fn check_all<'a>(names: impl Iterator<Item = &'a str>) {
    let mut guest = Guest::boot(NEW_CPU, "kernel-4k");
    let mut fails = |name: &&str| catch_unwind(AssertUnwindSafe(|| check_on(&mut guest, name))).is_err();
    let failed: Vec<_> = names.inspect(|name| println!("{name}")).filter(&mut fails).collect();
    assert_eq!(failed, [""; 0]);
}

#[test]
fn a_sample_of_every_kind() {
    check_all(OF_EVERY_KIND.split_whitespace());
}

#[test]
#[ignore = "takes ten minutes"]
fn every_portable_sample() {
    let listing = format!("grep -LE '{NOT_INSTALLED}' */case.toml | cut -d/ -f1");
    let names = std::env::var("SAMPLES").unwrap_or_else(|_| Scratch::with(&["samples"]).sh(&listing));
    check_all(names.split_whitespace().filter(|name| !X86_ONLY.split_whitespace().any(|it| it == *name)));
}
