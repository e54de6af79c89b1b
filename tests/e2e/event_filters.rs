//! Each filter of `ldtrace events` keeps exactly the events that it names.

use serde_json::Value;

use crate::support::{Scratch, TRACE};
use crate::timeline::text;

#[test]
fn filters_select_from_the_whole_timeline() {
    let scratch = Scratch::with(&["tests/programs/mpi_hello.c"]);
    scratch.sh("mpicc.mpich mpi_hello.c -o hello");
    assert_eq!(scratch.trace(&["mpirun.mpich", "-n", "2", "./hello"]).ending(), "exit 0");
    let all = scratch.events(&[]);
    assert!(all.is_sorted_by_key(|event| event["time_ns"].as_u64().unwrap()));

    let check = |options: &[&str], wanted: &dyn Fn(&Value) -> bool| {
        let expected: Vec<_> = all.iter().filter(|event| wanted(event)).cloned().collect();
        assert!((1..all.len()).contains(&expected.len()), "{options:?} tests nothing");
        assert_eq!(scratch.events(options), expected, "{options:?}");
        let as_text = scratch.ldtrace(&[&["events", TRACE], options].concat());
        assert_eq!(as_text.stdout.lines().count(), expected.len(), "{options:?}");
    };
    check(&["--event", "exec,load"], &|event| matches!(text(event, "event"), "exec" | "load"));
    check(&["--pid", &all[0]["pid"].to_string()], &|event| event["pid"] == all[0]["pid"]);
    check(&["--rank", "0,1"], &|event| event["rank"].is_u64());
    check(&["--rank", "1-3,7"], &|event| event["rank"] == 1);
    check(&["--rank", "0-1"], &|event| event["rank"].is_u64());
    assert!(scratch.ldtrace(&["events", "--rank", "3-1", TRACE]).stderr.contains("such as 0-3,7"));
    check(&["--library", "libucp"], &|event| text(event, "path").contains("libucp"));
    check(&["--symbol", "hwloc_"], &|event| {
        ["symbol", "function"].iter().any(|key| text(event, key).contains("hwloc_"))
    });
    check(&["-e", "call", "-r", "1", "-l", "libmpich"], &|event| {
        event["rank"] == 1 && matches!(text(event, "function"), "MPI_Init" | "MPI_Finalize")
    });
}
