//! A Slurm step that was started beside a running job, as `srun --overlap` does.

use ldtrace_model::Pid;
use ldtrace_model::trace::Placement;

use super::placement::{self, number};
use crate::procfs;

const JOB: &str = "SLURM_JOB_ID";
const STEP: &str = "SLURM_STEP_ID";
const NODE: &str = "SLURMD_NODENAME";

/// This task's place, if it has one: its file stands for a node, and not for a rank.
pub fn own_node() -> Option<Placement> {
    number(STEP)?;
    Some(Placement { rank: None, size: None, ..placement::detect(false, None)? })
}

pub fn is_first_task() -> bool {
    number("SLURM_PROCID") == Some(0)
}

/// A step has as many tasks as its job by default, and one is enough for a node.
pub fn is_first_on_its_node() -> bool {
    number("SLURM_LOCALID").is_none_or(|task| task == 0)
}

/// What the job's other steps and its batch script run on this node.
pub fn neighbours() -> Vec<Pid> {
    let [job, step, node] =
        [JOB, STEP, NODE].map(|name| format!("{name}={}", std::env::var(name).unwrap_or_default()));
    let mut pids = procfs::processes();
    pids.retain(|&pid| {
        let environment = procfs::read(pid, "environ");
        let has = |variable: &str| environment.split(|&byte| byte == 0).any(|it| it == variable.as_bytes());
        has(&job) && has(&node) && !has(&step)
    });
    pids
}
