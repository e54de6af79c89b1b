//! Follows a job's threads by ptrace, and tells the collector what they do.
//!
//! A thread stops only at a fork, an exec, a signal or a doorbell. Loader events come through the ring.

mod doorbell;
mod exec;
mod forward;
mod freeze;
mod interruptions;
mod launch;
mod message;
mod privileges;
mod queue;
mod relay;
mod release;
mod seccomp;
mod signal;
mod tasks;
mod timeout;
mod until;
mod witness;

pub use freeze::{FrozenJob, FrozenProcess, while_frozen};
pub use launch::{Launch, LaunchError, check_proc, check_ptrace, find_command};
pub use message::{Content, ExecFacts, Inspection, Message, Occasion};
pub use queue::{Inbox, Post, queue};
pub use relay::Relay;

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ldtrace_model::event::{Ending, Gap};
use ldtrace_model::signal::Signal;
use ldtrace_model::{Pid, Tid};
use rustc_hash::FxHashMap;

use self::forward::Forwarder;
use self::tasks::{Process, Thread};
use crate::elf::FileStore;
use crate::inject::{Plans, Wishes, Writer};
use crate::procfs::{OomCounter, Status};
use crate::sys::ptrace::{self, Change, Stop, Stopped};
use crate::sys::signals;

/// While events flow, short, so that little is left to do when the job ends.
const BUSY_TICK: Duration = Duration::from_millis(10);
/// Each tick looks into every process's ring, and a job with many leaves no core free for that.
const TICK_PER_PROCESS: Duration = Duration::from_millis(2);
const IDLE_TICK: Duration = Duration::from_millis(80);
/// After this many stops in a row, signals and the clock get their turn.
const STOPS_PER_TURN: usize = 64;
/// More than this, and the collector had better start before the next tick.
const HELD_MESSAGES: usize = 32;
const HELD_BATCH_BYTES: usize = 32 << 10;

pub struct Supervisor {
    root: Pid,
    root_ending: Option<Ending>,
    threads: FxHashMap<Tid, Thread>,
    processes: FxHashMap<Pid, Process>,
    /// New threads that stopped before their parent reported making them.
    unannounced: FxHashMap<Tid, (Stopped, Stop, Instant)>,
    /// Threads that want to trace a process, held until ldtrace has let go of it.
    waiting_tracers: Vec<(Stopped, Pid)>,
    forwarder: Forwarder,
    plans: Plans,
    files: Arc<FileStore>,
    job_start_seconds: u64,
    deadline: Option<Instant>,
    has_timed_out: bool,
    busy_tick: Duration,
    oom_kills: OomCounter,
    collector: Post,
    /// Waking the collector takes as long as serving a stop, so most messages wait for the next tick.
    outbox: RefCell<Vec<Message>>,
}

pub enum Outcome {
    Ended(Ending),
    TimedOut,
}

impl Supervisor {
    /// Returns when the first process has ended. The rest of the job is detached when the calling thread
    /// exits, so run this on a thread of its own.
    pub fn run(
        launch: Launch,
        wishes: Wishes,
        timeout: Option<Duration>,
        is_rank: bool,
        files: Arc<FileStore>,
        collector: Post,
    ) -> Result<Outcome, LaunchError> {
        signals::block_all();
        let job_start_seconds = launch.start_seconds;
        let (mut job, witness) = launch.attach()?;
        let plans = Plans::new(wishes);
        let mut supervisor = Self {
            root: job.pid,
            root_ending: None,
            threads: FxHashMap::default(),
            processes: FxHashMap::default(),
            unannounced: FxHashMap::default(),
            waiting_tracers: Vec::new(),
            forwarder: Forwarder::new(job.pid, witness),
            plans,
            deadline: timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
            has_timed_out: false,
            // Ranks leave no core free, so each wake-up is taken from the job.
            busy_tick: if is_rank { IDLE_TICK } else { BUSY_TICK },
            oom_kills: OomCounter::start(),
            files,
            job_start_seconds,
            collector,
            outbox: RefCell::default(),
        };
        match job.untraced.take() {
            Some(facts) => {
                let (writer, reason) = (Writer { pid: job.pid, tid: job.pid }, privileges::REASON.into());
                supervisor.send(writer, Content::Exec(Box::new(facts)));
                supervisor.send(writer, Content::Gap(Gap::Released { reason }));
            }
            None => supervisor.add_process(job.pid, None, false),
        }
        let ending = supervisor.follow_to_the_end();
        if supervisor.has_timed_out {
            supervisor.signal_everyone(Signal::KILL);
            return Ok(Outcome::TimedOut);
        }
        supervisor.release_busy_processes();
        supervisor.post();
        job.exec_error().map_or(Ok(Outcome::Ended(ending)), Err)
    }

