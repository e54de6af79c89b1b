//! The loads and lookups of a process that failed. Most are harmless probing.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use ldtrace_model::Text;
use ldtrace_model::event::{Call, EventKind, LastWords, MissingInterpreter};

use super::moment::{Invocation, Moment};

const MAX_KEPT: usize = 256;
const MAX_SEARCHES: usize = 4096;

pub struct LoaderFailure {
    /// `None` at start-up, in lazy binding, and in libc's own loads.
    pub call: Option<Rc<Invocation>>,
    pub at: Moment,
    pub error: Text,
    /// Each path that the loader tried meanwhile, with its errno.
    pub searches: Vec<(Text, i32)>,
}

/// Each list keeps its latest, oldest first.
#[derive(Default)]
pub struct LoaderErrors {
    pub loads: VecDeque<LoaderFailure>,
    pub lookups: VecDeque<LoaderFailure>,
    /// Every `dlopen`, and whether it succeeded.
    pub opens: VecDeque<(Rc<Invocation>, bool)>,
    /// A `dlopen` that an exception or `longjmp` left.
    pub abandoned: Option<Rc<Invocation>>,
    pub last_words: LastWords,
    /// No constructor has run and no `dlopen` has returned since the last of the loads.
    pub is_last_unanswered: bool,
    pub has_changed_search_path: bool,
    /// Of the last `execve` that failed for want of one.
    pub missing_interpreter: Option<(Arc<MissingInterpreter>, Moment)>,
    /// The last program that was sought by a name that ends in a carriage return.
    pub sought_with_return: Option<(Text, Moment)>,
    searches: Vec<(Text, i32)>,
}

fn push<T>(list: &mut VecDeque<T>, item: T) {
    if list.len() == MAX_KEPT {
        list.pop_front();
    }
    list.push_back(item);
}

impl LoaderErrors {
    /// `left` is the call that the event closed.
    pub(super) fn apply(&mut self, event: &EventKind, at: &Moment, left: Option<&Rc<Invocation>>) {
        match (event, left.map(|left| (left, &left.call))) {
            (EventKind::Search { path, errno }, _) if self.searches.len() < MAX_SEARCHES => {
                self.searches.push((path.clone(), *errno))
            }
            (EventKind::Enter { call: Call::Constructor { .. }, .. }, _) => {
                self.searches.clear();
                self.is_last_unanswered = false;
            }
            (EventKind::LoaderError { message, .. }, _) => {
                let searches = std::mem::take(&mut self.searches);
                push(
                    &mut self.loads,
                    LoaderFailure { call: None, at: at.clone(), error: message.clone(), searches },
                );
                self.is_last_unanswered = true;
            }
            (EventKind::Return { result, error }, Some((call, Call::Dlopen { .. } | Call::Dlsym { .. }))) => {
                let is_load = matches!(call.call, Call::Dlopen { .. });
                let searches = if is_load { std::mem::take(&mut self.searches) } else { Vec::new() };
                if is_load {
                    push(&mut self.opens, (call.clone(), *result != Some(0)));
                    self.is_last_unanswered = false;
                }
                if let Some(error) = error.clone().filter(|_| *result == Some(0)) {
                    let failure =
                        LoaderFailure { call: Some(call.clone()), at: call.at.clone(), error, searches };
                    push(if is_load { &mut self.loads } else { &mut self.lookups }, failure);
                }
            }
            (EventKind::Abandon, Some((call, Call::Dlopen { .. }))) => {
                _ = self.abandoned.get_or_insert(call.clone())
            }
            (EventKind::MissingInterpreter(missing), _) => {
                self.missing_interpreter = Some((missing.clone(), at.clone()))
            }
            (EventKind::ExecFailed { path, errno: libc::ENOENT, .. }, _)
                if path.as_bytes().ends_with(b"\r") =>
            {
                self.sought_with_return = Some((path.clone(), at.clone()))
            }
            (EventKind::ChangeEnvironment { name, .. }, _) => {
                self.has_changed_search_path |= name.as_bytes() == b"LD_LIBRARY_PATH"
            }
            (EventKind::LastWords(words), _) => {
                self.last_words.loader_errors.extend(words.loader_errors.iter().cloned());
                self.last_words.named_errors.extend(words.named_errors.iter().cloned());
                self.last_words.may_follow_failed_load |=
                    words.may_follow_failed_load && self.last_words.exception.is_none();
                self.last_words.exception = self.last_words.exception.take().or(words.exception.clone());
            }
            _ => {}
        }
    }
}
