//! Pairs the entries and returns of one thread.
//!
//! They are paired by stack pointer, since an exception or `longjmp` skips returns, and a tail that two
//! functions share returns for callers that were never probed.

use ldtrace_model::Text;
use ldtrace_model::event::EventKind;

use ldtrace_model::tables::{Location, ScriptFrame};

/// A stack pointer further away than this is on another stack, such as a signal handler's.
const SAME_STACK_REACH: u64 = 256 << 10;
/// How many of the innermost calls are checked for having been left, which bounds runaway recursion.
const CHECKED_CALLS: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// A probed function, with its entry's address and its return address.
    Function {
        pc: u64,
        caller: u64,
        reports_errors: bool,
    },
    /// A constructor, destructor or exit handler, which is seen from its caller.
    Hook {
        function: Location,
    },
    Exit,
}

#[derive(Clone)]
struct OpenCall {
    /// At its entry.
    sp: u64,
    shape: Shape,
    error: Option<Text>,
}

#[derive(Clone, Default)]
pub struct OpenCalls {
    calls: Vec<OpenCall>,
    /// An error is raised again by each layer that it passes.
    last_error: Option<Text>,
    /// What the thread was started with, until that is over.
    pub routine: Option<Location>,
    /// The routine of the thread that this one is about to start.
    pub starting: Option<Location>,
    routine_has_ended: bool,
    /// The Python frames that go with the thread's next record.
    pub script: Vec<ScriptFrame>,
}

impl OpenCalls {
    /// Returns how many calls the thread has evidently left. `return_address` is that of whichever call is now open
    /// with a given stack pointer, if that is known.
    pub fn drop_left(
        &mut self,
        sp: u64,
        entering: Option<u64>,
        mut return_address: impl FnMut(u64) -> Option<u64>,
    ) -> usize {
        let was_left = |call: &OpenCall| {
            let is_above = sp > call.sp && sp - call.sp < SAME_STACK_REACH;
            let Shape::Function { pc, caller, .. } = call.shape else { return is_above };
            let is_entered_again = sp == call.sp && entering == Some(pc);
            is_above || is_entered_again || return_address(call.sp).is_some_and(|address| address != caller)
        };
        let checked = self.calls.len().saturating_sub(CHECKED_CALLS);
        let first_left = self.calls[checked..].iter().position(was_left);
        first_left.map_or(0, |index| self.calls.drain(checked + index..).count())
    }

    pub fn enter(&mut self, sp: u64, shape: Shape) {
        self.calls.push(OpenCall { sp, shape, error: None });
        self.last_error = None;
    }

    /// Call it until it returns `None`: functions that tail-call each other share one return.
    pub fn leave_function(&mut self, sp: u64, result: Option<u64>) -> Option<EventKind> {
        let call = self.calls.pop_if(|call| call.sp == sp && matches!(call.shape, Shape::Function { .. }))?;
        Some(EventKind::Return { result, error: call.error })
    }

    pub fn leave_hook(&mut self, sp: u64) -> Option<EventKind> {
        let left = self.calls.pop_if(|call| call.sp == sp && matches!(call.shape, Shape::Hook { .. }));
        left.map(|_| EventKind::Return { result: None, error: None })
    }

    /// The open hook that was entered with this stack pointer.
    pub fn hook_at(&self, sp: u64) -> Option<Location> {
        self.calls.iter().rev().take(CHECKED_CALLS).find_map(|call| match call.shape {
            Shape::Hook { function } if call.sp == sp => Some(function),
            _ => None,
        })
    }

    pub fn is_exiting(&self) -> bool {
        self.calls.last().is_some_and(|call| call.shape == Shape::Exit)
    }

    /// Returns whether that is news. `exit` passes the same probe.
    pub fn end_routine(&mut self) -> bool {
        let is_news = !self.is_exiting() && !std::mem::replace(&mut self.routine_has_ended, true);
        self.routine.take_if(|_| is_news);
        is_news
    }

    /// Returns whether the error is news that no call will return.
    pub fn note_error(&mut self, error: &Text) -> bool {
        match self.calls.last_mut() {
            Some(call @ OpenCall { shape: Shape::Function { reports_errors: true, .. }, .. }) => {
                call.error = Some(error.clone());
                false
            }
            _ => self.last_error.replace(error.clone()).as_ref() != Some(error),
        }
    }
}
