//! Ends a reading command whose trace stands for far more than a real one of its size does.
//!
//! Sizes multiply in many places: a block unpacks, each fork copies its parent's libraries, and each finding
//! names its frames. No limit on one of those counts is both safe and above real use, so the result is measured.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use ldtrace_ui::view::Screen;
use nix::unistd::{SysconfVar, sysconf};

use super::{UNUSABLE_INPUT, say};

const FREE_BYTES: u64 = 256 << 20;
const PER_TRACE_BYTE: u64 = 256;
/// Debug information is unpacked and indexed, and its size has nothing to do with the trace's.
const PER_MAPPED_BYTE: u64 = 16;
const OVERRIDE: &str = "LDTRACE_MEMORY_MB";
const INTERVAL: Duration = Duration::from_millis(10);

/// The size of each trace. It is unset under `run`, which must end as its job did.
static TRACES: OnceLock<Mutex<BTreeMap<PathBuf, u64>>> = OnceLock::new();

/// From the first trace that is opened.
pub fn enable() {
    TRACES.get_or_init(Mutex::default);
}

pub fn allow_for(trace: &Path, bytes: u64) {
    let Some(Ok(mut traces)) = TRACES.get().map(Mutex::lock) else { return };
    if traces.is_empty() {
        _ = std::thread::Builder::new().spawn(watch);
    }
    traces.insert(trace.to_owned(), bytes);
}

/// The resident bytes that are ldtrace's own, and those of mapped files.
fn usage() -> Option<(u64, u64)> {
    let page = sysconf(SysconfVar::PAGE_SIZE).ok()??.unsigned_abs();
    let counts = std::fs::read_to_string("/proc/self/statm").ok()?;
    let mut counts = counts.split(' ').skip(1).map(|pages| Some(pages.parse::<u64>().ok()? * page));
    let (resident, mapped) = (counts.next()??, counts.next()??);
    Some((resident.saturating_sub(mapped), mapped))
}

fn watch() -> Option<()> {
    let chosen = std::env::var(OVERRIDE).ok().and_then(|megabytes| megabytes.parse::<u64>().ok());
    let (_, mapped_at_start) = usage()?;
    let mut most_mapped = 0;
    loop {
        std::thread::sleep(INTERVAL);
        // The command may have all the descriptors in use for a moment.
        let Some((own, mapped)) = usage() else { continue };
        most_mapped = mapped.saturating_sub(mapped_at_start).max(most_mapped);
        let for_traces = TRACES.get()?.lock().ok()?.values().sum::<u64>().saturating_mul(PER_TRACE_BYTE);
        let earned = for_traces.saturating_add(FREE_BYTES + PER_MAPPED_BYTE * most_mapped);
        let megabytes = chosen.unwrap_or(earned >> 20);
        if own >> 20 > megabytes {
            Screen::give_back();
            say(format_args!(
                "this trace needs more than {megabytes} MiB of memory, which is past ldtrace's limit; \
                 if you trust it, set {OVERRIDE} higher"
            ));
            std::process::exit(UNUSABLE_INPUT.into());
        }
    }
}
