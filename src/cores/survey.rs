//! What the stacks of a process show, and the events that stand for that.

use std::sync::Arc;

use ldtrace_model::event::{Action, Call, Ending, Event, EventKind, Stall, Wait};
use ldtrace_model::tables::{ScriptFrame, StackId};
use ldtrace_model::{Address, Text, Tid};

use super::calls::OpenCall;
use super::closed::{Graveyard, is_link_map};
use super::dump::Dump;
use super::memory::CoreMemory;
use super::objects::{Finder, Object};
use super::signals::Arrival;
use super::threads::{Remains, Walk};
use crate::collect::{Narrator, Struck};
use crate::inspect::bindings::{self, Scope};
use crate::inspect::python;
use crate::inspect::waits::{Activity, ThreadIdentity, Waits};
use crate::memory::PROCESS_REACH;
use crate::procfs::Mapping;
use crate::symbols::Symbolizer;
use crate::unwind::Unwinder;

pub struct Survey<'a> {
    dump: &'a Dump,
    mappings: &'a [Mapping],
    /// The thread that took the signal is first.
    pub walks: Vec<Walk>,
    calls: Vec<Vec<OpenCall>>,
    /// The destructors that the first thread had finished.
    destroyed: Vec<Call>,
    waits: Vec<Wait>,
    arrivals: Vec<Arrival>,
    exception: Option<Text>,
}

impl<'a> Survey<'a> {
    pub fn of(dump: &'a Dump, mappings: &'a [Mapping], narrator: &Narrator, names: &Symbolizer) -> Self {
        let map = &narrator.map();
        names.use_files(map.loaded().filter_map(|library| library.file.clone()));
        let memory = &CoreMemory { dump, map };
        let remains = Remains { dump, memory, mappings, map, tables: narrator.tables(), names };
        let (mut unwinder, python) = (Unwinder::default(), python::layout_in(map));
        let mut walks: Vec<_> =
            dump.notes.threads.iter().map(|thread| remains.walk(thread, &mut unwinder)).collect();
        for walk in &mut walks {
            walk.stack.script =
                python.iter().flat_map(|layout| python::script(layout, memory, walk.pointer)).collect();
        }
        let threads: Vec<_> = walks
            .iter()
            .map(|walk| ThreadIdentity { tid: walk.tid, own_tid: walk.tid, pointer: walk.pointer })
            .collect();
        let wait_of = |walk: &Walk| match (
            Waits { map, memory, python, threads: &threads }.of(walk.activity),
            walk.activity,
        ) {
            // A lock in shared memory may be held by a process that left no core.
            (Wait::Lock { holder, .. }, Activity::Futex([_, operation, ..]))
                if operation as i32 & libc::FUTEX_PRIVATE_FLAG == 0
                    && !threads.iter().any(|it| it.tid == holder) =>
            {
                Wait::Outside
            }
            (wait, _) => wait,
        };
        let calls: Vec<_> = walks.iter().map(|walk| remains.open_calls(walk)).collect();
        Self {
            dump,
            mappings,
            destroyed: remains.finished_destructors(&walks[0], &calls[0]).unwrap_or_default(),
            calls,
            waits: walks.iter().map(wait_of).collect(),
            arrivals: remains.arrivals(&walks[0]),
            exception: remains.uncaught_exception(&walks[0]),
            walks,
        }
    }

    fn handle_in_use(&mut self) -> Option<&mut Address> {
        match &mut self.calls[0].last_mut()?.call {
            Call::Dlsym { handle, .. } | Call::Dlclose { handle } => Some(handle),
            _ => None,
        }
    }

    /// The one whose handle the signalled thread was using, or at whose former place it faulted.
    pub fn closed_library(
        &mut self,
        finder: &Finder,
        objects: &[Object],
        narrator: &Narrator,
    ) -> Option<Object> {
        let handle = self.handle_in_use().map(|handle| handle.0);
        let fault = self.arrivals.first().filter(|first| first.info.code > 0).map(|first| first.info.address);
        let address = fault.filter(|&address| {
            objects[1..].iter().any(|object| object.range.start.abs_diff(address) < PROCESS_REACH)
                && !self.mappings.iter().any(|mapping| mapping.range.contains(&address))
                && narrator.map().unloaded_at(address).is_none()
        });
        let graveyard = handle.or(address).and_then(|_| Graveyard::new(finder, objects))?;
        let is_new = |&handle: &u64| !narrator.tables().libraries().any(|library| library.handle.0 == handle);
        handle
            .filter(is_new)
            .and_then(|handle| graveyard.by_handle(handle))
            .or_else(|| graveyard.by_address(address?))
    }

