//! What each of the recorder's records means.

use std::rc::Rc;

use ldtrace_model::event::{Action, Call, EventKind};
use ldtrace_model::signal::Signal;
use ldtrace_model::tables::StackId;
use ldtrace_model::{Address, Text};
use ldtrace_probes::layout::MarkValues;
use ldtrace_probes::probe::ProbeKind;
use ldtrace_probes::runtimes;

use super::calls::Shape;
use super::{Collector, Origin};
use crate::inject::Record;
use crate::memory::Memory;
use crate::{arch, glibc};

impl Collector {
    pub(super) fn on_record(&mut self, record: &Record) {
        let at = self.origin(record.writer, record.header.time_ns);
        let [first, second, third, ..] = record.header.values;
        let (kind, sp) = (record.probe.kind, record.header.sp);
        // The handler's own frame is below the probe by the return address that its call pushes.
        let handler_sp = sp.wrapping_sub(arch::CALL_PUSH_BYTES);
        if kind == ProbeKind::ExitHandlerReturn {
            return self.close_hook(at, handler_sp);
        }
        let stack = record.stack().map(|(_, memory)| memory);
        self.abandon_left_calls(at, sp, Some(record.header.pc), stack.as_ref().map(|memory| memory as _));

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
            ProbeKind::Runtime => {
                let function = runtimes::functions().nth(record.probe.detail.into());
                if let Some((function, library)) =
                    function.zip(self.process(at).map.locate(record.header.pc).library)
                {
                    self.enter(
                        at,
                        record,
                        Call::Runtime { function: function.name.into(), library, arguments: [first, second] },
                    );
                }
            }
            ProbeKind::ImmediateExit if self.calls(at).is_exiting() => {}
            ProbeKind::Exit | ProbeKind::ImmediateExit => {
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
            ProbeKind::LoaderError | ProbeKind::LoaderException => {
                let message = glibc::error_text(record.texts[0], record.texts[1], first as i32);
                if self.calls(at).note_error(&message) {
                    let stack = self.stack_of(at, record);
                    self.emit(at, EventKind::LoaderError { message, stack });
                }
            }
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
            ProbeKind::RegisterExitHandler => {
                _ = Rc::make_mut(&mut self.process(at).exit_handlers).insert((first, second), third)
            }
            ProbeKind::ExitHandlerCall => self.on_exit_handler(at, handler_sp, second, first),
            ProbeKind::ExitHandlerReturn | ProbeKind::LinkMapChanged | ProbeKind::Ptrace => {}
        }
    }

    pub(super) fn stack_of(&mut self, at: Origin, record: &Record) -> Option<StackId> {
        let (registers, memory) = record.stack()?;
        let unwound = self.unwinder.unwind(registers, &memory, &*self.processes.get(&at.pid)?.map);
        Some(self.intern(unwound.stack))
    }

    pub(super) fn abandon_left_calls(
        &mut self,
        at: Origin,
        sp: u64,
        entering: Option<u64>,
        stack: Option<&dyn Memory>,
    ) {
        for _ in 0..self.calls(at).drop_left(sp, entering, stack) {
            self.emit(at, EventKind::Abandon);
        }
    }

    fn enter(&mut self, at: Origin, record: &Record, call: Call) {
        let header = &record.header;
        let shape = match call {
            Call::Exit { .. } => Shape::Exit,
            _ => Shape::Function {
                pc: header.pc,
                caller: header.caller,
                reports_errors: !matches!(call, Call::Runtime { .. }),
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
        self.calls(at).enter(sp, Shape::Hook);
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

    fn on_exit_handler(&mut self, at: Origin, sp: u64, function: u64, argument: u64) {
        let process = self.process(at);
        let registered_by = Rc::make_mut(&mut process.exit_handlers).remove(&(function, argument));
        let function = process.map.locate(function);
        let owner = registered_by.and_then(|handle| process.map.locate(handle).library).or(function.library);
        self.enter_hook(at, sp, Call::ExitHandler { owner, function });
    }
}
