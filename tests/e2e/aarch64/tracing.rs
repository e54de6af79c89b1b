//! The engine, on a kernel whose pages are longer and whose addresses are narrower than usual.

use ldtrace_model::report::Kind;
use serde_json::json;

use super::guest::{Guest, NEW_CPU, compiler_for_glibc};
use crate::loader_calls::check_tour_on;
use crate::samples::Host;
use crate::support::{Scratch, TRACE};
use crate::timeline::matching;

/// One test, since a boot takes longer than each part.
#[test]
fn with_16k_pages() {
    let mut guest = Guest::boot(NEW_CPU, "kernel-16k");
    // The last is built with BTI and pointer authentication itself.
    for version in ["2.17", "2.28", "2.39"] {
        check_tour_on(&mut guest, &compiler_for_glibc(version), "GLIBC_2.17");
    }
    moved_instructions_do_what_they_did(&mut guest);
    only_a_handler_interrupts_a_wait(&mut guest);
    attach_finds_a_lock_cycle(&mut guest);
    attach_interrupts_no_wait(&mut guest);
}

fn built(guest: &Guest, program: &str) -> Scratch {
    let scratch = Scratch::with(&[&format!("tests/programs/{program}.c")]);
    guest.build(&scratch, &format!("gcc -g {program}.c -o app"));
    scratch
}

fn moved_instructions_do_what_they_did(guest: &mut Guest) {
    const CALLED: &str =
        "on_zero on_bit on_flags by_page by_address by_tail_call signs keeps_registers scalable";
    let scratch = built(guest, "moved_instructions");
    guest.build(&scratch, "gcc -DLIBRARY -shared -nostartfiles moved_instructions.c -o libmoved.so");
    let probes: String = CALLED
        .split(' ')
        .chain(["compared", "bystander"])
        .map(|name| format!("--probe libmoved:{name} "))
        .collect();
    let untraced = guest.sh(&scratch, &format!("./app {CALLED}"));
    let traced = guest.sh(&scratch, &format!("ldtrace run -o {TRACE} {probes} -- ./app {CALLED}"));
    assert_eq!((traced.ending(), &traced.stdout), ("exit 0".into(), &untraced.stdout), "{traced:#?}");

    let events = scratch.events(&[]);
    for line in traced.stdout.lines() {
        let (function, results) = line.split_once(' ').unwrap();
        let printed =
            results.split(' ').map(|result| json!(format!("{:#x}", result.parse::<u64>().unwrap())));
        let calls = matching(&events, json!({"event": "call", "function": function}));
        let recorded: Vec<_> = calls.iter().map(|call| call["result"].clone()).collect();
        assert_eq!(recorded, Vec::from_iter(printed.filter(|_| function != "scalable")), "{function}");
    }
    assert!(matches!(&scratch.report().not_seen[..], [gap] if gap.contains("scalable")), "{traced:#?}");
}

fn only_a_handler_interrupts_a_wait(guest: &mut Guest) {
    let scratch = built(guest, "interrupted_waits");
    let outcome = guest.sh(&scratch, &format!("./app; ldtrace run -o {TRACE} -- ./app"));
    assert_eq!(outcome.stdout, "input\nInterrupted system call\n".repeat(2));
}

fn attach_finds_a_lock_cycle(guest: &mut Guest) {
    let scratch = built(guest, "lock_cycle");
    let script = format!("mkfifo said; ./app >said & read -r _ <said; ldtrace attach -o {TRACE} $!; kill $!");
    let outcome = guest.sh(&scratch, &script);
    let finding = &scratch.report().findings[0];
    let names_both = ["accounts_lock", "journal_lock"].iter().all(|lock| finding.summary.contains(lock));
    assert!(outcome.status.success() && finding.kind == Kind::Deadlock && names_both, "{outcome:#?}");
}

fn attach_interrupts_no_wait(guest: &mut Guest) {
    let scratch = built(guest, "awaited_signal");
    let script = "mkfifo said; ./app 2>said & read -r _ <said
        until grep -q 'S (sleeping)' /proc/$!/status; do :; done
        ldtrace attach $! >&2; kill -USR1 $!; wait";
    let outcome = guest.sh(&scratch, script);
    assert!(outcome.stdout == "signal\n" && outcome.stderr.contains("main"), "{outcome:#?}");
}
