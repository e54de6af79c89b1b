//! Times `ldtrace core` and its peers on a large core of Python. `scripts/bench cores` runs it.

mod support;

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Parser;
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use tempfile::TempDir;

use self::support::{LDTRACE, median, peak_kilobytes, seconds};

/// Its stacks and libraries make up 300 MB of the core.
const JOB: &str = "
import ctypes, sys, threading, time
import numpy, scipy.linalg, scipy.optimize, scipy.sparse
for _ in range(32):
    threading.Thread(target=time.sleep, args=(3600,), daemon=True).start()
ballast = numpy.ones((int(sys.argv[1]) - 306) * 1_000_000, dtype=numpy.uint8)
open('maps', 'w').write(open('/proc/self/maps').read())
ctypes.string_at(8)
";
const DUMP: &str =
    "ulimit -c unlimited; OPENBLAS_NUM_THREADS=1 /usr/bin/python3 -c \"$0\" \"$1\"; mv core* dumped";

#[derive(Parser)]
struct Options {
    /// How often each tool is run on each core
    #[arg(long, default_value_t = 11)]
    rounds: usize,
    /// The size of each core. It is needed in memory, and in TMPDIR
    #[arg(long, default_values = ["850", "8500"])]
    megabytes: Vec<String>,
    /// Cargo passes it
    #[arg(long, hide = true)]
    bench: bool,
}

const TOOLS: [(&str, &[&str]); 4] = [
    ("ldtrace core", &[LDTRACE, "core", "dumped"]),
    ("eu-stack -s -i -m", &["eu-stack", "-s", "-i", "-m", "--core", "dumped", "-e", "/usr/bin/python3"]),
    ("pystack core --native-all", &["pystack", "core", "--native-all", "dumped", "/usr/bin/python3"]),
    ("gdb", &["gdb", "-q", "-nx", "-batch", "-ex", "thread apply all bt", "/usr/bin/python3", "dumped"]),
];

fn main() -> Result<()> {
    let options = Options::parse();
    let cores = options.megabytes.iter().map(|megabytes| dump(megabytes)).collect::<Result<Vec<_>>>()?;
    let rows: Vec<_> = cores.iter().flat_map(|core| TOOLS.map(|(name, words)| (core, name, words))).collect();
    let mut times = vec![[Vec::new(), Vec::new()]; rows.len()];
    // The rows take turns, since the machine's speed drifts.
    for _ in 0..options.rounds {
        for (((folder, inputs), _, words), [warm, cold]) in rows.iter().zip(&mut times) {
            inputs.iter().try_for_each(|path| evict(path))?;
            cold.push(seconds(words, folder.path())?);
            warm.push(seconds(words, folder.path())?);
        }
    }
    println!("| core | tool | warm | cold | private memory |\n|---|---|---|---|---|");
    for (((folder, inputs), name, words), times) in rows.into_iter().zip(times) {
        let size = inputs[0].metadata()?.len() / 1_000_000;
        let [warm, cold] = times.map(|times| 1000.0 * median(times));
        let memory = peak_kilobytes("RssAnon:", words, folder.path())? / 1024;
        println!("| {size} MB | {name} | {warm:.0} ms | {cold:.0} ms | {memory} MB |");
    }
    Ok(())
}

fn dump(megabytes: &str) -> Result<(TempDir, Vec<PathBuf>)> {
    let folder = tempfile::tempdir()?;
    seconds(&["sh", "-c", DUMP, JOB, megabytes], folder.path())?;
    let inputs = inputs(folder.path())?;
    File::open(&inputs[0])?.sync_all()?;
    Ok((folder, inputs))
}

/// The core, the files that its process had mapped, and the system's debug files.
fn inputs(folder: &Path) -> Result<Vec<PathBuf>> {
    let maps = std::fs::read_to_string(folder.join("maps"))?;
    let mapped = maps.lines().filter_map(|line| Some(PathBuf::from(&line[line.find('/')?..])));
    let listing =
        |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let debug_files = listing("/usr/lib/debug/.build-id".into()).flat_map(listing);
    Ok([folder.join("dumped")]
        .into_iter()
        .chain(mapped)
        .chain(debug_files)
        .filter(|path| path.is_file())
        .collect())
}

/// From the page cache, but for the pages that a running process has mapped.
fn evict(path: &Path) -> Result<()> {
    Ok(posix_fadvise(File::open(path)?, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?)
}
