//! Times many ranks under one ldtrace and under one each, and the report on a folder of 10,000.

mod support;

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result};
use ldtrace_model::trace::{Entry, Placement, TraceReader, TraceWriter};

use self::support::{LDTRACE, median, peak_kilobytes, seconds};

const ROUNDS: usize = 5;
const DERIVED_RANKS: u32 = 10_000;
const MPIRUN: [&str; 3] = ["mpirun.openmpi", "-n", "64"];

fn main() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    for program in ["mpi_hello", "ping_pong"] {
        let source = format!("{}/tests/programs/{program}.c", env!("CARGO_MANIFEST_DIR"));
        seconds(&["mpicc.openmpi", "-O2", &source, "-o", program], folder)?;
    }
    let (around, each) = ([LDTRACE, "run", "-o", "job.ldtrace", "--"], [LDTRACE, "run", "-o", "ranks", "--"]);
    let untraced = [&MPIRUN[..], &["./mpi_hello"]].concat();
    let time = |words: &[&str]| seconds(words, folder);
    println!(
        "64 ranks under one ldtrace: {:.2}x",
        ratio(&[&around[..], &untraced].concat(), &untraced, time)?
    );
    println!(
        "64 ranks, one ldtrace each: {:.2}x",
        ratio(&[&MPIRUN[..], &each, &["./mpi_hello"]].concat(), &untraced, time)?
    );
    let memory = peak_kilobytes(
        "RssAnon:",
        &[LDTRACE, "run", "--per-rank", "-o", "alone", "--", "./mpi_hello"],
        folder,
    )?;
    println!("private memory of a rank's ldtrace: {} MB", memory / 1024);

    let ping_pong = ["mpirun.openmpi", "-n", "2", "./ping_pong"];
    let latency =
        |words: &[&str]| time(words).and_then(|_| Ok(fs::read_to_string(folder.join("latency"))?.parse()?));
    println!("ping-pong latency: {:.2}x", ratio(&[&around[..], &ping_pong].concat(), &ping_pong, latency)?);

    let real = folder.join("ranks").read_dir()?.next().context("no rank left a file")??.path();
    println!("a healthy rank's file: {} KB", real.metadata()?.len() / 1024);
    derive_ranks(&real, &folder.join("many"))?;
    let report = [LDTRACE, "report", "many"];
    let against_cat = ratio(&report, &["sh", "-c", "cat many/*"], time)?;
    let memory = peak_kilobytes("VmHWM:", &report, folder)? / 1024;
    println!("report on {DERIVED_RANKS} files: {:.2} s, {against_cat:.1}x cat, {memory} MB", time(&report)?);
    Ok(())
}

fn ratio(words: &[&str], baseline: &[&str], measure: impl Fn(&[&str]) -> Result<f64>) -> Result<f64> {
    measure(baseline)?;
    Ok(median((0..ROUNDS).map(|_| Ok(measure(words)? / measure(baseline)?)).collect::<Result<_>>()?))
}

/// Copies of one real rank's trace, each with its own rank and host.
fn derive_ranks(real: &Path, folder: &Path) -> Result<()> {
    let mut reader = TraceReader::new(File::open(real)?)?;
    let mut report = reader.summary()?.context("the rank did not finish")?;
    let entries = std::iter::from_fn(|| reader.next_entry().transpose()).collect::<Result<Vec<_>, _>>()?;
    fs::create_dir(folder)?;
    for rank in 0..DERIVED_RANKS {
        reader.head.host = format!("node{}", rank / 100);
        reader.head.placement =
            Some(Placement { job: "many".into(), rank: Some(rank), size: Some(DERIVED_RANKS) });
        report.processes[0].rank = Some(rank);
        report.builds.iter_mut().for_each(|build| build.ranks = vec![rank]);
        let mut writer =
            TraceWriter::new(File::create(folder.join(format!("many.{rank}.1.ldtrace")))?, &reader.head)?;
        for entry in &entries {
            if let Entry::Event(event) = entry {
                writer.write(event, &reader.tables)?;
            }
        }
        writer.finish(&report)?;
    }
    Ok(())
}
