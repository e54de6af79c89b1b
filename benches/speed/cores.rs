//! `core` and `attach` on Python with many threads, beside the tools that print stacks.

use std::path::PathBuf;

use anyhow::Result;

use crate::lab::{CONDA, Lab, SCIPY, Series, evict, in_turns};
use crate::table::{judged, time};

const ROUNDS: usize = 15;
const TARGET: f64 = 0.5;

/// Its stacks and libraries make up 306 MB of a core.
fn job(megabytes: u32, ending: &str) -> String {
    format!(
        "env OPENBLAS_NUM_THREADS=1 python3 -c '{SCIPY}, ctypes, threading, time
for _ in range(32): threading.Thread(target=time.sleep, args=(3600,), daemon=True).start()
ballast = numpy.ones(({megabytes} - 306) * 1_000_000, dtype=numpy.uint8)
open(\"maps\", \"w\").write(open(\"/proc/self/maps\").read())
{ending}'"
    )
}

pub fn dump(lab: &Lab, megabytes: u32, name: &str) -> Result<()> {
    lab.sh(&format!("ulimit -c unlimited; {} || mv core* {name}", job(megabytes, "ctypes.string_at(8)")))
}

pub fn measure(lab: &Lab) -> Result<()> {
    dump(lab, 850, "dumped")?;
    let lines = [
        "ldtrace core dumped",
        "eu-stack -s -i -m --core dumped -e /usr/bin/python3",
        &format!("'{CONDA}/pystack' core --native-all dumped /usr/bin/python3"),
    ];
    judge("`core`, 850 MB and 33 threads", lab.compare(ROUNDS, lines)?);
    let inputs = inputs(lab)?;
    let cold = |index: usize| {
        inputs.iter().try_for_each(|path| evict(path)).and_then(|()| lab.seconds(lines[index]))
    };
    judge("the same, with nothing in the page cache", in_turns(ROUNDS, cold)?);

    let mut live = lab.command(&job(306, "open(\"ready\", \"w\"); time.sleep(3600)"))?.spawn()?;
    lab.sh("until [ -e ready ]; do sleep 0.1; done")?;
    let attach = [
        "ldtrace attach -o job.ldtrace",
        "eu-stack -s -i -m -p",
        &format!("'{CONDA}/pystack' remote --native-all"),
    ];
    let times = in_turns(ROUNDS, |index| lab.seconds(&format!("{} {}", attach[index], live.id())));
    live.kill().and_then(|()| live.wait())?;
    times.map(|times| judge("`attach` to that process", times))
}

fn judge(work: &str, [own, eu_stack, pystack]: [Series; 3]) {
    let [first, second, third] = [&own, &eu_stack, &pystack].map(|series| time(series.median()));
    let beside = format!("ldtrace {first}, eu-stack {second}, pystack {third}");
    judged(work, own.over(&eu_stack).max(own.over(&pystack)), TARGET, "x", &beside);
}

/// The core, the files that its process had mapped, and the system's debug files.
fn inputs(lab: &Lab) -> Result<Vec<PathBuf>> {
    let maps = std::fs::read_to_string(lab.file("maps"))?;
    let mapped = maps.lines().filter_map(|line| Some(PathBuf::from(&line[line.find('/')?..])));
    let listing =
        |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let debug_files = listing("/usr/lib/debug/.build-id".into()).flat_map(listing);
    let mut paths: Vec<_> =
        mapped.chain(debug_files).chain([lab.file("dumped")]).filter(|path| path.is_file()).collect();
    paths.dedup();
    Ok(paths)
}
