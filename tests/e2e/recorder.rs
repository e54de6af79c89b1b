//! What the recorder sees besides a program's own loader calls, and that it loses none of them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::{Scratch, finish};
use crate::timeline::{is_within, matching, only, text};

fn events_of(scratch: &Scratch, job: &[&str], options: &[&str]) -> Vec<Value> {
    let outcome = scratch.trace(job);
    assert_eq!(outcome.ending(), "exit 0", "{outcome:#?}");
    assert_eq!(scratch.report().not_seen, [""; 0]);
    scratch.events(options)
}

#[test]
fn a_load_by_libc_has_the_stack_that_caused_it() {
    let scratch = Scratch::new();
    scratch.write(
        "app.c",
        "#include <iconv.h>\nint main(void) { return iconv_open(\"KOI8-R\", \"UTF-8\") == (iconv_t)-1; }",
    );
    scratch.sh("gcc -g app.c -o app");
    let events = events_of(&scratch, &["./app"], &["--stacks", "--library", "KOI8-R.so"]);
    let stack = only(&events, json!({"event": "load"}))["stack"].as_array().unwrap();
    assert!(
        stack.windows(2).any(|pair| pair[0]["function"] == "iconv_open" && pair[1]["function"] == "main"),
        "{stack:?}"
    );
    assert!(!matching(&events, json!({"event": "init"})).is_empty());
}

#[test]
fn static_destructors_are_timed() {
    let scratch = Scratch::new();
    scratch.write("cache.cpp", "#include <unistd.h>\nstruct Cache { ~Cache() { usleep(20000); } } cache;");
    scratch.write("app.c", "int main(void) {}");
    scratch
        .sh("g++ -shared -fPIC cache.cpp -o libcache.so; gcc app.c -o app -Wl,--no-as-needed ./libcache.so");
    let events = events_of(&scratch, &["./app"], &[]);
    let destructor =
        only(&events, json!({"event": "fini", "function": "Cache::~Cache", "path": "./libcache.so"}));
    assert!(destructor["duration_ns"].as_u64() >= Some(20_000_000), "{destructor}");
}

#[test]
fn a_million_lookups_lose_none() {
    const LOOKUPS: u64 = 250_000;
    let scratch = Scratch::with(&["tests/programs/lookup_flood.c"]);
    scratch.sh(&format!("gcc -DLOOKUPS={LOOKUPS} lookup_flood.c -o flood -pthread -ldl"));
    let events = events_of(&scratch, &["./flood"], &["--event", "dlsym"]);
    let mut counts = BTreeMap::new();
    for event in &events {
        assert_eq!(event["result"] == "0x0", event["symbol"] == "absent", "{event}");
        *counts.entry(text(event, "symbol")).or_default() += event["count"].as_u64().unwrap_or(1);
    }
    let alternating = ["atoi", "atol", "getc", "putc"].map(|name| (name, LOOKUPS / 2));
    assert_eq!(counts, [("puts", LOOKUPS), ("absent", LOOKUPS)].into_iter().chain(alternating).collect());
    assert!(events.iter().any(|event| event["count"].is_u64()), "nothing was folded");
}

fn check_calls_within_mpi(events: &[Value], inner_init: &str, inner_finalize: &str) {
    for rank in 0..2 {
        for (outer, inner) in [("MPI_Init", inner_init), ("MPI_Finalize", inner_finalize)] {
            let outer = only(events, json!({"function": outer, "rank": rank, "result": 0}));
            let calls = matching(events, json!({"function": inner, "rank": rank}));
            assert!(
                calls.iter().any(|call| is_within(call, outer) && call["duration_ns"].is_u64()),
                "{inner}: {calls:?}"
            );
        }
    }
}

#[test]
fn open_mpi_starts_and_stops_pmix() {
    let scratch = Scratch::with(&["tests/programs/mpi_hello.c"]);
    scratch.sh("mpicc.openmpi mpi_hello.c -o hello");
    let events = events_of(&scratch, &["mpirun.openmpi", "-n", "2", "./hello"], &["--event", "call"]);
    check_calls_within_mpi(&events, "PMIx_Init", "PMIx_Finalize");
    for function in ["PMIx_server_init", "PMIx_server_finalize"] {
        only(&events, json!({"function": function, "rank": null, "result": 0}));
    }
}

