//! `why`, `diff` and `profile`, and the ways to get a trace and a report to someone else.

mod agreement;
mod any_trace;
mod diff;
mod profile;
mod repeat;
mod sharing;
mod why;

use ldtrace::history::Run;
use ldtrace::replay::TimelineBuilder;
use ldtrace::symbols::{Storage, Symbolizer};
use ldtrace_model::tables::Tables;
use ldtrace_model::trace::{Entry, TraceReader};
use serde_json::Value;

use crate::support::{LDTRACE, Scratch, TRACE, finish};

/// `host` opens and closes each library that it is given. `libplug.so` needs `libdep.so`, of which `one/`
/// and `two/` have different builds.
fn plugin_host() -> Scratch {
    let scratch = Scratch::with(&["tests/programs/open_each.c"]);
    scratch.write("dep.c", "int value(void) { return VALUE; }");
    scratch.write("plug.c", "int value(void); int entry(void) { return value(); }");
    scratch.sh("mkdir one two
        gcc -g -shared -fPIC -DVALUE=1 dep.c -Wl,-soname,libdep.so -o one/libdep.so
        gcc -g -shared -fPIC -DVALUE=2 dep.c -Wl,-soname,libdep.so -o two/libdep.so
        gcc -g -shared -fPIC plug.c -Lone -ldep -Wl,--enable-new-dtags,-rpath,'$ORIGIN/one' -o libplug.so
        gcc -g open_each.c -o host");
    scratch
}

fn mpi_hello() -> Scratch {
    let scratch = Scratch::with(&["tests/programs/mpi_hello.c"]);
    scratch.sh("mpicc.openmpi mpi_hello.c -o hello.openmpi; mpicc.mpich mpi_hello.c -o hello.mpich");
    scratch
}

fn record(scratch: &Scratch, trace: &str, variables: &[(&str, &str)], job: &[&str]) {
    finish(
        scratch
            .command(&[&[LDTRACE, "run", "-o", trace, "--"], job].concat())
            .envs(variables.iter().copied()),
    );
}

fn text(scratch: &Scratch, arguments: &[&str]) -> String {
    let outcome = scratch.ldtrace(arguments);
    assert!(matches!(&*outcome.ending(), "exit 0" | "exit 1"), "{outcome:#?}");
    outcome.stdout
}

fn json(scratch: &Scratch, arguments: &[&str]) -> Value {
    serde_json::from_str(&text(scratch, &[arguments, &["--json"]].concat())).unwrap()
}

/// One field of each object of a list, with paths cut to what follows the scratch folder.
fn column(scratch: &Scratch, list: &Value, field: &str) -> Vec<String> {
    let folder = format!("{}/", scratch.path().display());
    let cells = list.as_array().unwrap().iter().map(|row| &row[field]);
    cells.map(|cell| cell.as_str().map_or(cell.to_string(), |text| text.replace(&folder, ""))).collect()
}

fn entries(scratch: &Scratch) -> (Vec<Entry>, Tables) {
    let mut reader = TraceReader::new(std::fs::File::open(scratch.file(TRACE)).unwrap()).unwrap();
    (std::iter::from_fn(|| reader.next_entry().unwrap()).collect(), reader.tables)
}

fn with_run(entries: &[Entry], tables: &Tables, ask: impl FnOnce(&Run)) {
    let mut events = TimelineBuilder::default();
    entries.iter().for_each(|entry| events.add(entry, tables));
    let ((timeline, job), storage) = (events.finish(), Storage::default());
    ask(&Run {
        timeline: &timeline,
        standings: job.standings(),
        tables,
        names: &Symbolizer::new(&storage, &[]),
    });
}