    fn follow_to_the_end(&mut self) -> Ending {
        let mut next_tick = Instant::now() + self.busy_tick;
        loop {
            let mut handled = 0;
            for change in std::iter::from_fn(ptrace::next_change).take(STOPS_PER_TURN) {
                self.on_change(change);
                handled += 1;
            }
            if self.has_pressing_messages() {
                self.post();
            }
            if let Some(ending) = self.root_ending {
                self.drain_all();
                return ending;
            }
            self.mirror_job_control();
            self.watch_the_clock();
            if Instant::now() >= next_tick {
                self.adopt_orphans();
                self.forget_unstoppable_threads();
                let busy_tick =
                    (TICK_PER_PROCESS * self.processes.len() as u32).clamp(self.busy_tick, IDLE_TICK);
                next_tick = Instant::now() + if self.drain_all() { busy_tick } else { IDLE_TICK };
            }
            let patience =
                if handled == STOPS_PER_TURN { Duration::ZERO } else { next_tick - Instant::now() };
            if let Some(signal) = signals::wait_for_any(patience) {
                self.forwarder.on_own_signal(signal);
            }
        }
    }

    fn on_change(&mut self, change: Change) {
        match change {
            Change::Ended(tid, ending) => self.on_ended(tid, ending),
            Change::Stopped(thread, stop) => self.on_stop(thread, stop),
        }
    }

    fn on_stop(&mut self, thread: Stopped, stop: Stop) {
        let tid = thread.tid();
        let Some(known) = self.threads.get_mut(&tid) else {
            match stop {
                Stop::SignalDelivery(signal) if tid == self.root => self.forwarder.on_job_stop(signal),
                _ => {
                    thread.hold();
                    self.unannounced.insert(tid, (thread, stop, Instant::now()));
                }
            }
            return;
        };
        let was_group_stopped =
            std::mem::replace(&mut known.is_group_stopped, matches!(stop, Stop::Group(_)));
        let writer = Writer { pid: known.pid, tid };
        match stop {
            Stop::SignalDelivery(signal) => self.on_signal(thread, writer, signal),
            Stop::Group(signal) => self.on_group_stop(thread, writer.pid, signal),
            // After a stop and a SIGCONT, system calls fail untraced too.
            Stop::Trap if was_group_stopped => self.resume(thread, None),
            Stop::Trap => self.on_trap(thread),
            Stop::Clone { child } => {
                // A thread that was killed since has gone on to its exit stop, and `child` may be its status.
                let event = thread.signal_info().map(|info| info.code >> 8);
                if event != Some(libc::PTRACE_EVENT_EXIT) {
                    self.on_clone(writer, child, event == Some(libc::PTRACE_EVENT_VFORK));
                }
                self.resume(thread, None);
            }
            Stop::Exec { former_tid } => self.on_exec(thread, former_tid),
            Stop::Exit => {
                self.inspect(&thread, writer, Occasion::ThreadExit);
                self.resume(thread, None);
            }
        }
    }

    /// What the process has recorded so far comes first, so that the collector sees one order.
    fn report(&self, writer: Writer, content: Content) {
        self.drain(writer.pid);
        self.send(writer, content);
    }

    /// For a stopped thread. All work on one that is killed meanwhile fails, but nothing was missed.
    fn report_gaps(&self, writer: Writer, gaps: impl IntoIterator<Item = Gap>) {
        for gap in gaps.into_iter().filter(|_| Status::of(writer.tid).is_stopped()) {
            self.report(writer, Content::Gap(gap));
        }
    }

    fn send(&self, writer: Writer, content: Content) {
        self.outbox.borrow_mut().push(Message { writer, time_ns: message::now_ns(), content });
    }

    /// A process that has ended leaves a core free, and the job may be about to end.
    fn has_pressing_messages(&self) -> bool {
        let is_pressing = |message: &Message| match &message.content {
            Content::Records(batch) => batch.size() > HELD_BATCH_BYTES,
            content => matches!(content, Content::Exit(_)),
        };
        let outbox = self.outbox.borrow();
        outbox.len() > HELD_MESSAGES || outbox.iter().any(is_pressing)
    }

    fn post(&self) {
        self.outbox.borrow_mut().drain(..).for_each(|message| self.collector.send(message));
    }

    fn drain(&self, pid: Pid) {
        let installation = self.processes.get(&pid).and_then(|process| process.installation.as_ref());
        let batch = installation
            .map(|installation| installation.ring.borrow_mut().drain())
            .filter(|batch| !batch.is_empty());
        let Some(batch) = batch else { return };
        let writer = Writer { pid, tid: pid };
        if batch.is_damaged {
            self.send(writer, Content::Gap(Gap::OverwrittenRing));
        }
        self.send(writer, Content::Records(batch));
    }

    /// Returns whether there was anything.
    fn drain_all(&self) -> bool {
        self.processes.keys().for_each(|&pid| self.drain(pid));
        let has_any = !self.outbox.borrow().is_empty();
        self.post();
        has_any
    }
}
