//! One ldtrace for each rank, and the report on a folder of 10,000.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result};
use ldtrace_model::trace::{Entry, Placement, TraceReader, TraceWriter};

use crate::lab::{Lab, ROOT};
use crate::table::{judged, time};

const EACH: &str = "ldtrace run -o ranks --";

pub fn measure(lab: &Lab) -> Result<()> {
    lab.sh(&format!("mpicc.openmpi '{ROOT}/tests/programs/mpi_hello.c' -o hello"))?;
    let job = |prefix: &str| format!("mpirun.openmpi -n 64 {prefix} ./hello");
    let [untraced, traced] = lab.compare(41, [&job(""), &job(EACH)])?;
    let beside = format!("untraced {}", time(untraced.median()));
    judged("64 ranks, one ldtrace each", traced.over(&untraced), 1.2, "x", &beside);
    let memory = lab.private_megabytes("ldtrace run --per-rank -o alone -- ./hello")?;
    judged("private memory of a rank's ldtrace", memory, 15.0, " MB", "");
    let real = lab.file("ranks").read_dir()?.next().context("no rank left a file")??.path();
    judged("a healthy rank's file", real.metadata()?.len() as f64 / 1024.0, 100.0, " KB", "");

    derive_ranks(&real, 1_000, &lab.file("few"))?;
    derive_ranks(&real, 10_000, &lab.file("many"))?;
    let [few, many, cat] =
        lab.compare(5, ["ldtrace report few", "ldtrace report many", "sh -c 'cat many/*'"])?;
    let beside =
        format!("{}, which is {:.1} times that of 1,000 files", time(many.median()), many.over(&few));
    judged("`report` on 10,000 files, against `cat`", many.over(&cat), 5.0, "x", &beside);
    judged("the same: memory", lab.peak_megabytes("ldtrace report many")?, 500.0, " MB", "");
    Ok(())
}

/// Copies of one real rank's trace, each with its own rank and host.
fn derive_ranks(real: &Path, count: u32, folder: &Path) -> Result<()> {
    let mut reader = TraceReader::new(File::open(real)?)?;
    let mut report = reader.summary()?.context("the rank did not finish")?;
    let entries = std::iter::from_fn(|| reader.next_entry().transpose()).collect::<Result<Vec<_>, _>>()?;
    fs::create_dir(folder)?;
    for rank in 0..count {
        reader.head.host = format!("node{}", rank / 100);
        reader.head.placement = Some(Placement { job: "many".into(), rank: Some(rank), size: Some(count) });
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
