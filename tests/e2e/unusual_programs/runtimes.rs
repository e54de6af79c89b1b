//! Language runtimes with signals, stacks and threads of their own.

use super::{assert_admits, assert_saw_everything, assert_unchanged, loads_of};
use crate::support::Scratch;

#[test]
fn go_runs_linked_either_way() {
    let scratch = Scratch::with(&["tests/programs/runtime_tour.go"]);
    scratch.write("plain.go", "package main\nimport \"os\"\nfunc main() { os.Exit(5) }");
    scratch.sh("export GOPROXY=off GOCACHE=$PWD/cache; go build runtime_tour.go; go build plain.go");
    let outcome = assert_unchanged(&scratch, &["./runtime_tour"]);
    assert!(outcome.stdout.starts_with("200 runtime error"), "{outcome:#?}");
    assert_eq!(scratch.events(&["-e", "dlopen"]).len(), 200);
    assert_saw_everything(&scratch);
    assert_eq!(assert_unchanged(&scratch, &["./plain"]).ending(), "exit 5");
    assert_admits(&scratch, "static");
}

#[test]
fn java_runs() {
    let scratch = Scratch::with(&["tests/programs/RuntimeTour.java"]);
    scratch.sh("javac RuntimeTour.java");
    assert_eq!(assert_unchanged(&scratch, &["java", "-cp", ".", "RuntimeTour"]).stdout, "6\n4\n");
    assert_eq!(loads_of(&scratch, "libjvm.so"), 1);
    assert!(scratch.events(&["-e", "signal"]).iter().any(|event| event["signal"] == "SIGSEGV"));
    assert_saw_everything(&scratch);
}

#[test]
fn node_runs() {
    let scratch = Scratch::with(&["tests/programs/runtime_tour.js"]);
    let outcome = assert_unchanged(&scratch, &["node", "runtime_tour.js"]);
    assert!(
        outcome.stdout.contains("out of bounds") && outcome.stdout.ends_with("worker\n0\n"),
        "{outcome:#?}"
    );
    assert_eq!(scratch.events(&["-e", "dlopen", "-l", "libresolv.so"]).len(), 1);
    assert_saw_everything(&scratch);
}
