//! One process, across its execs.

use std::rc::Rc;
use std::sync::Arc;

use ldtrace_model::event::{Binding, Call, Ending, Event, EventKind, Gap, Program, Wait};
use ldtrace_model::tables::{LibraryId, Tables};
use ldtrace_model::{Pid, Text, Tid};
use ldtrace_probes::launchers;
use ldtrace_probes::runtimes::Role;
use rustc_hash::FxHashMap;

use super::callbacks::Callbacks;
use super::destruction::Destructions;
use super::faults::Signals;
use super::forget::Mentions;
use super::forks::{BadExec, Forked};
use super::libraries::Libraries;
use super::loader_errors::LoaderErrors;
use super::moment::{CallStack, Invocation, Moment};
use super::runtimes::Runtimes;
use crate::libcs;

const MAX_GAPS: usize = 32;
const MAX_LOADS: usize = 4096;

pub struct Process {
    pub pid: Pid,
    pub parent: Option<usize>,
    pub program: Arc<Program>,
    pub started_ns: u64,
    pub ended: Option<(Ending, u64)>,
    pub image: Image,
    /// The first since its last exec. Unlike the image, these outlive a process that ends well.
    pub loads: Vec<LibraryId>,
    /// Each with the program that it is about.
    pub gaps: Vec<(Text, Gap)>,
    /// It initialized a runtime that only ranks do.
    pub acted_as_rank: bool,
    /// It had the launcher start more ranks.
    pub has_spawned: bool,
    /// One of its programs was to start a launcher's daemon, as ssh is.
    pub was_given_a_daemon: bool,
    /// Ranks below it ended long ago, and were dropped.
    pub has_forgotten_ranks: bool,
    pub has_own_program: bool,
    /// Kept after an exec only if the child had started threads.
    pub forked: Option<Forked>,
    pub bad_exec: Option<BadExec>,
    /// In its cgroup during the job, if it died of SIGKILL and the cgroup counts them.
    pub oom_kills: Option<u64>,
}

/// What an exec replaces.
#[derive(Default)]
pub struct Image {
    pub libraries: Libraries,
    pub runtimes: Runtimes,
    pub signals: Signals,
    /// The last call of `exit` or `_exit`.
    pub exit: Option<Rc<Invocation>>,
    pub callbacks: Callbacks,
    pub loader_errors: LoaderErrors,
    pub destructions: Destructions,
    pub bindings: Arc<[Binding]>,
    /// Its threads, if ldtrace stopped the job for taking too long.
    pub stalls: Vec<StalledThread>,
    threads: FxHashMap<Tid, CallStack>,
}

pub struct StalledThread {
    pub at: Moment,
    pub wait: Wait,
}

impl Image {
    /// The thread of each call that is open.
    pub fn open_calls(&self) -> impl Iterator<Item = Tid> {
        self.threads.iter().flat_map(|(&tid, calls)| std::iter::repeat_n(tid, calls.depth))
    }

    fn moment_of(&self, event: &Event) -> Moment {
        let within = self.threads.get(&event.tid).and_then(|calls| calls.innermost.clone());
        Moment { time_ns: event.time_ns, tid: event.tid, stack: event.kind.stack(), within, _mentions: None }
    }

    pub(super) fn is_remarkable(&self) -> bool {
        self.signals.has_faults()
            || self.libraries.has_misuse()
            || self.loader_errors.abandoned.is_some()
            || !(self.callbacks.leftovers.is_empty()
                && self.destructions.twice.is_empty()
                && self.bindings.is_empty()
                && self.stalls.is_empty())
    }
}

impl Process {
    pub(super) fn new(pid: Pid, parent: Option<usize>, started_ns: u64) -> Self {
        let (program, image) = Default::default();
        Self {
            pid,
            parent,
            program,
            started_ns,
            ended: None,
            image,
            loads: Vec::new(),
            gaps: Vec::new(),
            acted_as_rank: false,
            has_spawned: false,
            was_given_a_daemon: false,
            has_forgotten_ranks: false,
            has_own_program: false,
            forked: None,
            bad_exec: None,
            oom_kills: None,
        }
    }

    pub(super) fn fork(&self, own_index: usize, child: Pid, event: &Event) -> Self {
        let calls = self.image.threads.get(&event.tid).cloned().unwrap_or_default();
        let image = Image {
            libraries: self.image.libraries.inherited(),
            runtimes: self.image.runtimes.inherited(),
            signals: self.image.signals.inherited(),
            callbacks: self.image.callbacks.inherited(),
            threads: [(child, calls)].into_iter().collect(),
            ..Image::default()
        };
        let forked = Some(Forked::new(event, self.image.moment_of(event), &self.image.callbacks));
        Self {
            program: self.program.clone(),
            image,
            forked,
            ..Self::new(child, Some(own_index), event.time_ns)
        }
    }

    pub fn name(&self) -> String {
        self.program.path.file_name().into_owned()
    }

    pub fn is_ldtrace(&self) -> bool {
        self.name() == env!("CARGO_PKG_NAME")
    }

    pub fn is_launcher(&self) -> bool {
        self.has_own_program && launchers::starts_ranks(&self.name())
    }

    pub fn ending(&self) -> Option<Ending> {
        self.ended.map(|(ending, _)| ending)
    }

