//! The loader's own log of a run must tell the same story as the trace of that run.

use std::collections::{BTreeMap, HashSet};

use ldtrace_model::words::file_name;
use object::{Object, ObjectSection};

use crate::support::Scratch;
use crate::timeline::text;

#[derive(Debug, Default, PartialEq)]
struct History {
    /// File names, since the log has a library's name as it was asked for.
    loaded: Vec<String>,
    initialized: Vec<String>,
}

type Histories = BTreeMap<u64, History>;

/// The log has a line for each library, and the trace an event for each function.
fn has_constructors(path: &str) -> bool {
    let bytes = std::fs::read(path).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    [".init", ".init_array"]
        .iter()
        .filter_map(|name| file.section_by_name(name))
        .any(|section| section.size() > 0)
}

fn logged(scratch: &Scratch) -> Histories {
    let mut histories = Histories::new();
    for line in scratch.sh("cat loader.*").lines() {
        let (pid, message) = line.split_once(":\t").unwrap();
        let history = histories.entry(pid.trim().parse().unwrap()).or_default();
        if message.ends_with("generating link map") {
            let name = message.strip_prefix("file=").unwrap().split_once(" [").unwrap().0;
            history.loaded.push(file_name(name).into());
        } else if let Some(path) =
            message.strip_prefix("calling init: ").filter(|path| has_constructors(path))
        {
            history.initialized.push(path.into());
        }
    }
    histories
}

fn traced(scratch: &Scratch) -> Histories {
    let events = scratch.events(&["--event", "exec,load,init"]);
    let mut histories = Histories::new();
    let (mut awaits_program, mut awaits_constructors) = (HashSet::new(), HashSet::new());
    // The first program is `env`, which only turns the log on.
    for event in events[1..].iter().skip_while(|event| event["event"] != "exec") {
        let (pid, path) = (event["pid"].as_u64().unwrap(), text(event, "path"));
        let history = histories.entry(pid).or_default();
        match text(event, "event") {
            "exec" => _ = awaits_program.insert(pid),
            // The kernel maps these three, so the loader does not log them.
            "load" if awaits_program.remove(&pid) || path.contains("ld-linux") || path.contains("vdso") => {}
            "load" => {
                history.loaded.push(file_name(path).into());
                awaits_constructors.insert((pid, path));
            }
            _ if awaits_constructors.remove(&(pid, path)) => history.initialized.push(path.into()),
            _ => {}
        }
    }
    histories
}

fn check_agreement(scratch: &Scratch, job: &[&str], library: &str) {
    let outcome = scratch.trace(&[&["env", "LD_DEBUG=files", "LD_DEBUG_OUTPUT=loader"], job].concat());
    assert_eq!(outcome.ending(), "exit 0", "{outcome:#?}");
    let [logged, traced] = [logged(scratch), traced(scratch)].map(|mut histories| {
        histories.retain(|_, history| *history != History::default());
        histories
    });
    assert!(logged.values().flat_map(|history| &history.initialized).any(|path| path.contains(library)));
    assert_eq!(traced, logged);
}

#[test]
fn agrees_on_open_mpi() {
    let scratch = Scratch::with(&["tests/programs/mpi_hello.c"]);
    scratch.sh("mpicc.openmpi mpi_hello.c -o hello");
    check_agreement(&scratch, &["mpirun.openmpi", "-n", "2", "./hello"], "mca_btl_self");
}

#[test]
fn agrees_on_mpich() {
    let scratch = Scratch::with(&["tests/programs/mpi_hello.c"]);
    scratch.sh("mpicc.mpich mpi_hello.c -o hello");
    check_agreement(&scratch, &["mpirun.mpich", "-n", "2", "./hello"], "libmpich");
}

#[test]
fn agrees_on_a_scipy_import() {
    let imports = "import numpy, scipy.linalg, scipy.sparse, scipy.optimize";
    check_agreement(&Scratch::new(), &["/usr/bin/python3", "-c", imports], "scipy/optimize");
}
