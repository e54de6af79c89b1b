//! Keeps the calling thread off the core that the job is using.
//!
//! A kernel that packs threads onto few cores, as in some virtual machines, wakes the collector in place of the
//! job while another core is idle.

use std::time::{Duration, Instant};

use ldtrace_model::Tid;
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;

use crate::procfs::Stat;

const THIS_THREAD: Pid = Pid::from_raw(0);
const LOOK_EVERY: Duration = Duration::from_millis(20);

/// The thread may use all its cores again when this is dropped.
pub struct SpareCore {
    allowed: CpuSet,
    next_look: Instant,
}

impl SpareCore {
    pub fn new() -> Option<Self> {
        Some(Self { allowed: sched_getaffinity(THIS_THREAD).ok()?, next_look: Instant::now() })
    }

    pub fn make_way_for(&mut self, busy: Tid) {
        let now = Instant::now();
        if now < self.next_look {
            return;
        }
        self.next_look = now + LOOK_EVERY;
        if let Some(core) = Stat::of(busy).map(|it| it.core).filter(|&core| sched_getcpu() == Ok(core)) {
            let mut others = self.allowed;
            // It fails if there is no other.
            _ = others.unset(core).and_then(|()| sched_setaffinity(THIS_THREAD, &others));
        }
    }
}

impl Drop for SpareCore {
    fn drop(&mut self) {
        _ = sched_setaffinity(THIS_THREAD, &self.allowed);
    }
}
