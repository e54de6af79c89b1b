use serde_json::Value;

use super::{column, json, mpi_hello, plugin_host, record, text};
use crate::support::{Scratch, TRACE};

fn compare(scratch: &Scratch) -> Value {
    let diff = json(scratch, &["diff", "good", "bad"]);
    let expected = if diff["same"] == true { "exit 0" } else { "exit 1" };
    assert_eq!(scratch.ldtrace(&["diff", "good", "bad"]).ending(), expected);
    diff
}

fn check_same(scratch: &Scratch, job: &[&str], reruns: usize) {
    record(scratch, "good", &[], job);
    for _ in 0..reruns {
        record(scratch, "bad", &[], job);
        let diff = compare(scratch);
        assert!(diff["same"] == true && diff["bad"]["ending"]["status"] == 0, "{diff:#}");
    }
}

#[test]
fn healthy_runs_of_an_mpi_job_are_the_same() {
    let scratch = mpi_hello();
    check_same(&scratch, &["mpirun.mpich", "-n", "2", "./hello.mpich"], 3);
    check_same(&scratch, &["mpirun.openmpi", "-n", "3", "./hello.openmpi"], 10);
    assert_eq!(scratch.ldtrace(&["diff", "--rank", "0,2", "good"]).ending(), "exit 0");
}

#[test]
fn temporary_names_pids_and_the_order_of_threads_are_no_differences() {
    let scratch = plugin_host();
    scratch.write(
        "job.py",
        "import ctypes, os, random, shutil, tempfile, threading
folder = tempfile.mkdtemp(dir='.')
copies = [shutil.copy('one/libdep.so', f'{folder}/{name}') for name in ['a.so', 'b.so', f'c{os.getpid()}.so']]
threads = [threading.Thread(target=ctypes.CDLL, args=[copy]) for copy in random.sample(copies, 3)]
for thread in threads: thread.start()",
    );
    check_same(&scratch, &["/usr/bin/python3", "job.py"], 3);
}

#[test]
fn a_setting_comes_before_the_path_that_it_changed() {
    let scratch = plugin_host();
    record(&scratch, "good", &[], &["./host", "./libplug.so"]);
    record(&scratch, "bad", &[("LD_LIBRARY_PATH", "two")], &["./host", "./libplug.so"]);
    let diff = compare(&scratch);
    assert_eq!(column(&scratch, &diff["differences"], "subject"), ["LD_LIBRARY_PATH", "libdep.so"]);
    assert_eq!(column(&scratch, &diff["differences"], "bad"), ["two", "two/libdep.so (another build)"]);
    assert!(diff["parting"]["bad"]["text"].as_str().unwrap().ends_with("two/libdep.so"), "{diff:#}");
}

#[test]
fn another_build_at_the_same_path_is_the_only_difference() {
    let scratch = plugin_host();
    record(&scratch, "good", &[], &["./host", "./libplug.so"]);
    scratch.sh("mv two/libdep.so one/");
    record(&scratch, "bad", &[], &["./host", "./libplug.so"]);
    let differences = &compare(&scratch)["differences"];
    assert_eq!(column(&scratch, differences, "kind"), ["build"]);
    assert_eq!(column(&scratch, differences, "subject"), ["one/libdep.so"]);
}

#[test]
fn the_order_of_two_global_loads_changes_a_binding() {
    let scratch = plugin_host();
    scratch.sh("gcc -shared -fPIC -DVALUE=3 dep.c -o liba.so; gcc -shared -fPIC -DVALUE=4 dep.c -o libb.so");
    record(&scratch, "good", &[], &["./host", "+./liba.so", "+./libb.so", "./libplug.so"]);
    record(&scratch, "bad", &[], &["./host", "+./libb.so", "+./liba.so", "./libplug.so"]);
    let shown = text(&scratch, &["diff", "good", "bad"]);
    assert!(
        shown.contains("value in libplug.so (derived): bound to liba.so in good, bound to libb.so in bad"),
        "{shown}"
    );
}

