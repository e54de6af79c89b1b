//! `execve` says that a program does not exist, when it is its loader or interpreter that does not.

use crate::support::Scratch;

fn with_programs_that_cannot_start() -> Scratch {
    let scratch = Scratch::new();
    scratch.sh(r"mkdir bin; cd bin; echo 'int main(void) {}' >app.c
        gcc app.c -o foreign -Wl,--dynamic-linker=/lib/ld-other.so.1
        printf '#! /old/venv/python -u\n' >moved; printf '#!./foreign\n' >nested
        printf '#!/bin/sh\r\n' >windows; printf '#!/usr/bin/env sh\r\n' >windows-env
        cp foreign true; chmod 755 *");
    scratch
}

#[test]
fn the_file_that_is_missing_is_named() {
    let scratch = with_programs_that_cannot_start();
    const LOADER: &str = "needs the loader /lib/ld-other.so.1, which was not found";
    for (script, cause) in [
        ("./foreign", LOADER),
        ("PATH=$PWD:$PATH env foreign", LOADER),
        ("/usr/bin/python3 -c 'import subprocess; subprocess.run([\"./foreign\"])'", LOADER),
        ("./nested", "its interpreter ./foreign needs the loader"),
        ("./moved", "moved could not start: it needs the interpreter /old/venv/python,"),
        ("./windows", "/bin/sh with a carriage return"),
        ("./windows-env", "windows-env could not start: it names the interpreter sh with a carriage return"),
    ] {
        scratch.trace(&["sh", "-c", &format!("cd bin; {script}")]);
        let report = scratch.report();
        assert!(report.has_error() && report.findings[0].summary.contains(cause), "{script}: {report:#?}");
    }
    assert!(scratch.trace(&["bin/foreign"]).stderr.contains("/lib/ld-other.so.1"));
}

#[test]
fn a_loader_is_missing_from_a_chroot_though_its_link_leads_to_one_outside() {
    let scratch = Scratch::new();
    let loader = scratch.sh("readelf -l /bin/true | sed -n 's/.*interpreter: \\(.*\\)]/\\1/p'");
    let loader = loader.trim();
    scratch.sh(&format!(
        "mkdir -p root$(dirname {loader}); ln -s /usr/bin/true root{loader}; cp /bin/true root/app"
    ));
    assert_eq!(scratch.trace(&["unshare", "--map-root-user", "--root=root", "/app"]).ending(), "exit 127");
    assert!(scratch.report().findings[0].summary.contains(loader));
}

#[test]
fn a_job_that_gets_over_it_or_fails_for_another_reason_is_quiet() {
    let scratch = with_programs_that_cannot_start();
    for script in
        ["bin/foreign; true", "bin/foreign; /bin/false", "PATH=$PWD/bin:$PATH env true; exit 1", "env absent"]
    {
        scratch.trace(&["sh", "-c", script]);
        assert!(!scratch.report().has_error(), "{script}: {}", scratch.report_text());
    }
}
