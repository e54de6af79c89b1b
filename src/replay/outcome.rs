//! Whether a process failed by itself, or was ended by another.

use ldtrace_model::Pid;
use ldtrace_model::event::{Ending, Gap};
use ldtrace_model::signal::Signal;

use super::Job;

/// The signals with which a launcher or a user asks a process to end.
const ENDING_SIGNALS: [i32; 4] = [libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGQUIT];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Own {
        time_ns: u64,
        fault: Option<Signal>,
    },
    /// The sender is `None` if it is unknown, as for a SIGKILL from outside the job.
    Killed {
        time_ns: u64,
        signal: Signal,
        sender: Option<Pid>,
    },
}

impl Job {
    pub fn failure(&self, index: usize) -> Option<Failure> {
        let process = &self.processes[index];
        let was_sent = |sender: Option<Pid>| sender.is_some_and(|sender| sender != process.pid);
        if let Some(first) =
            process.fatal_fault().map(|fault| &fault.first).filter(|first| !was_sent(first.delivery.sender))
        {
            return Some(Failure::Own { time_ns: first.at.time_ns, fault: Some(first.delivery.signal) });
        }
        if let Some(abort) = &process.image.runtimes.abort {
            return Some(Failure::Own { time_ns: abort.at.time_ns, fault: None });
        }
        let (ending, ended_ns) = process.ended.filter(|_| process.has_failed())?;
        let failed_ns = process.image.exit.as_ref().map_or(ended_ns, |exit| exit.at.time_ns);

        let requests = process.image.signals.sent.values().filter(|received| {
            let signal = received.delivery.signal;
            let ends = ending == Ending::Signal(signal) || ENDING_SIGNALS.contains(&signal.0);
            ends && was_sent(received.delivery.sender) && received.at.time_ns <= failed_ns
        });
        if let Some(request) = requests.min_by_key(|received| received.at.time_ns) {
            let (signal, sender) = (request.delivery.signal, request.delivery.sender);
            return Some(Failure::Killed { time_ns: request.at.time_ns, signal, sender });
        }
        // The signals of a process that was let go are not seen.
        if let Ending::Signal(signal) = ending
            && ENDING_SIGNALS.contains(&signal.0)
            && process.gaps.iter().any(|(_, gap)| matches!(gap, Gap::Released { .. }))
        {
            return Some(Failure::Killed { time_ns: ended_ns, signal, sender: None });
        }
        if ending != Ending::Signal(Signal::KILL) || process.image.exit.is_some() {
            return Some(Failure::Own { time_ns: failed_ns, fault: None });
        }
        // A group is named after its leader, which is the process or one of its wrappers.
        let targets = std::iter::once(index).chain(self.ancestors(index));
        let mut kills = targets.filter_map(|target| self.kills.get(&target));
        let kill = kills.find(|(_, time_ns)| (process.started_ns..=ended_ns).contains(time_ns));
        let sender = kill.map(|&(killer, _)| self.processes[killer].pid);
        let time_ns = kill.map_or(ended_ns, |kill| kill.1);
        Some(if sender == Some(process.pid) {
            Failure::Own { time_ns, fault: None }
        } else {
            Failure::Killed { time_ns, signal: Signal::KILL, sender }
        })
    }
}