#[test]
fn mpich_starts_and_stops_ucx() {
    let scratch = Scratch::with(&["tests/programs/mpi_hello.c"]);
    scratch.sh("mpicc.mpich mpi_hello.c -o hello");
    let events = events_of(&scratch, &["mpirun.mpich", "-n", "2", "./hello"], &["--event", "call"]);
    check_calls_within_mpi(&events, "ucp_init_version", "ucp_cleanup");
    check_calls_within_mpi(&events, "ucp_worker_create", "ucp_worker_destroy");
}

#[test]
fn pmi_calls_have_their_results() {
    let scratch = Scratch::new();
    scratch.write(
        "pmi.c",
        "int PMI_Init(int *spawned) { return *spawned = 0; } int PMI_Finalize(void) { return -1; }",
    );
    scratch.write(
        "app.c",
        "int PMI_Init(int *), PMI_Finalize(void), s; int main(void) { PMI_Init(&s); PMI_Finalize(); }",
    );
    scratch.sh("gcc -O2 -shared -fPIC pmi.c -o libpmi.so; gcc app.c -o app ./libpmi.so");
    let events = events_of(&scratch, &["./app"], &["--event", "call"]);
    let calls: Vec<_> = events.iter().map(|call| (text(call, "function"), call["result"].as_i64())).collect();
    assert_eq!(calls, [("PMI_Init", Some(0)), ("PMI_Finalize", Some(-1))]);
}

#[test]
fn libfabric_opens_a_fabric() {
    let scratch = Scratch::with(&["tests/programs/fabric_open.c"]);
    scratch.sh("gcc fabric_open.c -o app -lfabric");
    let events = events_of(&scratch, &["./app"], &["--event", "call", "--stacks"]);
    let own = events.iter().filter(|call| call["stack"][1]["function"] == "main");
    let calls: Vec<_> = own.map(|call| (text(call, "function"), call["result"].as_i64())).collect();
    assert_eq!(calls, [("fi_getinfo", Some(0)), ("fi_fabric", Some(0))]);
}

/// No kernel enforces x86's indirect branch tracking in programs yet, so this reads the code.
#[test]
fn indirect_branches_arrive_at_landing_pads() {
    const ENDBR64: &str = "f30f1efa";
    let scratch = Scratch::with(&["tests/programs/print_own_code.c"]);
    scratch.write("recorder", ldtrace_probes::RECORDER_ELF);
    let listing = scratch.sh("objdump -d --no-show-raw-insn recorder");
    // A `notrack` jump needs none.
    let jumps: Vec<_> = listing.lines().filter(|line| line.contains("\tjmp") && line.contains('*')).collect();
    assert!(matches!(jumps[..], [to_the_loader] if to_the_loader.ends_with("*%r14")), "{jumps:?}");
    let called = scratch.sh("readelf -rW recorder | awk '/RELATIVE/ { print $4 }'; readelf -h recorder | awk -Fx '/Entry/ { print $2 }'");
    for address in called.lines() {
        let first = listing.lines().find(|line| line.trim_start().starts_with(&format!("{address}:")));
        assert!(first.is_none_or(|line| line.contains("endbr64")), "{first:?}");
    }

    scratch.sh("gcc -fcf-protection print_own_code.c -o app");
    let outcome = finish(&mut scratch.traced(&["--probe", "app:main"], &["./app"]));
    assert_eq!(outcome.stdout, format!("{ENDBR64}e9"), "{outcome:#?}");
}

#[test]
fn lookups_at_one_depth_keep_their_own_callers() {
    let scratch = crate::running::built_by("gcc -O2", &["lookups_from_two_places"]);
    assert_eq!(scratch.trace(&["./lookups_from_two_places"]).ending(), "exit 0");
    let lookups = scratch.events(&["--stacks", "-e", "dlsym"]);
    assert!(lookups.len() >= 60);
    for lookup in lookups {
        assert_eq!(lookup["stack"][2]["function"], format!("wants_{}", lookup["symbol"].as_str().unwrap()));
    }
}

#[test]
fn a_job_that_forbids_reading_the_processors_clock_is_still_recorded() {
    let scratch = crate::support::Scratch::new();
    scratch.write(
        "job.c",
        "#include <dlfcn.h>\n#include <sys/prctl.h>\n\
         int main(void) { return prctl(PR_SET_TSC, PR_TSC_SIGSEGV) || !dlsym(RTLD_DEFAULT, \"puts\"); }",
    );
    scratch.sh("gcc job.c -o job && ./job");
    assert_eq!(scratch.trace(&["./job"]).ending(), "exit 0");
    assert_eq!(scratch.events(&["-e", "dlsym"]).len(), 1);
}
