//! What each of the recorder's records means.

use ldtrace_model::event::{Action, Call, Callback, EventKind};
use ldtrace_model::signal::Signal;
use ldtrace_model::{Address, Text};
use ldtrace_probes::layout::MarkValues;
use ldtrace_probes::probe::ProbeKind;
use ldtrace_probes::recorder::WHOLE_ARGUMENT;
use ldtrace_probes::runtimes::{self, Role};

use super::calls::Shape;
use super::{Collector, Origin};
use crate::inject::Record;
use crate::inspect::python;
use crate::{arch, libcs};

impl Collector {
    pub(super) fn on_record(&mut self, record: &Record, read_ns: u64) {
        let clock = &mut self.processes.entry(record.writer.pid).or_default().clock;
        let time_ns = clock.convert(record.header.time_ns, read_ns);
        let at = self.origin(record.writer, time_ns);
        let [first, second, third, ..] = record.header.values;
        let (kind, sp) = (record.probe.kind, record.header.sp);
        self.last_stack
            .take_if(|_| !matches!(kind, ProbeKind::Dlsym | ProbeKind::Dlvsym | ProbeKind::Return));
        // The handler's own frame is below the probe by the return address that its call pushes.
        let handler_sp = sp.wrapping_sub(arch::CALL_PUSH_BYTES);
        if kind == ProbeKind::ExitHandlerReturn {
            return self.close_hook(at, handler_sp);
        }
        if kind == ProbeKind::Script {
            return self.calls(at).script = python::decode(record.texts[0]);
        }
        let stack = record.stack();
        let stack = stack.as_ref().map(|(registers, memory)| (*registers, memory as _));
        self.abandon_left_calls(at, sp, Some(record.header.pc), stack);

        let text = |index: usize| Text::from(record.texts[index]);
        let handle = Address(first);
        match kind {
            ProbeKind::Dlopen => {
                self.enter(at, record, Call::Dlopen { path: text(0), flags: second as i32, namespace: None })
            }
            ProbeKind::Dlmopen => {
                self.enter(
                    at,
                    record,
                    Call::Dlopen { path: text(0), flags: third as i32, namespace: Some(first as i64) },
                );
            }
            ProbeKind::Dlsym => {
                self.enter(at, record, Call::Dlsym { handle, symbol: text(0), version: None })
            }
            ProbeKind::Dlvsym => {
                self.enter(at, record, Call::Dlsym { handle, symbol: text(0), version: Some(text(1)) })
            }
            ProbeKind::Dlclose => self.enter(at, record, Call::Dlclose { handle }),
            ProbeKind::Runtime | ProbeKind::Abort | ProbeKind::User => {
                if let Some(call) = self.named_call(at, record) {
                    self.enter(at, record, call);
                }
            }
            ProbeKind::Fork => self.enter(at, record, Call::Fork),
            ProbeKind::ImmediateExit if self.calls(at).is_exiting() => {}
            ProbeKind::Exit | ProbeKind::ImmediateExit => {
                if first as u8 != 0 {
                    self.report_last_words(at);
                }
                self.enter(
                    at,
                    record,
                    Call::Exit { status: first as i32, runs_handlers: kind == ProbeKind::Exit },
                );
            }
            ProbeKind::Return => self.close_functions(at, sp, Some(first)),
            ProbeKind::TailJump => self.close_functions(at, sp, None),
            ProbeKind::Load => self.on_load(at, record),
            ProbeKind::Unload => self.on_unload(at, first),
            ProbeKind::Mark => self.on_mark(at, sp, bytemuck::cast(record.header.values)),
            ProbeKind::Opened => self
                .emit(at, EventKind::Search { path: text(0), errno: (first as i32).min(0).wrapping_neg() }),
            ProbeKind::LoaderError | ProbeKind::LoaderException => self.on_loader_error(
                at,
                record,
                libcs::glibc::error_text(record.texts[0], record.texts[1], first as i32),
            ),
            ProbeKind::LoaderOutput => {
                if let Some(message) = self.process(at).output.add_from_loader(record.texts[0]) {
                    self.on_loader_error(at, record, message);
                }
            }
            ProbeKind::Write => self.process(at).output.add(first as i32, record.texts[0]),
            ProbeKind::Sigaction => {
                let action = match second as libc::sighandler_t {
                    libc::SIG_DFL => Action::Default,
                    libc::SIG_IGN => Action::Ignore,
                    _ => Action::Handler(self.process(at).map.locate(second)),
                };
                let stack = self.stack_of(at, record);
                self.emit(at, EventKind::SetHandler { signal: Signal(first as i32), action, stack });
            }
            ProbeKind::Kill => {
                self.emit(at, EventKind::Kill { target: first as i32, signal: Signal(second as i32) })
            }
            ProbeKind::Raise => {
                self.emit(at, EventKind::Kill { target: at.pid as i32, signal: Signal(first as i32) })
            }
            ProbeKind::RegisterExitHandler => self.on_register_exit_handler(at, record),
            ProbeKind::RegisterOnExit => self.register(at, record, Callback::ExitHandler, first),
            ProbeKind::ExitHandlerCall => {
                let call = self.exit_handler_call(at, second, first);
                self.enter_hook(at, handler_sp, call);
            }
            ProbeKind::RegisterForkHandlers => self.on_register_fork_handlers(at, record),
            ProbeKind::CreateThread => {
                self.calls(at).starting = Some(self.process(at).map.locate(third));
                self.register(at, record, Callback::ThreadRoutine, third);
            }
            ProbeKind::RoutineEnd => {
                if self.calls(at).end_routine() {
                    self.emit(at, EventKind::RoutineEnd);
                }
            }
            ProbeKind::CreateThreadKey => self.on_create_key(at, record, second),
            ProbeKind::DeleteThreadKey => self.on_delete_key(at, first as u32),
            ProbeKind::Setenv => self.on_environment_change(at, record, "setenv"),
            ProbeKind::Unsetenv => self.on_environment_change(at, record, "unsetenv"),
            ProbeKind::Putenv => self.on_environment_change(at, record, "putenv"),
            ProbeKind::ExecFailed => self.on_exec_failed(at, record),
            ProbeKind::ExitHandlerReturn
            | ProbeKind::Script
            | ProbeKind::BeforeMain
            | ProbeKind::LinkMapChanged
            | ProbeKind::Exec
            | ProbeKind::ExecAt
            | ProbeKind::ExecDescriptor
            | ProbeKind::Prctl
            | ProbeKind::SystemCall
            | ProbeKind::ExitHandlerChosen
            | ProbeKind::Opening
            | ProbeKind::OpenReturned
            | ProbeKind::ErrorPrinted
            | ProbeKind::StreamOutput
            | ProbeKind::RegisterUnownedForkHandlers
            | ProbeKind::Ptrace => {}
        }
        self.calls(at).script.clear();
    }