#[test]
fn what_a_failed_run_never_reached_is_not_missing() {
    let scratch = plugin_host();
    let job = ["./host", "./libplug.so", "libm.so.6", "libz.so.1"];
    record(&scratch, "good", &[], &job);
    scratch.sh("rm one/libdep.so");
    record(&scratch, "bad", &[], &job);
    let differences = &compare(&scratch)["differences"];
    let mut kinds = column(&scratch, differences, "kind");
    kinds.sort();
    assert_eq!(kinds, ["dlopen", "ending", "path", "unreached"], "{differences:#}");
    assert_eq!(differences[3]["members"], serde_json::json!(["libm.so.6", "libz.so.1"]));
}

#[test]
fn ranks_with_different_builds_get_a_warning_and_a_diff() {
    let scratch = plugin_host();
    let job = |second| {
        format!("cd one; [ $PMI_RANK != 2 ] || cd ../{second}; LD_LIBRARY_PATH=. exec ../host ../libplug.so")
    };
    scratch.sh("cp -r one copy");
    scratch.trace(&["mpirun.mpich", "-n", "3", "sh", "-c", &job("copy")]);
    assert_eq!(scratch.report().findings, []);
    let stderr = scratch.trace(&["mpirun.mpich", "-n", "3", "sh", "-c", &job("two")]).stderr;
    assert!(
        stderr.contains("warning[duplicate-library]: ranks loaded different builds of libdep.so"),
        "{stderr}"
    );
    assert!(stderr.contains("ranks 0-1: ") && stderr.contains("diff --rank 0,2"), "{stderr}");
    assert_eq!(scratch.report().findings.len(), 1);
    assert_eq!(
        column(&scratch, &json(&scratch, &["diff", "--rank", "0,2", TRACE])["differences"], "subject"),
        ["libdep.so"]
    );
}

#[test]
fn builds_that_differ_between_the_traces_of_ranks_get_the_warning_too() {
    let scratch = plugin_host();
    for (rank, folder) in [("0", "one"), ("1", "two")] {
        record(
            &scratch,
            rank,
            &[("PMI_RANK", rank), ("LD_LIBRARY_PATH", folder)],
            &["./host", "./libplug.so"],
        );
    }
    let report = json(&scratch, &["report", "0", "1"]);
    assert_eq!(
        column(&scratch, &report["findings"], "summary"),
        ["ranks loaded different builds of libdep.so"]
    );
}

#[test]
fn trouble_is_told_from_a_difference() {
    let scratch = Scratch::new();
    scratch.write("notes", "no trace").trace(&["true"]);
    for arguments in [&[TRACE][..], &[TRACE, "absent"], &["notes", TRACE], &["--rank", "0,1", TRACE]] {
        let outcome = scratch.ldtrace(&[&["diff"], arguments].concat());
        assert_eq!((&*outcome.ending(), outcome.stderr.lines().count()), ("exit 2", 1), "{outcome:#?}");
    }
}

#[test]
fn swapping_two_global_libraries_rebinds_the_references_of_both() {
    let scratch = Scratch::new();
    scratch.write("twin.c", "int pick(void) { return 0; } int USE(void) { return pick(); }");
    scratch.write(
        "app.c",
        "#include <dlfcn.h>\nint main(int count, char **words) { while (*++words) dlopen(*words, RTLD_NOW | RTLD_GLOBAL); }",
    );
    scratch.sh("for it in a b; do gcc -shared -fPIC -DUSE=use_$it twin.c -o $it.so; done; gcc app.c -o app");
    scratch.ldtrace(&["run", "-o", "good", "./app", "./a.so", "./b.so"]);
    scratch.ldtrace(&["run", "-o", "bad", "./app", "./b.so", "./a.so"]);
    let text = scratch.ldtrace(&["diff", "good", "bad"]).stdout;
    assert!(
        text.contains("pick in a.so and 1 more (derived): bound to a.so in good, bound to b.so in bad"),
        "{text}"
    );
}
