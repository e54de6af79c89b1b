//! A privileged program keeps its privileges under an ordinary user's ldtrace.

use super::{as_ordinary_user, assert_admits, assert_unchanged_under};
use crate::running::{Running, built};
use crate::support::TRACE;

#[test]
fn a_privileged_program_keeps_its_privilege() {
    let scratch = built(&["start_program"]);
    let user = as_ordinary_user(&scratch);
    let check = |job: &[&str], sign: &str| {
        let outcome = assert_unchanged_under(&scratch, user, job);
        assert!(outcome.stdout.contains(sign), "{outcome:#?}");
        assert_admits(&scratch, "privileged");
    };
    if user.is_empty() {
        // Only root can make such a program. This one needs its privilege to read /etc/shadow.
        return check(&["sh", "-c", "chage -l $(id -un)"], ":");
    }
    // Red Hat installs sudo so that it can be run but not read.
    for mode in ["4755", "2755", "4111"] {
        scratch.sh(&format!("install -o 65533 -g 65533 -m {mode} /usr/bin/id helper"));
        check(&["./helper"], "=65533");
        check(&["sh", "-c", "PATH=/absent:. helper; echo $?"], "=65533");
        for how in ["fexecve", "execveat", "syscall", "not-dumpable"] {
            check(&["./start_program", how, "helper"], "=65533");
        }
    }
    scratch.sh("install -o 65533 -m 4755 /usr/bin/id helper");
    let by_descriptor = "import os; os.execve(os.open('helper', os.O_RDONLY), ['helper'], {})";
    check(&["/usr/bin/python3", "-c", by_descriptor], "=65533");

    // Root in a container, whose job goes on as another user.
    let job = [user, &["sh", "-c", "./helper; true"]].concat();
    let outcome = assert_unchanged_under(&scratch, &["setpriv", "--bounding-set=-sys_ptrace"], &job);
    assert!(outcome.stdout.contains("=65533"), "{outcome:#?}");
    assert_admits(&scratch, "privileged");

    // The job ends while the exec is under way.
    for _ in 0..20 {
        let job = [user, &["./ldtrace", "run", "-o", TRACE, "sh", "-c", "./helper -u &"]].concat();
        Running::start(&mut scratch.command(&job)).expect("65533");
    }
}
