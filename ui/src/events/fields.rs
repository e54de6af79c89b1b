//! The fields of each kind of event.

use std::io;

use ldtrace_model::event::{Action, Call, Delivery, Ending, EventKind, dlopen_flag_names};
use ldtrace_model::tables::{LibraryId, Location};
use ldtrace_model::{Address, Text};
use serde_json::Value;

use super::Line;

impl Line<'_> {
    fn add(&mut self, key: &'static str, value: impl ToString) {
        self.fields.push((key, value.to_string().into()));
    }

    fn add_if(&mut self, key: &'static str, value: Option<impl ToString>) {
        value.into_iter().for_each(|value| self.add(key, value));
    }

    fn add_number(&mut self, key: &'static str, value: impl Into<Value>) {
        self.fields.push((key, value.into()));
    }

    fn add_library(&mut self, library: Option<LibraryId>) {
        self.add_if("path", library.map(|library| &self.lookup.tables().library(library).name));
    }

    fn add_function(&mut self, owner: Option<LibraryId>, function: Location) {
        self.add_library(owner);
        self.add_if("function", self.lookup.function(function));
        self.add("address", self.lookup.tables().address_of(function));
    }

    pub(super) fn describe_event(&mut self) {
        match &self.row.event.kind {
            EventKind::Exec(program) => {
                self.add("path", &program.path);
                self.fields.push(("arguments", program.arguments.iter().map(Text::to_string).collect()));
            }
            EventKind::Fork { child } => self.add_number("child", *child),
            EventKind::ThreadStart { thread } => self.add_number("thread", *thread),
            EventKind::Exit(Ending::Status(status)) => self.add_number("status", *status),
            EventKind::Exit(Ending::Signal(signal)) => self.add("signal", signal),
            EventKind::Load { library, .. } | EventKind::Unload { library } => {
                self.add_library(Some(*library));
                let library = self.lookup.tables().library(*library);
                self.add("start", library.range.start);
                self.add("end", library.range.end);
                self.add("handle", library.handle);
            }
            EventKind::Search { path, errno } => {
                self.add("path", path);
                self.add_if("error", (*errno != 0).then(|| io::Error::from_raw_os_error(*errno)));
            }
            EventKind::Enter { call, .. } => self.describe_call(call),
            EventKind::LoaderError { message, .. } => self.add("error", message),
            EventKind::SetHandler { signal, action, .. } => {
                self.add("signal", signal);
                match action {
                    Action::Default => self.add("action", "default"),
                    Action::Ignore => self.add("action", "ignore"),
                    Action::Handler(handler) => self.add_function(handler.library, *handler),
                }
            }
            EventKind::Kill { target, signal } => {
                self.add("signal", signal);
                self.add_number("target", *target);
            }
            EventKind::Signal(delivery) => self.describe_signal(delivery),
            EventKind::Gap(gap) => self.add("text", format_args!("the process {gap}")),
            EventKind::Register { callback, target, .. } => {
                self.add("as", callback);
                self.add_function(target.library, *target);
            }
            EventKind::DeleteThreadKey { key } => self.add_number("key", *key),
            EventKind::ChangeEnvironment { function, name, .. } => {
                self.add("function", function);
                self.add("name", name);
            }
            EventKind::ExecFailed { path, errno, bad_pointer, .. } => {
                self.add("path", path);
                self.add("error", io::Error::from_raw_os_error(*errno));
                self.add_if(
                    "bad_pointer",
                    bad_pointer.as_ref().map(|(name, value)| format!("{name}={value}")),
                );
            }
            EventKind::LastWords(words) => {
                self.add_if("exception", words.exception.as_ref());
                self.add_if("error", words.loader_errors.last());
            }
            EventKind::Bindings(bindings) => {
                let name = |library| self.lookup.tables().library(library).short_name();
                let lines = bindings
                    .iter()
                    .map(|it| format!("{} of {} in {}", it.symbol, name(it.referrer), name(it.winner)));
                self.fields.push(("bound", lines.collect()));
            }
            EventKind::Stall(stall) => self.add("state", stall.wait),
            EventKind::MissingInterpreter(missing) => {
                self.add("path", &missing.needer);
                self.add("interpreter", &missing.interpreter);
            }
            EventKind::OomKills { count } => self.add_number("kills", *count),
            EventKind::ThreadExit
            | EventKind::RoutineEnd
            | EventKind::LastStack(_)
            | EventKind::Return { .. }
            | EventKind::Abandon
            | EventKind::Repeat { .. } => {}
        }
    }

    fn describe_call(&mut self, call: &Call) {
        match call {
            Call::Dlopen { path, flags, namespace } => {
                self.add("path", path);
                self.add("flags", dlopen_flag_names(*flags));
                self.fields.extend(namespace.map(|namespace| ("namespace", namespace.into())));
            }
            Call::Dlsym { handle, symbol, version } => {
                self.add("symbol", symbol);
                self.add_if("version", version.as_ref());
                self.add_library(self.row.handle_of);
                self.add("handle", handle);
            }
            Call::Dlclose { handle } => {
                self.add_library(self.row.handle_of);
                self.add("handle", handle);
            }
            Call::Constructor { library, function } | Call::Destructor { library, function } => {
                self.add_function(Some(*library), *function)
            }
            Call::ExitHandler { owner, function, .. } => {
                self.add_function(*owner, *function);
                self.add("via", "atexit");
            }
            Call::Exit { status, .. } => {
                self.add("function", call.name());
                self.add_number("status", *status);
            }
            Call::Fork => {}
            Call::Probed { function, library, arguments } => {
                self.add("function", function);
                self.add_library(Some(*library));
                self.fields
                    .push(("arguments", arguments.iter().map(|&value| Address(value).to_string()).collect()));
            }
            Call::Runtime { function, library, .. } => {
                self.add("function", function);
                self.add_library(Some(*library));
            }
        }
    }

    fn describe_signal(&mut self, delivery: &Delivery) {
        self.add("signal", delivery.signal);
        self.add_number("code", delivery.code);
        self.fields.extend(delivery.sender.map(|sender| ("sender", sender.into())));
        self.add_if(
            "pc",
            delivery
                .snapshot
                .iter()
                .flat_map(|snapshot| &snapshot.positions)
                .next()
                .map(|position| position.pc),
        );
        if let Some(fault) = &delivery.fault {
            self.add_if("address", fault.access.as_ref().map(|access| access.address));
            self.add_if("instruction", fault.instruction.as_ref());
            self.add_if("message", fault.abort_message.as_ref());
        }
    }

    pub(super) fn describe_outcome(&mut self) {
        let row = self.row;
        if let Some(outcome) = &row.outcome {
            let returns_status = matches!(
                row.event.kind,
                EventKind::Enter { call: Call::Dlclose { .. } | Call::Runtime { .. } | Call::Fork, .. }
            );
            let result = |result: u64| {
                if returns_status { Value::from(result as i32) } else { Address(result).to_string().into() }
            };
            self.fields.extend(outcome.result.map(|value| ("result", result(value))));
            self.add_if("error", outcome.error.as_ref());
            self.fields.push(("duration_ns", outcome.duration_ns.into()));
        }
        self.fields.extend((row.count > 1).then(|| ("count", row.count.into())));
    }
}
