//! The loader's own log of a run must give the same paths, rules and providers as `why`.
//!
//! A job has tens of thousands of bindings, so these tests call the library in place of the binary.

use std::collections::{BTreeSet, HashMap};

use ldtrace::history::{History, Run, Scopes};
use ldtrace_model::words::file_name;
use regex::Regex;

use super::{entries, mpi_hello, plugin_host, with_run};
use crate::support::Scratch;

const CACHE: &str = "ld.so.cache";
const RPATH: &str = "the RPATH";
const SYSTEM: &str = "the system's folders";

fn check_agreement(scratch: &Scratch, job: &[&str], at_least_bindings: usize) {
    let outcome =
        scratch.trace(&[&["env", "LD_DEBUG=libs,bindings,files", "LD_DEBUG_OUTPUT=loader"], job].concat());
    assert_eq!(outcome.ending(), "exit 0", "{outcome:#?}");
    let (entries, tables) = entries(scratch);
    with_run(&entries, &tables, |run| check_run(scratch, run, at_least_bindings));
}

fn check_run(scratch: &Scratch, run: &Run, at_least_bindings: usize) {
    let stints = run.stints(None).unwrap();
    for stint in stints.iter().filter(|it| it.is_last && (it.process == 0 || it.rank == Some(0))) {
        let log = scratch.sh(&format!("cat loader.{}", stint.who.pids[0]));
        let history = History::of(run, stint);
        check_paths(&history, &log);
        assert!(check_providers(&history, &log) >= at_least_bindings);
    }
}

/// Each path that was tried, with its rule.
///
/// The log labels a folder by the first list ever to name it, so a RUNPATH is told by who asked, and the
/// owner of an RPATH cannot be told.
fn logged_paths(history: &History, log: &str) -> BTreeSet<(String, String)> {
    let pattern = concat!(
        r"(?:needed|dynamically loaded) by (\S+)|\(RPATH from file (\S+)\)|\((LD_LIBRARY_PATH)\)",
        r"|search (cache)=|trying file=(\S+)|\(RUNPATH from|\(system search",
    );
    let name = |path| history.name_of(objects_named(history, path)[0]);
    let (mut logged, mut asker, mut rule) = (BTreeSet::new(), String::new(), String::new());
    for found in Regex::new(pattern).unwrap().captures_iter(log) {
        match [1, 2, 3, 4, 5].map(|group| found.get(group).map(|it| it.as_str())) {
            [Some(path), ..] => (asker, rule) = (name(path), String::new()),
            [.., Some(path)] => _ = logged.insert((path.to_owned(), rule.clone())),
            _ if [CACHE, SYSTEM].contains(&&*rule) => rule = SYSTEM.into(),
            [_, Some(_), ..] => rule = RPATH.into(),
            [_, _, Some(variable), ..] => rule = variable.into(),
            [.., Some(_), _] => rule = CACHE.into(),
            _ => rule = format!("the RUNPATH of {asker}"),
        }
    }
    logged
}

fn check_paths(history: &History, log: &str) {
    let logged = logged_paths(history, log);
    let names: BTreeSet<_> = logged.iter().map(|(path, _)| file_name(path)).collect();
    let mut told = BTreeSet::new();
    // A link to a file that is already loaded has no story of its own.
    let is_alias = |name: &str| {
        history
            .searches
            .iter()
            .any(|it| it.name == name && it.object.is_some_and(|it| history.name_of(it) != name))
    };
    for name in names.into_iter().filter(|name| !is_alias(name)) {
        let why = ldtrace::why::why(history.run, std::slice::from_ref(history.stint), Some(name));
        for tried in why.libraries.into_iter().flat_map(|story| story.tried) {
            let rule = if tried.rule.starts_with(RPATH) { RPATH } else { &tried.rule };
            let mut rules = rule.split(" or ").map(|rule| (tried.path.clone(), rule.to_owned()));
            assert!(rules.any(|it| logged.contains(&it)) || tried.rule.contains("given"), "{tried:?}");
            told.insert(tried.path);
        }
    }
    let untold: Vec<_> =
        logged.iter().filter(|(path, _)| !told.contains(path) && !is_alias(file_name(path))).collect();
    assert!(!told.is_empty() && untold.is_empty(), "{untold:#?}");
}

/// The log names the program as it was called.
fn objects_named(history: &History, name: &str) -> Vec<usize> {
    let named = (0..history.objects.len()).filter(|&it| history.objects[it].library.name.to_str() == name);
    Some(named.collect::<Vec<_>>()).filter(|named| !named.is_empty()).unwrap_or(vec![0])
}

/// Returns how many were compared.
fn check_providers(history: &History, log: &str) -> usize {
    let (scopes, mut compared, mut wrong) = (Scopes::of(history), 0, Vec::new());
    let mut derived: HashMap<_, Vec<_>> = HashMap::new();
    for object in 0..history.objects.len() {
        for reference in scopes.linkage(object).unwrap().references(|_| true) {
            let resolution = scopes.resolve(object, &reference);
            let providers = [resolution.provider, resolution.later].into_iter().flatten();
            derived.entry((object, reference.symbol.name)).or_default().extend(providers);
        }
    }
    let pattern = Regex::new(r"binding file (\S+) \[\d+\] to (\S+) \[\d+\]: \w+ symbol `([^']+)'").unwrap();
    for (line, [referrer, provider, symbol]) in pattern.captures_iter(log).map(|found| found.extract()) {
        let [referrers, providers] = [referrer, provider].map(|name| objects_named(history, name));
        let ours: Vec<_> = referrers.iter().filter_map(|&it| derived.get(&(it, symbol.as_bytes()))).collect();
        // The address of a function that a fixed-address program takes is that of its own PLT entry.
        let is_stub =
            providers == [0] && scopes.linkage(0).unwrap().definition_of_any_version(symbol).is_none();
        // The log does not tell a `dlsym` from a reference.
        let is_lookup = |it: &ldtrace::history::Lookup| {
            it.symbol.to_str() == symbol && it.provider.is_some_and(|it| providers.contains(&it))
        };
        if ours.iter().copied().flatten().any(|it| providers.contains(it)) {
            compared += 1;
        } else if !(ours.is_empty() || is_stub || history.lookups.iter().any(is_lookup)) {
            wrong.push((line, ours.into_iter().flatten().map(|&it| history.path_of(it)).collect::<Vec<_>>()));
        }
    }
    assert!(wrong.is_empty(), "{} wrong: {:#?}", wrong.len(), &wrong[..wrong.len().min(12)]);
    eprintln!("{}: {compared} bindings agree", history.stint.name());
    compared
}

#[test]
fn on_open_mpi() {
    check_agreement(&mpi_hello(), &["mpirun.openmpi", "-n", "2", "./hello.openmpi"], 3000);
}

#[test]
fn on_a_scipy_import() {
    let imports = "import numpy, scipy.linalg, scipy.sparse, scipy.optimize";
    check_agreement(&Scratch::new(), &["/usr/bin/python3", "-c", imports], 20_000);
}

#[test]
fn on_preloads_global_loads_and_the_search_path() {
    let scratch = plugin_host();
    scratch.sh("gcc -shared -fPIC -DVALUE=3 dep.c -o libother.so");
    for variable in ["LD_LIBRARY_PATH=missing:two", "LD_PRELOAD=./libother.so"] {
        check_agreement(
            &scratch,
            &[variable, "./host", "./libplug.so", "+./libother.so", "./libplug.so"],
            20,
        );
    }
}
