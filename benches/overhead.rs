//! Times whole commands under ldtrace and its peers, as ratios to the untraced job. `scripts/bench` runs it.

use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;

const LDTRACE: &str = env!("CARGO_BIN_EXE_ldtrace");
const SCIPY: &str = "import numpy, scipy.linalg, scipy.sparse, scipy.optimize";
/// A peer that takes tens of times as long needs few runs to show it.
const SLOW_PEER_ROUNDS: usize = 3;

#[derive(Parser)]
struct Options {
    /// How often each job is run under each tool
    #[arg(long, default_value_t = 31)]
    rounds: usize,
    /// Time only ldtrace
    #[arg(long)]
    no_peers: bool,
    /// Only jobs whose name contains this
    filter: Option<String>,
    /// Cargo passes it
    #[arg(long, hide = true)]
    bench: bool,
}

struct Tool {
    name: &'static str,
    prefix: &'static [&'static str],
    is_slow: bool,
}

const TOOLS: [Tool; 4] = [
    Tool { name: "ldtrace", prefix: &[LDTRACE, "run", "-o", "job.ldtrace", "--"], is_slow: false },
    Tool {
        name: "LD_DEBUG",
        prefix: &["env", "LD_DEBUG=files,bindings", "LD_DEBUG_OUTPUT=debug"],
        is_slow: false,
    },
    Tool {
        name: "gdb",
        prefix: &["gdb", "-q", "-batch", "-ex", "run", "-ex", "bt", "--args"],
        is_slow: true,
    },
    Tool { name: "strace -k", prefix: &["strace", "-f", "-k", "-o", "strace.log"], is_slow: true },
];

/// Each with a launcher and a program. gdb follows one process, so it is put in front of each rank.
const JOBS: [(&str, &[&str], &[&str]); 4] = [
    ("scipy import", &[], &["/usr/bin/python3", "-c", SCIPY]),
    ("Open MPI hello", &["mpirun.openmpi", "-n", "2"], &["./hello.openmpi"]),
    ("MPICH hello", &["mpirun.mpich", "-n", "2"], &["./hello.mpich"]),
    ("mpi4py hello", &["mpirun.openmpi", "-n", "2"], &["/usr/bin/python3", "-c", "from mpi4py import MPI"]),
];

fn main() -> Result<()> {
    let options = Options::parse();
    let scratch = tempfile::tempdir()?;
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/mpi_hello.c");
    for mpi in ["openmpi", "mpich"] {
        seconds(&[&format!("mpicc.{mpi}"), source, "-o", &format!("hello.{mpi}")], scratch.path())?;
    }
    let tools = &TOOLS[..if options.no_peers { 1 } else { TOOLS.len() }];
    let names: String = tools.iter().map(|tool| format!(" {} |", tool.name)).collect();
    println!("| job | untraced |{names} ldtrace's memory |\n|{}", "---|".repeat(tools.len() + 3));
    for (name, launcher, program) in JOBS {
        if options.filter.as_ref().is_none_or(|filter| name.contains(filter)) {
            println!("| {name} | {} |", row(launcher, program, tools, options.rounds, scratch.path())?);
        }
    }
    Ok(())
}

fn row(launcher: &[&str], program: &[&str], tools: &[Tool], rounds: usize, folder: &Path) -> Result<String> {
    let untraced = [launcher, program].concat();
    let under = |tool: &Tool| match tool.name {
        "gdb" => [launcher, tool.prefix, program].concat(),
        _ => [tool.prefix, &untraced].concat(),
    };
    seconds(&untraced, folder)?;
    let mut baselines = Vec::new();
    let mut ratios = vec![Vec::new(); tools.len()];
    for round in 0..rounds {
        for (tool, ratios) in tools.iter().zip(&mut ratios) {
            if !tool.is_slow || round < SLOW_PEER_ROUNDS {
                // Each run has its own neighbour to compare with, since the machine's speed drifts.
                let baseline = seconds(&untraced, folder)?;
                ratios.push(seconds(&under(tool), folder)? / baseline);
                baselines.push(baseline);
            }
        }
    }
    let ratios: String = ratios.into_iter().map(|ratios| format!(" {:.2}x |", median(ratios))).collect();
    let memory = peak_kilobytes(&under(&tools[0]), folder)? / 1024;
    Ok(format!("{:.0} ms |{ratios} {memory} MB", 1000.0 * median(baselines)))
}

fn command(words: &[&str], folder: &Path) -> Result<Command> {
    let loopback = include_str!("../scripts/loopback.env").lines().filter(|line| !line.starts_with('#'));
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).current_dir(folder).envs(loopback.filter_map(|line| line.split_once('=')));
    // Cargo's own search path would slow every load.
    command.env_remove("LD_LIBRARY_PATH");
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(folder.join("stderr"))?);
    Ok(command)
}

fn seconds(words: &[&str], folder: &Path) -> Result<f64> {
    let mut command = command(words, folder)?;
    let start = Instant::now();
    let status = command.status().with_context(|| format!("cannot run {}", words[0]))?;
    let elapsed = start.elapsed();
    // gdb fails when it has no stack to show.
    ensure!(
        status.success() || words.contains(&"gdb"),
        "{words:?} failed: {}",
        std::fs::read_to_string(folder.join("stderr"))?
    );
    Ok(elapsed.as_secs_f64())
}

/// Polled, because the kernel's figure for an ended process includes its children.
fn peak_kilobytes(words: &[&str], folder: &Path) -> Result<u64> {
    let mut child = command(words, folder)?.spawn()?;
    let mut peak = 0;
    while child.try_wait()?.is_none() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id()))?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        peak = line.map_or(Ok(peak), |line| line.trim_end_matches("kB").trim().parse())?;
    }
    Ok(peak)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
