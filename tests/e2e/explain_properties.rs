//! Real crash reports, interleaved, dressed up and damaged at random.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use ldtrace_model::report::{MAX_SUMMARY_CHARS, Report};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::explain::{crashing_ranks, log_of};

struct Logs {
    /// Of four processes each, which crash in two places.
    open_mpi: Vec<String>,
    ucx: Vec<String>,
    others: Vec<String>,
}

static LOGS: LazyLock<Logs> = LazyLock::new(|| {
    let scratch = crashing_ranks();
    scratch.sh("mpicc.mpich -g -o ucx mpi_ranks_crash.c");
    let reports = |program: &str, marks: &[&str]| -> Vec<String> {
        let is_report = |line: &&str| marks.iter().any(|mark| line.contains(mark));
        let report = |rank: u64| {
            log_of(&scratch, &format!("{program} {rank}")).split_inclusive('\n').filter(is_report).collect()
        };
        (0..4).map(|rank| relocated(report(rank), rank)).collect()
    };
    let others = [
        "gdb -nx -batch -iex 'set width 70' -ex run -ex 'thread apply all bt' --args ./crash 0",
        "/usr/bin/python3 -X faulthandler -c 'import ctypes; ctypes.string_at(8)'",
        "/usr/bin/python3 -c 'import ctypes; ctypes.CDLL(\"libabsent.so\")'",
        "LD_DEBUG=files /usr/bin/python3 -c 'import ctypes, _ctypes; _ctypes.dlclose(ctypes.CDLL(\"libgomp.so.1\")._handle); ctypes.string_at(8)'",
    ];
    Logs {
        open_mpi: reports("OMPI_MCA_pml=ob1 OMPI_MCA_osc=sm ./crash", &["] "]),
        ucx: reports("./ucx", &["]", "===="]),
        others: others.map(|job| log_of(&scratch, job)).into(),
    }
});

/// Moves the program and the libraries to addresses that depend on the rank alone, so that each run of
/// the tests sees the same cases.
fn relocated(report: String, rank: u64) -> String {
    let mut first_pages = BTreeMap::new();
    let moved = |found: &regex::Captures| {
        let address = u64::from_str_radix(&found[1], 16).unwrap();
        let region = address >> 44;
        let first_page = *first_pages.entry(region).or_insert(address & !0xfff);
        format!("[{:#x}]", (region << 44) + ((rank + 1) << 36) + address - first_page)
    };
    regex::Regex::new(r"\[0x([0-9a-f]+)\]").unwrap().replace_all(&report, moved).into_owned()
}

fn explain(log: impl AsRef<[u8]>) -> Report {
    ldtrace::logs::explain(log.as_ref(), None).unwrap()
}

fn any_log() -> impl Strategy<Value = &'static str> {
    any::<Index>().prop_map(|index| {
        let all: Vec<_> = [&LOGS.open_mpi[0], &LOGS.ucx[1]].into_iter().chain(&LOGS.others).collect();
        index.get(&all).as_str()
    })
}

/// Each process's finding and stack.
fn stacks(report: &Report) -> BTreeSet<(Option<u32>, String, Vec<String>)> {
    let mut stacks = BTreeSet::new();
    for finding in &report.findings {
        let frames = finding
            .evidence
            .iter()
            .flat_map(|step| &step.stack)
            .map(|frame| format!("{} {:?}", frame.title(), frame.source()));
        let pids = finding.pids.iter().copied().map(Some).chain([None]);
        stacks.extend(pids.map(|pid| (pid, finding.summary.clone(), frames.clone().collect())));
    }
    stacks
}

/// Open MPI writes a frame's tag, number and text separately.
fn writes(report: &str) -> Vec<&str> {
    report
        .split_inclusive('\n')
        .flat_map(|line| if line.contains("[0x") { line.split_inclusive("] ").collect() } else { vec![line] })
        .collect()
}

fn interleaved<'a>(mut writers: Vec<Vec<&'a str>>, turns: &[Index]) -> Vec<(usize, &'a str)> {
    let mut turns = turns.iter().cycle();
    let mut order = Vec::new();
    loop {
        let busy: Vec<_> = (0..writers.len()).filter(|&writer| !writers[writer].is_empty()).collect();
        if busy.is_empty() {
            return order;
        }
        let writer = *turns.next().unwrap().get(&busy);
        order.push((writer, writers[writer].remove(0)));
    }
}

