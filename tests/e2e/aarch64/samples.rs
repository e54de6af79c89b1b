//! Samples, built with BTI and pointer authentication, and judged as they are natively.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::guest::{Guest, NEW_CPU};
use crate::samples::check_on;
use crate::support::Scratch;

/// A sample of each kind of finding, then healthy ones.
const OF_EVERY_KIND: &str = "frame-worker guard-loader py-store-handles child-exit-join audio-export \
                             bundled-app ledger-close cad-import codec-lookup farewell-ok safe-fork";
const ON_MUSL: &str = "archive-tool label-printer audio-export safe-fork";
/// A sample that mentions one of these holds x86 code, or needs what the machine lacks.
const NOT_PORTABLE: &str =
    "^setup =|mpi(cc|cxx|f90|run)|ucx|gfortran|clang|numpy|libomp|__asm__|asm\\(|intrin\\.h|-m32";
const LEFT_OUT: [&str; 8] = [
    // An integer division by zero does not fault.
    "rate-limit",
    // These need GNU's programs in place of busybox's,
    "build-steps",
    "quota-guard",
    // these libc's debug symbols,
    "mail-filter",
    "once-driver",
    "stream-lock",
    // and these a machine that can stop a thread within its 5 ms wait for the GIL.
    "py-gil-ctor",
    "py-gil-worker",
];

fn check_all<'a>(guest: &mut Guest, names: impl Iterator<Item = &'a str>) {
    let mut fails = |name: &&str| catch_unwind(AssertUnwindSafe(|| check_on(guest, name))).is_err();
    let failed: Vec<_> = names.inspect(|name| println!("{name}")).filter(&mut fails).collect();
    assert_eq!(failed, [""; 0]);
}

#[test]
fn a_sample_of_every_kind() {
    let mut guest = Guest::boot(NEW_CPU, "kernel-4k");
    check_all(&mut guest, OF_EVERY_KIND.split_whitespace());
    guest.compilers = "musl-compilers";
    check_all(&mut guest, ON_MUSL.split_whitespace());
}

#[test]
#[ignore = "takes ten minutes"]
fn every_portable_sample() {
    let listing = format!("for name in */; do grep -rqE '{NOT_PORTABLE}' $name || basename $name; done");
    let names = std::env::var("SAMPLES").unwrap_or_else(|_| Scratch::with(&["samples"]).sh(&listing));
    check_all(
        &mut Guest::boot(NEW_CPU, "kernel-4k"),
        names.split_whitespace().filter(|name| !LEFT_OUT.contains(name)),
    );
}
