//! When something happened, and inside which calls.

use std::rc::Rc;

use ldtrace_model::Tid;
use ldtrace_model::event::Call;
use ldtrace_model::tables::StackId;

use super::forget::Mentions;

/// Deeper nesting is runaway recursion, and is only counted.
const MAX_DEPTH: usize = 256;

#[derive(Clone, Debug, Default)]
pub struct Moment {
    pub time_ns: u64,
    pub tid: Tid,
    pub stack: Option<StackId>,
    /// The innermost call that was open on the thread.
    pub within: Option<Rc<Invocation>>,
    pub _mentions: Option<Mentions>,
}

#[derive(Debug)]
pub struct Invocation {
    pub call: Call,
    pub at: Moment,
}

impl Moment {
    /// Innermost first.
    pub fn open_calls(&self) -> impl Iterator<Item = &Rc<Invocation>> {
        std::iter::successors(self.within.as_ref(), |invocation| invocation.at.within.as_ref())
    }

    pub fn is_inside(&self, invocation: &Rc<Invocation>) -> bool {
        self.open_calls().any(|open| Rc::ptr_eq(open, invocation))
    }
}

/// The open calls of one thread.
#[derive(Clone, Default)]
pub(super) struct CallStack {
    pub innermost: Option<Rc<Invocation>>,
    pub depth: usize,
}

impl CallStack {
    pub fn enter(&mut self, invocation: &Rc<Invocation>) {
        self.depth += 1;
        if self.depth <= MAX_DEPTH {
            self.innermost = Some(invocation.clone());
        }
    }

    pub fn leave(&mut self) -> Option<Rc<Invocation>> {
        self.depth = self.depth.checked_sub(1)?;
        let left = self.innermost.take_if(|_| self.depth < MAX_DEPTH)?;
        self.innermost = left.at.within.clone();
        Some(left)
    }
}
