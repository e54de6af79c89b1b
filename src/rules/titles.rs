//! How a finding's sentences name frames, calls and processes.

use std::borrow::Cow;

use ldtrace_model::event::{Call, dlopen_flag_names};
use ldtrace_model::tables::{Frame, Location};
use ldtrace_model::words::brief_name;
use ldtrace_model::{Address, Pid};

use super::frames;
use super::scene::Scene;
use crate::replay::{Invocation, Moment};

/// Leaves room in a summary for the library and the cause.
pub const MAX_TITLE_NAME_CHARS: usize = 60;

impl Scene<'_> {
    /// `function (library)`.
    pub fn title(&self, frame: Frame) -> String {
        let mut named = frames::without_source(frame, self.tables, self.names);
        named.function = named.function.map(|name| brief_name(&name, MAX_TITLE_NAME_CHARS));
        named.title()
    }

    pub fn title_at(&self, location: Location) -> String {
        self.title(Frame::at(location))
    }

    pub fn title_or_program(&self, frame: Option<Frame>) -> String {
        frame.map_or_else(|| self.process.name(), |frame| self.title(frame))
    }

    pub fn caller_title(&self, call: &Invocation) -> String {
        self.actor(self.caller_of(call), &call.at)
    }

    /// A frame's title, or the Python line that it only works for.
    pub fn actor(&self, frame: Option<Frame>, at: &Moment) -> String {
        match frame.filter(|frame| !frame.location.library.is_some_and(|library| self.is_machinery(library)))
        {
            Some(own) => self.title(own),
            None => self
                .script_line(at)
                .unwrap_or_else(|| self.title_or_program(frame.filter(|&it| self.function(it).is_some()))),
        }
    }

    /// Who was at work at that moment, leaving out libc and the inline parts of the C++ library.
    pub fn actor_at(&self, at: &Moment) -> String {
        let frame = self.own_frames(at).find(|&frame| !self.is_standard_template(frame));
        self.actor(frame.or(self.own_frames(at).next()), at)
    }

    /// A call as its programmer would know it.
    pub fn call_text(&self, call: &Call) -> String {
        let handle_name = |handle: Address| {
            self.libraries().by_handle(handle).map_or(handle.to_string(), |id| self.library_name(id))
        };
        match call {
            Call::Dlopen { path, flags, .. } => {
                format!("{}(\"{path}\", {})", call.name(), dlopen_flag_names(*flags))
            }
            Call::Dlsym { symbol, .. } => format!("{}(\"{symbol}\")", call.name()),
            // A stack does not show these arguments.
            Call::Dlclose { handle: Address(0) } | Call::Exit { .. } if self.head.is_inferred() => {
                call.name().into()
            }
            Call::Dlclose { handle } => format!("dlclose({})", handle_name(*handle)),
            Call::Constructor { function, .. }
            | Call::Destructor { function, .. }
            | Call::ExitHandler { function, .. } => {
                format!("{} {}", call.name(), self.title_at(*function))
            }
            Call::Exit { status, .. } => format!("{}({status})", call.name()),
            Call::Runtime { .. } | Call::Fork | Call::Probed { .. } => {
                ldtrace_probes::runtimes::public_name(&call.name()).to_owned()
            }
        }
    }

    /// The name of the job's process with this pid.
    pub fn process_name(&self, pid: Pid) -> Cow<'static, str> {
        self.job
            .last_with_pid(pid)
            .map_or("a process outside the job".into(), |process| process.name().into())
    }
}