    /// A handle that no library has is a finding, so it is given only if the loader's list was all there.
    pub fn forget_doubtful_handle(&mut self, narrator: &Narrator) {
        let (dump, libraries) = (self.dump, || narrator.tables().libraries().map(|library| library.handle));
        let has_list = dump.truncation().is_none() && libraries().any(|handle| handle.0 != 0);
        if let Some(handle) = self.handle_in_use()
            && !libraries().any(|known| known == *handle)
            && (!has_list || is_link_map(dump, handle.0))
        {
            *handle = Address(0);
        }
    }

    /// Returns the calls that began before the `recent` events, and tells the others unless those have them.
    pub fn tell_calls(&mut self, narrator: &mut Narrator, recent: &[Event]) -> Vec<Event> {
        let mut earlier = Vec::new();
        // The signalled thread's come last, as whatever the others had begun came before its fault.
        for (walk, calls) in self.walks.iter().zip(std::mem::take(&mut self.calls)).rev() {
            let recorded = still_open(recent, walk.tid);
            let outer = calls.len().saturating_sub(recorded.len());
            let are_same = recorded
                .iter()
                .map(|call| call.name())
                .eq(calls[outer..].iter().map(|open| open.call.name()));
            let goes_on = are_same && !recorded.is_empty();
            let untold = if goes_on { outer } else { calls.len() };
            recorded.iter().filter(|_| !goes_on).for_each(|_| narrator.tell(walk.tid, EventKind::Abandon));
            for OpenCall { call, frame } in calls.into_iter().take(untold) {
                let is_hook = matches!(
                    call,
                    Call::Constructor { .. } | Call::Destructor { .. } | Call::ExitHandler { .. }
                );
                let kind = EventKind::Enter {
                    call,
                    stack: (!is_hook).then(|| narrator.intern(walk.stack_from(frame))),
                };
                if goes_on {
                    earlier.push(Event { time_ns: 0, pid: self.dump.notes.pid, tid: walk.tid, kind });
                    continue;
                }
                let is_exit = matches!(kind, EventKind::Enter { call: Call::Exit { .. }, .. });
                narrator.tell(walk.tid, kind);
                for call in self.destroyed.iter().filter(|_| is_exit && walk.tid == self.walks[0].tid) {
                    narrator.tell(walk.tid, EventKind::Enter { call: call.clone(), stack: None });
                    narrator.tell(walk.tid, EventKind::Return { result: None, error: None });
                }
            }
        }
        earlier
    }

    /// Returns the stack of each thread.
    pub fn tell_end(
        &self,
        narrator: &mut Narrator,
        objects: &[Object],
        symbolizer: &Symbolizer,
    ) -> Vec<(Tid, StackId)> {
        let (tid, map) = (self.walks[0].tid, narrator.map());
        let memory = &CoreMemory { dump: self.dump, map: &map };
        let has_failed = self.arrivals.first().is_some_and(|first| first.info.signal.is_fault());
        let bindings =
            bindings::read(&map, memory, if has_failed { Scope::Everything } else { Scope::Runtimes });
        if !bindings.is_empty() {
            narrator.tell(tid, EventKind::Bindings(Arc::from(bindings)));
        }
        let rewritten = objects.iter().filter(|object| object.was_rewritten).filter_map(|object| {
            Some((
                map.loaded_at(object.range.start)?.id,
                object.file.as_ref().map_or(0, |file| file.identity.size),
            ))
        });
        let rewritten: Vec<_> = rewritten.collect();
        let script: &[ScriptFrame] = &self.walks[0].stack.script;
        let mut is_handled = false;
        for &Arrival { info, registers, handler } in &self.arrivals {
            if std::mem::replace(&mut is_handled, handler.is_some()) || is_handled {
                let action = handler.map_or(Action::Default, Action::Handler);
                narrator.tell(tid, EventKind::SetHandler { signal: info.signal, action, stack: None });
            }
            narrator.signal(
                Struck { tid, info, registers, memory, mappings: self.mappings },
                symbolizer,
                |stack, detail| {
                    stack.script = script.to_vec();
                    detail.abort_message = self.exception.clone().or(detail.abort_message.take());
                    detail.changed_files = rewritten.clone();
                },
            );
        }
        let stacks: Vec<_> =
            self.walks.iter().map(|walk| (walk.tid, narrator.intern(walk.stack.clone()))).collect();
        for (&(tid, stack), &wait) in stacks.iter().zip(&self.waits) {
            narrator.tell(tid, EventKind::Stall(Stall { stack, wait }));
        }
        if let Some(signal) = self.dump.notes.signal {
            narrator.tell(self.dump.notes.pid, EventKind::Exit(Ending::Signal(signal)));
        }
        stacks
    }
}

/// The calls that a thread entered in these events and did not leave, outermost first.
fn still_open(events: &[Event], tid: Tid) -> Vec<&Call> {
    let mut open = Vec::new();
    for event in events.iter().filter(|event| event.tid == tid) {
        match &event.kind {
            EventKind::Enter { call, .. } => open.push(call),
            EventKind::Return { .. } | EventKind::Abandon => _ = open.pop(),
            _ => {}
        }
    }
    open
}
