//! `why`, `diff` and `profile`, against the jobs that they are about.

use anyhow::Result;

use crate::lab::{CONDA, Lab, ROOT, in_turns};
use crate::table::{judged, time};

const PERCENT_OF_THE_JOB: f64 = 10.0;

pub fn measure(lab: &Lab) -> Result<()> {
    lab.sh(&format!("mpicc.openmpi '{ROOT}/tests/programs/mpi_hello.c' -o hello"))?;
    ask_about(lab, "PyTorch", &format!("'{CONDA}/python' -c 'import torch'"), "libc10", "at::native::add")?;
    ask_about(lab, "64 ranks", "mpirun.openmpi -n 64 ./hello", "libpmix", "malloc")
}

fn ask_about(lab: &Lab, name: &str, job: &str, library: &str, symbol: &str) -> Result<()> {
    // A preloaded library changes every scope, so that `diff` has to derive the bindings of every library.
    for (variables, trace) in [("", "a"), ("", "b"), ("LD_PRELOAD=libgomp.so.1", "preloaded")] {
        lab.seconds(&format!("env {variables} ldtrace run -o {trace} -- {job}"))?;
    }
    let [untraced] = lab.compare(3, [job])?;
    for (question, arguments, is_success) in [
        ("`why LIBRARY`", &*format!("why a {library}"), true),
        ("`why SYMBOL`", &format!("why a {symbol}"), true),
        ("`diff` of two healthy runs", "diff a b", true),
        ("`diff` against a run with `LD_PRELOAD`", "diff a preloaded", false),
        ("`profile`", "profile a", true),
    ] {
        let line = format!("ldtrace {arguments}");
        let [took] = in_turns(7, |_| {
            let (seconds, has_succeeded) = lab.attempt(&line)?;
            anyhow::ensure!(has_succeeded == is_success, "{line} gave another answer than it should");
            Ok(seconds)
        })?;
        let beside = format!("{}, {:.0} MB", time(took.median()), lab.peak_megabytes(&line)?);
        judged(
            &format!("{name}: {question}"),
            100.0 * took.median() / untraced.median(),
            PERCENT_OF_THE_JOB,
            "%",
            &beside,
        );
    }
    Ok(())
}