    fn enter(&mut self, at: Origin, record: &Record, call: Call) {
        let header = &record.header;
        let shape = match call {
            Call::Exit { .. } => Shape::Exit,
            _ => Shape::Function {
                pc: header.pc,
                caller: header.caller,
                reports_errors: matches!(
                    call,
                    Call::Dlopen { .. } | Call::Dlsym { .. } | Call::Dlclose { .. }
                ),
            },
        };
        self.calls(at).enter(header.sp, shape);
        let stack = self.stack_of(at, record);
        self.emit(at, EventKind::Enter { call, stack });
    }

    fn close_functions(&mut self, at: Origin, sp: u64, result: Option<u64>) {
        while let Some(event) = self.calls(at).leave_function(sp, result) {
            self.emit(at, event);
        }
    }

    fn enter_hook(&mut self, at: Origin, sp: u64, call: Call) {
        if let Call::Constructor { function, .. }
        | Call::Destructor { function, .. }
        | Call::ExitHandler { function, .. } = call
        {
            self.calls(at).enter(sp, Shape::Hook { function });
        }
        self.emit(at, EventKind::Enter { call, stack: None });
    }

    fn close_hook(&mut self, at: Origin, sp: u64) {
        self.abandon_left_calls(at, sp, None, None);
        self.close_functions(at, sp, None);
        if let Some(event) = self.calls(at).leave_hook(sp) {
            self.emit(at, event);
        }
    }

    fn on_mark(&mut self, at: Origin, sp: u64, mark: MarkValues) {
        if mark.finished > 0 {
            self.close_hook(at, sp);
        }
        if mark.is_destructor == 0 {
            self.process(at).output.forget_text();
        }
        let map = &self.process(at).map;
        let Some(library) = map.by_handle(mark.handle).map(|library| library.id).filter(|_| mark.next != 0)
        else {
            return;
        };
        let function = map.locate(mark.next);
        let call = if mark.is_destructor == 0 {
            Call::Constructor { library, function }
        } else {
            Call::Destructor { library, function }
        };
        self.enter_hook(at, sp, call);
    }

    fn on_loader_error(&mut self, at: Origin, record: &Record, message: Text) {
        self.process(at).output.add_error(&message);
        if self.calls(at).note_error(&message) {
            let stack = self.stack_of(at, record);
            self.emit(at, EventKind::LoaderError { message, stack });
        }
    }

    fn on_exec_failed(&mut self, at: Origin, record: &Record) {
        let [result, argument, index, pointer, ..] = record.header.values;
        let name = ["path", "argv", "envp"].get(argument.wrapping_sub(1) as usize);
        let index = if index == WHOLE_ARGUMENT { String::new() } else { format!("[{index}]") };
        let bad_pointer = name.map(|name| (format!("{name}{index}"), Address(pointer)));
        // A whole command line is easily given in place of the path.
        let path = self.secrets.command_line([record.texts[0]].into_iter()).remove(0);
        let (errno, stack) = ((result as i32).wrapping_neg(), self.stack_of(at, record));
        self.emit(at, EventKind::ExecFailed { path, errno, bad_pointer, stack });
    }

    fn on_environment_change(&mut self, at: Origin, record: &Record, function: &str) {
        let string = (record.probe.kind == ProbeKind::Putenv)
            .then(|| self.process(at).map.locate(record.header.values[0]));
        self.secrets.add(record.texts[0], record.texts[1]);
        let (name, stack) = (record.texts[0].into(), self.stack_of(at, record));
        self.emit(at, EventKind::ChangeEnvironment { function: function.into(), name, string, stack });
    }

    /// The call of a runtime's function, or of one that the user named.
    fn named_call(&mut self, at: Origin, record: &Record) -> Option<Call> {
        let library = self.process(at).map.locate(record.header.pc).library?;
        let (index, values @ [first, second, ..]) = (usize::from(record.probe.detail), record.header.values);
        Some(if record.probe.kind != ProbeKind::User {
            let function = runtimes::functions().nth(index)?;
            if function.role == Role::Abort {
                self.report_last_words(at);
            }
            Call::Runtime { function: function.name.into(), library, arguments: [first, second] }
        } else {
            let probe = self.user_probes.get(index)?;
            Call::Probed {
                function: probe.function.as_str().into(),
                library,
                arguments: values[..probe.argument_count].to_vec(),
            }
        })
    }
}
