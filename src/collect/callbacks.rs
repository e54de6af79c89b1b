//! The pointers that a process leaves with libc, which matter if their library is unloaded or the process forks.

use std::collections::BTreeSet;
use std::rc::Rc;

use ldtrace_model::event::{Call, Callback, EventKind, ForkPhase};
use ldtrace_model::tables::{Frame, FrameKind, Stack};
use rustc_hash::FxHashMap;

use super::{Collector, Origin};
use crate::inject::Record;

#[derive(Clone, Default)]
pub(super) struct Callbacks {
    /// The `__dso_handle` of each registration of an exit handler with its argument, oldest first.
    exit_handlers: FxHashMap<(u64, u64), Vec<u64>>,
    thread_keys: BTreeSet<u32>,
}

impl Collector {
    fn callbacks(&mut self, at: Origin) -> &mut Callbacks {
        Rc::make_mut(&mut self.process(at).callbacks)
    }

    pub(super) fn register(&mut self, at: Origin, record: &Record, callback: Callback, address: u64) {
        let map = self.process(at).map.clone();
        // Exit handlers come by the thousand, so only their caller is recorded.
        let caller = || Frame { location: map.locate(record.header.caller), kind: FrameKind::Caller };
        let stack = self
            .stack_of(at, record)
            .unwrap_or_else(|| self.intern(Stack { frames: vec![caller()], ..Stack::default() }));
        self.emit(at, EventKind::Register { callback, target: map.locate(address), stack: Some(stack) });
    }

    /// The key is not known until the call returns, but glibc always takes the lowest that is free.
    pub(super) fn on_create_key(&mut self, at: Origin, record: &Record, destructor: u64) {
        let keys = &mut self.callbacks(at).thread_keys;
        let key = keys.iter().zip(0..).take_while(|(used, free)| *used == free).count() as u32;
        keys.insert(key);
        if destructor != 0 {
            self.register(at, record, Callback::ThreadKeyDestructor { key }, destructor);
        }
    }

    pub(super) fn on_delete_key(&mut self, at: Origin, key: u32) {
        self.callbacks(at).thread_keys.remove(&key);
        self.emit(at, EventKind::DeleteThreadKey { key });
    }

    pub(super) fn on_register_fork_handlers(&mut self, at: Origin, record: &Record) {
        let [prepare, parent, child, handle, ..] = record.header.values;
        let owner = self.process(at).map.locate(handle).library;
        let handlers =
            [(ForkPhase::Prepare, prepare), (ForkPhase::Parent, parent), (ForkPhase::Child, child)];
        for (phase, function) in handlers.into_iter().filter(|&(_, function)| function != 0) {
            self.register(at, record, Callback::ForkHandler { phase, owner }, function);
        }
    }

    pub(super) fn on_register_exit_handler(&mut self, at: Origin, record: &Record) {
        let [function, argument, handle, ..] = record.header.values;
        self.callbacks(at).exit_handlers.entry((function, argument)).or_default().push(handle);
        let map = &self.process(at).map;
        let library_at = |address| map.loaded_at(address).map(|library| library.id);
        // A library's own handlers run when it is unloaded, and it keeps loaded the destructors of its variables.
        let is_passed_on = library_at(function) != library_at(handle);
        let is_destructor = library_at(argument).is_some() && library_at(argument) == library_at(handle);
        if is_passed_on && !is_destructor {
            self.register(at, record, Callback::ExitHandler, function);
        }
    }

    pub(super) fn exit_handler_call(&mut self, at: Origin, function: u64, argument: u64) -> Call {
        let handlers = &mut self.callbacks(at).exit_handlers;
        let handle = handlers.get_mut(&(function, argument)).and_then(Vec::pop);
        if handlers.get(&(function, argument)).is_some_and(Vec::is_empty) {
            handlers.remove(&(function, argument));
        }
        let map = &self.process(at).map;
        let function = map.locate(function);
        let owner = handle.and_then(|handle| map.locate(handle).library).or(function.library);
        let object = Some(map.locate(argument)).filter(|object| handle.is_some() && object.library.is_some());
        Call::ExitHandler { owner, function, object }
    }
}
