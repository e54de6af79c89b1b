//! Runs each fuzz target on real inputs that are changed at random. With `LDTRACE_FUZZ_CORPUS` set, the inputs are
//! also saved there for `scripts/fuzz`, and every sample that needs only a compiler is among them.

mod limits;
mod seeds;

use std::cell::Cell;
use std::path::PathBuf;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestError, TestRunner};

#[derive(Clone, Debug)]
enum Edit {
    Overwrite(Vec<u8>),
    CopyFrom(Index, usize),
    Remove(usize),
    Insert(Index, usize),
}

fn any_edit() -> impl Strategy<Value = Edit> {
    let extreme = select(&[0, 1, 0x7f, 0x80, 0xff][..]);
    prop_oneof![
        6 => vec(any::<u8>(), 1..3).prop_map(Edit::Overwrite),
        6 => (extreme, 1..10usize).prop_map(|(byte, count)| Edit::Overwrite(vec![byte; count])),
        4 => (any::<Index>(), 1..24usize).prop_map(|(from, count)| Edit::CopyFrom(from, count)),
        1 => (1..80usize).prop_map(Edit::Remove),
        1 => (any::<Index>(), 1..80usize).prop_map(|(from, count)| Edit::Insert(from, count)),
    ]
}

fn apply(input: &mut Vec<u8>, place: Index, edit: Edit) {
    let length = input.len();
    let extent =
        |start: Index, count: usize| start.index(length + 1)..length.min(start.index(length + 1) + count);
    let (removed, added) = match edit {
        Edit::Overwrite(bytes) => (bytes.len(), bytes),
        Edit::CopyFrom(from, count) => (count, input[extent(from, count)].to_vec()),
        Edit::Remove(count) => (count, Vec::new()),
        Edit::Insert(from, count) => (0, input[extent(from, count)].to_vec()),
    };
    input.splice(extent(place, removed), added);
}

fn corpus() -> Option<PathBuf> {
    std::env::var_os("LDTRACE_FUZZ_CORPUS").map(PathBuf::from)
}

fn check(name: &str, cases: u32, seeds: seeds::Seeds) {
    let target = ldtrace_fuzz::target(name).unwrap();
    if let Some(folder) = corpus().map(|corpus| corpus.join(name)) {
        std::fs::create_dir_all(&folder).unwrap();
        for (index, input) in seeds.inputs.iter().enumerate() {
            std::fs::write(folder.join(format!("seed-{index}")), input).unwrap();
        }
        // The inputs name files in these folders.
        return std::mem::forget(seeds.folders);
    }
    assert!(seeds.inputs.iter().all(|input| target(input)), "a seed does not get past the first checks");

    let deep = Cell::new(0);
    let config =
        Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let changes = (0..seeds.inputs.len(), vec((any::<Index>(), any_edit()), 1..6));
    let changed = |(seed, edits): (usize, Vec<(Index, Edit)>)| {
        let mut input = seeds.inputs[seed].clone();
        edits.into_iter().for_each(|(place, edit)| apply(&mut input, place, edit));
        input
    };
    let outcome = TestRunner::new(config).run(&changes, |change| {
        deep.set(deep.get() + u32::from(target(&changed(change))));
        Ok(())
    });
    // Real traces and cores differ from run to run, so the changes alone would not bring the failure back.
    if let Err(TestError::Fail(reason, change)) = &outcome {
        let path = format!("{}/failed-{name}", env!("CARGO_TARGET_TMPDIR"));
        std::fs::write(&path, changed(change.clone())).unwrap();
        panic!("{reason}; the input is {path}");
    }
    outcome.unwrap();
    assert!(deep.get() > cases / 4, "only {} get past the first checks", deep.get());
}

#[test]
fn trace() {
    check("trace", 300, seeds::traces());
}

#[test]
fn log() {
    check("log", 2000, seeds::logs());
}

#[test]
fn notes() {
    check("notes", 400, seeds::cores(seeds::headers_and_notes));
}

#[test]
fn core() {
    check("core", 200, seeds::cores(ldtrace_fuzz::core::sparse));
}

#[test]
fn python() {
    check("python", 5000, seeds::interpreters());
}

#[test]
fn ring() {
    check("ring", 1000, seeds::rings());
}

#[test]
fn plan() {
    check("plan", 400, seeds::libraries());
}
