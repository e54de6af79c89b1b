//! One process, across its execs.

use std::rc::Rc;
use std::sync::Arc;

use ldtrace_model::event::{Call, Ending, Event, EventKind, Gap, Program};
use ldtrace_model::tables::Tables;
use ldtrace_model::{Pid, Text, Tid};
use rustc_hash::FxHashMap;

use super::faults::Signals;
use super::libraries::Libraries;
use super::moment::{CallStack, Invocation, Moment};
use super::runtimes::Runtimes;

const MAX_GAPS: usize = 32;

pub struct Process {
    pub pid: Pid,
    pub parent: Option<usize>,
    pub program: Arc<Program>,
    pub started_ns: u64,
    pub ended: Option<(Ending, u64)>,
    pub image: Image,
    /// Each with the program that it is about.
    pub gaps: Vec<(Text, Gap)>,
    /// It initialized a runtime that only ranks do.
    pub acted_as_rank: bool,
    pub has_own_program: bool,
}

/// What an exec replaces.
#[derive(Default)]
pub struct Image {
    pub libraries: Libraries,
    pub runtimes: Runtimes,
    pub signals: Signals,
    /// The last call of `exit` or `_exit`.
    pub exit: Option<Rc<Invocation>>,
    threads: FxHashMap<Tid, CallStack>,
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
            gaps: Vec::new(),
            acted_as_rank: false,
            has_own_program: false,
        }
    }

    pub(super) fn fork(&self, own_index: usize, child: Pid, event: &Event) -> Self {
        let calls = self.image.threads.get(&event.tid).cloned().unwrap_or_default();
        let image = Image {
            libraries: self.image.libraries.inherited(),
            runtimes: self.image.runtimes.inherited(),
            signals: self.image.signals.inherited(),
            exit: None,
            threads: [(child, calls)].into_iter().collect(),
        };
        Self { program: self.program.clone(), image, ..Self::new(child, Some(own_index), event.time_ns) }
    }

    pub fn name(&self) -> String {
        self.program.path.file_name().into_owned()
    }

    pub fn ending(&self) -> Option<Ending> {
        self.ended.map(|(ending, _)| ending)
    }

    pub fn has_failed(&self) -> bool {
        self.ending().is_some_and(|ending| !ending.is_success())
    }

    pub fn has_gap_in_this_program(&self) -> bool {
        self.gaps.iter().any(|(program, _)| *program == self.program.path)
    }

    pub(super) fn apply(&mut self, event: &Event, tables: &Tables) {
        let image = &mut self.image;
        let calls = image.threads.entry(event.tid).or_default();
        let moment = Moment {
            time_ns: event.time_ns,
            tid: event.tid,
            stack: event.kind.stack(),
            within: calls.innermost.clone(),
        };
        match &event.kind {
            EventKind::Exec(program) => {
                (self.program, self.has_own_program) = (program.clone(), true);
                *image = Image { libraries: image.libraries.after_exec(), ..Image::default() };
            }
            EventKind::Enter { call, .. } => {
                let invocation = Rc::new(Invocation { call: call.clone(), at: moment });
                calls.enter(&invocation);
                self.acted_as_rank |= image.runtimes.enter(&invocation, &image.libraries);
                image.libraries.enter(&invocation);
                if matches!(call, Call::Exit { .. }) {
                    image.exit = Some(invocation);
                }
            }
            EventKind::Return { result, .. } => {
                if let Some(invocation) = calls.leave() {
                    image.libraries.leave(&invocation, *result);
                    image.runtimes.leave(&invocation, *result, event.time_ns);
                }
            }
            EventKind::Abandon => _ = calls.leave(),
            EventKind::Load { library, .. } => _ = image.libraries.load(*library, moment, tables),
            EventKind::Unload { library } => image.libraries.unload(*library, moment),
            EventKind::SetHandler { signal, action, .. } => {
                image.signals.set_action(*signal, *action, moment)
            }
            EventKind::Signal(delivery) => image.signals.receive(delivery, moment),
            EventKind::LastStack(snapshot) => image.signals.thread_ended(event.tid, snapshot),
            EventKind::ThreadExit => _ = image.threads.remove(&event.tid),
            EventKind::Exit(ending) => {
                self.ended = Some((*ending, event.time_ns));
                image.threads = FxHashMap::default();
                if ending.is_success() && !image.signals.has_faults() && !image.libraries.has_misuse() {
                    image.libraries = Libraries::default();
                }
            }
            EventKind::Gap(gap) => self.add_gap(gap),
            EventKind::Fork { .. }
            | EventKind::ThreadStart { .. }
            | EventKind::Search { .. }
            | EventKind::Repeat { .. }
            | EventKind::LoaderError { .. }
            | EventKind::Kill { .. } => {}
        }
    }

    fn add_gap(&mut self, gap: &Gap) {
        if matches!(gap, Gap::DroppedRecords { .. })
            || matches!(gap, Gap::Unprobed { library, .. } if crate::glibc::is_own_library(&library.file_name()))
        {
            self.image.libraries.distrust_counts();
        }
        let entry = (self.program.path.clone(), gap.clone());
        if self.gaps.len() < MAX_GAPS && !self.gaps.contains(&entry) {
            self.gaps.push(entry);
        }
    }
}