    pub fn has_failed(&self) -> bool {
        self.ending().is_some_and(|ending| !ending.is_success()) && !self.has_timed_out()
    }

    pub fn has_timed_out(&self) -> bool {
        !self.image.stalls.is_empty()
    }

    pub fn was_released(&self) -> bool {
        self.gaps.iter().any(|(_, gap)| matches!(gap, Gap::Released { .. }))
    }

    pub fn has_gap_in_this_program(&self) -> bool {
        self.gaps.iter().any(|(program, _)| *program == self.program.path)
    }

    pub(super) fn apply(&mut self, event: &Event, mentions: Option<Mentions>, tables: &Tables) {
        // What a process does as ldtrace ends it says nothing about the job.
        if self.has_timed_out() && !matches!(event.kind, EventKind::Stall(_) | EventKind::Exit(_)) {
            return;
        }
        let moment = Moment { _mentions: mentions, ..self.image.moment_of(event) };
        let image = &mut self.image;
        let calls = image.threads.entry(event.tid).or_default();
        let left = matches!(event.kind, EventKind::Return { .. } | EventKind::Abandon)
            .then(|| calls.leave())
            .flatten();
        image.callbacks.apply(event, &moment, tables);
        image.loader_errors.apply(&event.kind, &moment, left.as_ref());
        if let Some(forked) = self.forked.as_mut().filter(|_| !self.has_own_program) {
            forked.apply(event, &moment, &image.callbacks);
        }
        match &event.kind {
            EventKind::Exec(program) => {
                (self.program, self.has_own_program) = (program.clone(), true);
                self.was_given_a_daemon |=
                    program.arguments.iter().skip(1).any(|it| launchers::names_a_daemon(&it.to_str()));
                self.loads.clear();
                *image = Image { libraries: image.libraries.after_exec(), ..Image::default() };
                self.forked.take_if(|forked| forked.started_threads.is_empty());
            }
            EventKind::Enter { call, .. } => {
                let invocation = Rc::new(Invocation { call: call.clone(), at: moment });
                calls.enter(&invocation);
                self.acted_as_rank |= image.runtimes.enter(&invocation, &image.libraries);
                self.has_spawned |= invocation.runtime_function().is_some_and(|it| it.role == Role::Spawn);
                image.libraries.enter(&invocation);
                image.destructions.enter(&invocation);
                if matches!(call, Call::Exit { .. }) {
                    image.exit = Some(invocation);
                }
            }
            EventKind::Return { result, .. } => {
                if let Some(invocation) = left {
                    image.libraries.leave(&invocation, *result);
                    image.runtimes.leave(&invocation, *result, event.time_ns);
                }
            }
            EventKind::Load { library, .. } => {
                self.loads.extend((self.loads.len() < MAX_LOADS).then_some(*library));
                image.libraries.load(*library, moment, tables);
            }
            EventKind::Unload { library } => {
                image.libraries.unload(*library, moment);
                image.destructions.unload(*library);
            }
            EventKind::SetHandler { signal, action, .. } => {
                image.signals.set_action(*signal, *action, moment)
            }
            EventKind::Signal(delivery) => image.signals.receive(delivery, moment, &image.libraries),
            EventKind::LastStack(snapshot) => image.signals.thread_ended(event.tid, snapshot),
            EventKind::ThreadExit => _ = image.threads.remove(&event.tid),
            EventKind::ExecFailed { path, errno: libc::EFAULT, bad_pointer, .. } => {
                self.bad_exec =
                    Some(BadExec { path: path.clone(), bad_pointer: bad_pointer.clone(), at: moment })
            }
            EventKind::Bindings(bindings) => image.bindings = bindings.clone(),
            EventKind::Stall(stall) => image.stalls.push(StalledThread { at: moment, wait: stall.wait }),
            EventKind::OomKills { count } => self.oom_kills = Some(*count),
            EventKind::Exit(ending) => self.end(*ending, event.time_ns),
            EventKind::Gap(gap) => self.add_gap(gap),
            _ => {}
        }
    }

    /// A job may have a million processes, so one that has nothing to explain gives up its state.
    fn end(&mut self, ending: Ending, time_ns: u64) {
        self.ended = Some((ending, time_ns));
        self.image.threads = FxHashMap::default();
        let is_plain_fork = self.forked.as_ref().is_none_or(|forked| forked.started_threads.is_empty());
        if ending.is_success() && !self.image.is_remarkable() && is_plain_fork && self.bad_exec.is_none() {
            self.image = Image { runtimes: std::mem::take(&mut self.image.runtimes), ..Image::default() };
            self.forked = None;
        }
    }

    fn add_gap(&mut self, gap: &Gap) {
        if matches!(gap, Gap::DroppedRecords { .. } | Gap::OverwrittenRing | Gap::EndsInCore)
            || matches!(gap, Gap::Unprobed { library, what } if libcs::is_own_library(&library.file_name()) && libcs::affects_handle_counts(what))
        {
            self.image.libraries.distrust_counts();
        }
        let entry = (self.program.path.clone(), gap.clone());
        if self.gaps.len() < MAX_GAPS && !self.gaps.contains(&entry) {
            self.gaps.push(entry);
        }
    }
}
