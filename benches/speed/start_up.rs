//! Healthy jobs under ldtrace, as ratios to the untraced job.

use anyhow::Result;

use crate::lab::{CONDA, LD_DEBUG, Lab, ROOT, RUN, SCIPY, in_turns};
use crate::table::{judged, time};

const WITH_EMPTY_CACHE: f64 = 1.15;

pub fn measure(lab: &Lab) -> Result<()> {
    for mpi in ["openmpi", "mpich"] {
        lab.sh(&format!("mpicc.{mpi} '{ROOT}/tests/programs/mpi_hello.c' -o hello.{mpi}"))?;
    }
    let import = |module: &str| format!("'{CONDA}/python' -c 'import {module}'");
    let jobs = [
        ("import scipy", format!("python3 -c '{SCIPY}'"), 61, 1.03),
        ("import PyTorch", import("torch"), 11, 1.03),
        ("import scikit-learn", import("sklearn.ensemble"), 21, 1.03),
        ("import matplotlib", import("matplotlib.pyplot"), 31, 1.03),
        ("Open MPI, 2 ranks", "mpirun.openmpi -n 2 ./hello.openmpi".into(), 31, 1.05),
        ("mpi4py, 2 ranks", "mpirun.openmpi -n 2 python3 -c 'from mpi4py import MPI'".into(), 31, 1.05),
        ("Open MPI, 64 ranks", "mpirun.openmpi -n 64 ./hello.openmpi".into(), 15, 1.10),
        ("MPICH, 2 ranks", "mpirun.mpich -n 2 ./hello.mpich".into(), 61, 1.15),
    ];
    let mut worst_cold = (0.0, "");
    for (name, job, rounds, target) in jobs {
        let lines =
            [format!("{RUN} {job}"), job.clone(), format!("{RUN} {job}"), format!("{LD_DEBUG} {job}")];
        let [cold, untraced, traced, peer] = in_turns(rounds, |index| {
            if index == 0 {
                lab.sh("rm -rf cache debug.*")?;
            }
            lab.seconds(&lines[index])
        })?;
        let (cold, peer) = (cold.over(&untraced), peer.over(&untraced));
        let beside =
            format!("untraced {}; cache empty {cold:.2}x; LD_DEBUG {peer:.2}x", time(untraced.median()));
        judged(name, traced.over(&untraced), target, "x", &beside);
        if target < WITH_EMPTY_CACHE && cold > worst_cold.0 {
            worst_cold = (cold, name);
        }
    }
    judged("the worst before MPICH, cache empty", worst_cold.0, WITH_EMPTY_CACHE, "x", worst_cold.1);
    after_start_up(lab)
}

/// The program times itself.
fn after_start_up(lab: &Lab) -> Result<()> {
    const NOISE: f64 = 1.02;
    lab.sh(&format!("mpicc.openmpi -O2 '{ROOT}/tests/programs/ping_pong.c' -o ping_pong"))?;
    let sum = "import time; start = time.perf_counter(); sum(i * i for i in range(5_000_000)); \
               print(time.perf_counter() - start, file=open(\"seconds\", \"w\"))";
    for (name, job, result) in [
        ("ping-pong latency", "mpirun.openmpi -n 2 ./ping_pong".into(), "latency"),
        ("computing in Python", format!("python3 -c '{sum}'"), "seconds"),
    ] {
        let [untraced, traced] = in_turns(61, |index| {
            lab.seconds(&format!("{} {job}", ["", RUN][index]))?;
            Ok(std::fs::read_to_string(lab.file(result))?.trim().parse()?)
        })?;
        judged(name, traced.over(&untraced), NOISE, "x", "");
    }
    Ok(())
}
