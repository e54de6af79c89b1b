//! Lets go of each process as it reaches the place that `--until` names.

use ldtrace_probes::launchers;

use super::Supervisor;
use crate::inject::{Until, Writer};
use crate::sys::ptrace::Stopped;
use crate::{libcs, procfs};

impl Supervisor {
    /// Returns whether the process is being released.
    pub(super) fn on_milestone(&mut self, thread: &Stopped, writer: Writer, caller: u64) -> bool {
        let reason = match self.plans.wishes.until {
            Some(Until::MpiInit) => "it had initialized MPI, where --until stops recording",
            Some(Until::Main) if is_about_to_call_main(writer, caller) && !only_starts_others(writer) => {
                "it had reached main, where --until stops recording"
            }
            _ => return false,
        };
        self.release(writer.pid, reason, Some(thread));
        true
    }
}

/// Other threads pass the same place as they start, and so may a constructor.
fn is_about_to_call_main(Writer { pid, tid }: Writer, caller: u64) -> bool {
    let is_in_libc = |mapping: &procfs::Mapping| {
        let name = mapping.name.file_name().unwrap_or_default().to_string_lossy();
        mapping.range.contains(&caller) && libcs::is_libc_name(&name)
    };
    pid == tid && procfs::mappings(tid).iter().any(is_in_libc)
}

/// Letting go of a launcher or a shell would leave the start of the real program unseen.
fn only_starts_others(writer: Writer) -> bool {
    let program = procfs::link(writer.tid, "exe");
    launchers::only_starts_others(&program.file_name().unwrap_or_default().to_string_lossy())
}
