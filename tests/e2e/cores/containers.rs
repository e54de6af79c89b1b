//! The forms in which cores are left: compressed, piped, cut short, or written by gdb.

use std::os::unix::fs::MetadataExt;

use super::{NULL_STORE, NULL_STORE_STACK, built_by, crashed, fault_stack, own_functions, summary};
use crate::support::LDTRACE;

#[test]
fn a_compressed_or_piped_core_reads_as_the_plain_one() {
    let scratch = crashed();
    let plain = scratch.core_text(&["core"]);
    for packer in ["zstd", "lz4", "xz -0", "gzip"] {
        // Parallel compressors write many frames.
        scratch.sh(&format!("{packer} <core >whole; split -b 300k --filter '{packer}' core >pieces"));
        assert_eq!(scratch.core_text(&["whole"]), plain, "{packer}");
        assert_eq!(scratch.core_text(&["pieces"]), plain, "{packer}");
    }
    assert_eq!(scratch.sh(&format!("cat core | {LDTRACE} core /dev/stdin")), plain);
}

#[test]
fn a_core_cut_by_a_ulimit_gives_the_fault_and_says_what_is_missing() {
    let scratch = crashed();
    // The limit is in blocks, and does not count the holes.
    let blocks = scratch.file("core").metadata().unwrap().blocks();
    scratch.dump(&format!("ulimit -c {}; ./app store", blocks / 2));
    let cores = scratch.core(&["core"]);
    assert_eq!(summary(&cores), NULL_STORE);
    assert_eq!(own_functions(fault_stack(&cores)), ["store_cell"]);
    assert!(cores.cores[0].truncated);
    assert!(
        cores.report.not_seen[0].contains("truncated")
            && cores.report.not_seen[0].contains("lacks the stacks")
    );
}

#[test]
fn a_compressed_core_cut_by_a_quota_gives_what_is_there() {
    let scratch = crashed();
    scratch.sh("gzip <core >packed; truncate -s $(($(stat -c %s packed) * 3 / 4)) packed");
    let cores = scratch.core(&["packed"]);
    assert_eq!((summary(&cores), cores.cores[0].truncated), (NULL_STORE, true));
}

#[test]
fn a_core_that_gdb_wrote_at_the_fault() {
    let scratch = built_by("gcc");
    scratch.sh("gdb -batch -nx -ex run -ex 'gcore core' --args ./app store");
    let cores = scratch.core(&["core"]);
    assert_eq!(
        (summary(&cores), own_functions(fault_stack(&cores))),
        (NULL_STORE, NULL_STORE_STACK.to_vec())
    );
    assert_eq!(cores.report.not_seen, [""; 0]);
}

#[test]
fn a_core_of_a_healthy_process_has_threads_and_no_finding() {
    let scratch = built_by("gcc");
    scratch.sh("gdb -batch -nx -ex 'break run_step' -ex run -ex 'gcore core' --args ./app nothing");
    let text = scratch.core_text(&["core"]);
    assert!(text.contains("idle_worker") && text.contains("nothing wrong found"), "{text}");
}