const DRESSES: [fn(&str) -> String; 11] = [
    |line| format!("{line}\r"),
    |line| format!("\x1b[1;31m{line}\x1b[0m"),
    |line| format!("> {line}"),
    |line| format!("    {line}  "),
    |line| format!("{line}\n"),
    |line| format!("2031-02-03T04:05:06.789Z {line}"),
    |line| format!("[Mon Feb  3 04:05:06 2031] {line}"),
    |line| format!(" 7: {line}"),
    |line| format!("solver_1  | {line}"),
    |line| line.replace("  ", "\u{a0} "),
    |line| line.replace('\t', "    "),
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn spliced_reports_come_apart(turns in vec(any::<Index>(), 1..200)) {
        let order = interleaved(LOGS.open_mpi.iter().map(|report| writes(report)).collect(), &turns);
        let log: String = order.iter().map(|(_, text)| *text).collect();
        prop_assert_eq!(stacks(&explain(&log)), stacks(&explain(LOGS.open_mpi.concat())), "{}", log);
    }

    #[test]
    fn tagged_reports_come_apart_wherever_they_are_cut(turns in vec(any::<Index>(), 1..200), size in 1..40usize) {
        let pieces = |report: &'static String| -> Vec<&str> {
            report.split_inclusive('\n').flat_map(|line| line.as_bytes().chunks(size)).map(|piece| str::from_utf8(piece).unwrap()).collect()
        };
        let order = interleaved(LOGS.ucx.iter().map(pieces).collect(), &turns);
        let log: String = order.iter().map(|(rank, text)| format!("[1,{rank}]<stderr>:{text}")).collect();
        prop_assert_eq!(stacks(&explain(&log)), stacks(&explain(LOGS.ucx.concat())), "{}", log);
    }

    #[test]
    fn unsigned_frames_of_identical_ranks_come_apart(turns in vec(any::<Index>(), 1..200)) {
        let reports = [&LOGS.ucx[0], &LOGS.ucx[2]];
        let order = interleaved(reports.iter().map(|report| report.split_inclusive('\n').collect()).collect(), &turns);
        let log: String = order.iter().map(|(_, text)| *text).collect();
        prop_assert_eq!(stacks(&explain(&log)), stacks(&explain(format!("{}{}", reports[0], reports[1]))), "{}", log);
    }

    #[test]
    fn the_way_a_log_was_pasted_changes_nothing(log in any_log(), dresses in vec(0..DRESSES.len(), 0..4), is_utf16: bool) {
        let dress = |text: String, &dress: &usize| text.lines().map(|line| DRESSES[dress](line) + "\n").collect();
        let text = format!("It crashes, see #12 (again):\n```\n{}```\nThanks!", dresses.iter().fold(log.to_owned(), dress));
        let utf16 = || format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let clean = stacks(&explain(log));
        prop_assert!(!clean.is_empty());
        prop_assert_eq!(stacks(&explain(if is_utf16 { utf16() } else { text.clone().into_bytes() })), clean, "{}", text);
    }

    #[test]
    fn a_report_that_is_cut_off_blames_nothing_else(cut: Index, is_ucx: bool) {
        let log = if is_ucx { &LOGS.ucx[0] } else { &LOGS.open_mpi[0] };
        let top = |report: Report| Some(report.findings.first()?.evidence.first()?.stack.first()?.title());
        let shown = top(explain(&log[..cut.index(log.len())]));
        prop_assert!(shown.is_none() || shown == top(explain(log)), "{:?}", shown);
    }

    #[test]
    fn a_damaged_log_gives_a_report_that_is_only_text(
        logs in vec(any_log(), 1..4),
        edits in vec((any::<Index>(), 0..60usize, prop_oneof!["\\PC{0,3}", "[0-9f]{9,24}", "[\\x00-\\x1f\\[\\]():#<>]{1,3}"]), 0..40),
    ) {
        let mut log = logs.concat().into_bytes();
        for (at, length, text) in edits {
            let start = at.index(log.len() + 1);
            log.splice(start..(start + length % 7 * (length / 7)).min(log.len()), text.into_bytes());
        }
        let report = explain(log);
        prop_assert!(report.findings.iter().all(|finding| finding.summary.chars().count() <= MAX_SUMMARY_CHARS));
        let mut text = Vec::new();
        ldtrace_ui::log::write(&mut text, &report, true).unwrap();
        let text = regex::Regex::new(r"\x1b\[[0-9;]*m").unwrap().replace_all(str::from_utf8(&text).unwrap(), "");
        prop_assert!(!text.contains(|character: char| character.is_control() && character != '\n'));
    }
}
