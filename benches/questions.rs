//! Times `why`, `diff` and `profile` against the jobs that they are about. `scripts/bench questions` runs it.

mod support;

use std::path::Path;

use anyhow::Result;
use clap::Parser;

use self::support::{LDTRACE, median, peak_kilobytes, seconds};

const HELLO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/mpi_hello.c");
/// It changes every scope, so that `diff` has to derive the bindings of every library.
const PRELOAD: &str = "LD_PRELOAD=libgomp.so.1";
const RERUNS: usize = 10;

#[derive(Parser)]
struct Options {
    /// How often each command is run
    #[arg(long, default_value_t = 11)]
    rounds: usize,
    /// One that has PyTorch
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/target/torch/bin/python"))]
    python: String,
    /// Cargo passes it
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let (options, scratch) = (Options::parse(), tempfile::tempdir()?);
    let folder = scratch.path();
    seconds(&["mpicc.openmpi", HELLO, "-o", "hello"], folder)?;
    println!("| job | command | time | of the job's | memory |\n|---|---|---|---|---|");
    measure(
        "PyTorch import",
        &[&options.python, "-c", "import torch"],
        ["libc10", "at::native::add"],
        &options,
        folder,
    )?;
    measure("64 ranks", &["mpirun.openmpi", "-n", "64", "./hello"], ["libpmix", "malloc"], &options, folder)
}

fn measure(
    name: &str,
    job: &[&str],
    [library, symbol]: [&str; 2],
    options: &Options,
    folder: &Path,
) -> Result<()> {
    let record = |variables: &[&str], trace| {
        seconds(&[&["env"], variables, &[LDTRACE, "run", "-o", trace, "--"], job].concat(), folder)
    };
    record(&[], "a")?;
    record(&[PRELOAD], "preloaded")?;
    let mut same = 0;
    for _ in 0..RERUNS {
        record(&[], "b")?;
        same += usize::from(seconds(&["sh", "-c", "\"$0\" diff a b", LDTRACE], folder).is_ok());
    }
    let time = |words: &[&str], rounds| {
        (0..rounds).map(|_| seconds(words, folder)).collect::<Result<_>>().map(median)
    };
    let untraced = time(job, 3)?;
    println!(
        "| {name} | untraced; `diff` finds {same} of {RERUNS} reruns the same | {:.0} ms | | |",
        1000.0 * untraced
    );
    for command in [
        &["why", "a"][..],
        &["why", "a", library],
        &["why", "a", symbol],
        &["diff", "a", "b"],
        &["diff", "a", "preloaded"],
        &["profile", "a"],
    ] {
        let words = [&[LDTRACE], command].concat();
        let (took, memory) =
            (time(&words, options.rounds)?, peak_kilobytes("VmHWM:", &words, folder)? / 1024);
        let (command, share) = (command.join(" "), 100.0 * took / untraced);
        println!("| | `{command}` | {:.0} ms | {share:.1}% | {memory} MB |", 1000.0 * took);
    }
    Ok(())
}
