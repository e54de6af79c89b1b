//! Times whole commands under ldtrace and its peers, as ratios to the untraced job. `scripts/bench` runs it.

mod support;

use std::path::Path;

use anyhow::Result;
use clap::Parser;

use self::support::{LDTRACE, median, peak_kilobytes, seconds};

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
    let memory = peak_kilobytes("VmHWM:", &under(&tools[0]), folder)? / 1024;
    Ok(format!("{:.0} ms |{ratios} {memory} MB", 1000.0 * median(baselines)))
}
