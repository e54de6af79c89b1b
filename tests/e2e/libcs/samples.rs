//! Samples get the same diagnosis on each libc, for a user without privileges.

use std::process::Command;

use super::{MUSL_GCC, sysroot};
use crate::loader_calls::compiler_for_sysroot;
use crate::samples::{Host, check_on};
use crate::support::{Outcome, Scratch, finish, without_privileges};

const LOADER: &str = "ld-linux-x86-64.so.2";

const ON_EVERY_LIBC: [&str; 9] = [
    "archive-tool",
    "label-printer",
    "audio-export",
    "page-pool",
    "game-dice",
    "job-spawner",
    "layered-wrappers",
    "busy-loaders",
    "safe-fork",
];

struct Libc {
    compiler: String,
}

impl Host for Libc {
    const TIMEOUT: &str = "3s";

    fn build(&self, scratch: &Scratch, script: &str) {
        scratch.sh(&format!("gcc() {{ command {} \"$@\" -ldl -lpthread; }}\n{script}", self.compiler));
    }

    fn finish(&mut self, scratch: &Scratch, command: &mut Command) -> Outcome {
        let outcome = finish(&mut without_privileges(scratch, command));
        assert!(
            !outcome.stderr.contains("not watched") && !outcome.stderr.contains("not seen"),
            "{outcome:#?}"
        );
        outcome
    }
}

fn check_with(compiler: String, more: &[&str]) {
    let mut libc = Libc { compiler };
    ON_EVERY_LIBC.iter().chain(more).for_each(|name| check_on(&mut libc, name));
}

fn check_on_glibc(version: &str) {
    // Another user may not be able to reach the cache.
    let (sysroot, runtime) = (sysroot(version), Scratch::new());
    runtime.sh(&format!(
        "cd '{sysroot}/lib64'; cp -L ld-linux* libc.so.6 libdl.so.2 libpthread.so.0 \"$OLDPWD\""
    ));
    runtime.sh("chmod -R a+rX .");
    let (compiler, runtime) = (compiler_for_sysroot(&sysroot, LOADER), runtime.path().display());
    check_with(
        format!("{compiler} -Wl,-rpath,{runtime},--dynamic-linker={runtime}/{LOADER}"),
        &["filter-chain"],
    );
}

#[test]
fn on_the_glibc_of_this_machine() {
    check_with("gcc".into(), &["filter-chain"]);
}

#[test]
fn on_glibc_2_17() {
    check_on_glibc("2.17");
}

#[test]
fn on_glibc_2_28() {
    check_on_glibc("2.28");
}

#[test]
fn on_glibc_2_34() {
    check_on_glibc("2.34");
}

#[test]
fn on_glibc_2_39() {
    check_on_glibc("2.39");
}

#[test]
fn on_musl() {
    check_with(MUSL_GCC.into(), &["reader-backends", "build-steps"]);
}
