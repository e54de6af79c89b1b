//! In a container, locks hold thread ids that mean nothing outside it.

use crate::running::{Running, built, wait_until};
use crate::support::{Scratch, TRACE, finish};

const CONTAINED: &str = "unshare --map-root-user --pid --fork --kill-child --mount-proc";

fn has_found_the_cycle(scratch: &Scratch) -> bool {
    matches!(&scratch.report().findings[..], [only] if only.summary.starts_with("2 threads wait for each other"))
}

#[test]
fn a_timeout_finds_a_lock_cycle_in_containers_that_have_the_same_ids() {
    let scratch = built(&["main_in_lock_cycle"]);
    let script = format!("{CONTAINED} ./main_in_lock_cycle & ").repeat(2)
        + &format!("{CONTAINED} sh -c './main_in_lock_cycle; true'");
    finish(&mut scratch.traced(&["--timeout", "3s"], &["sh", "-c", &script]));
    assert!(has_found_the_cycle(&scratch), "{}", scratch.report_text());
    assert_eq!(scratch.report().findings[0].pids.len(), 3);
}

#[test]
fn attach_finds_a_lock_cycle_in_the_first_process_of_a_container() {
    let scratch = built(&["main_in_lock_cycle"]);
    let words: Vec<_> = CONTAINED.split(' ').chain(["./main_in_lock_cycle"]).collect();
    let job = Running::start(&mut scratch.command(&words));
    wait_until(|| {
        scratch.ldtrace(&["attach", "-o", TRACE, &job.pid().to_string()]).status.success()
            && has_found_the_cycle(&scratch)
    });
    let pid = scratch.report().findings[0].pids[0];
    assert!(scratch.events(&["-e", "stall"]).iter().any(|stall| stall["pid"] == pid && stall["tid"] == pid));
}
