//! Whether each parallel runtime of a process is initialized.

use std::rc::Rc;

use ldtrace_model::event::Call;
use ldtrace_model::tables::LibraryId;
use ldtrace_probes::runtimes::{self, Function, Role, Runtime};

use super::libraries::Libraries;
use super::moment::Invocation;

#[derive(Clone, Debug)]
pub struct RuntimeState {
    pub runtime: &'static Runtime,
    pub library: LibraryId,
    /// The call that opened it, and when that returned.
    pub initialized: Option<(Rc<Invocation>, u64)>,
    /// The call that closed it, and when that returned, until it is initialized again.
    pub finalized: Option<(Rc<Invocation>, u64)>,
    pub late_use: Option<LateUse>,
    open_count: u32,
}

/// The first probed call or `dlsym` of something that must not be used after finalize.
#[derive(Clone, Debug)]
pub struct LateUse {
    pub call: Rc<Invocation>,
    pub has_returned: bool,
}

#[derive(Default)]
pub struct Runtimes {
    states: Vec<RuntimeState>,
    /// The latest call of each init function, in the order they were first called.
    pub inits: Vec<Rc<Invocation>>,
    pub abort: Option<Rc<Invocation>>,
}

impl Invocation {
    pub fn runtime_function(&self) -> Option<Function> {
        let Call::Runtime { function, .. } = &self.call else { return None };
        runtimes::function_named(&function.to_str())
    }

    /// A profiling wrapper and the real function are one call.
    fn outermost_runtime_function(&self) -> Option<Function> {
        let function = self.runtime_function()?;
        let mut outer = self.at.open_calls().filter_map(|outer| outer.runtime_function());
        (!outer.any(|outer| outer.runtime.name == function.runtime.name && outer.role == function.role))
            .then_some(function)
    }
}

impl Runtimes {
    pub fn iter(&self) -> impl Iterator<Item = &RuntimeState> {
        self.states.iter()
    }

    pub(super) fn inherited(&self) -> Self {
        Self {
            states: self
                .states
                .iter()
                .map(|state| RuntimeState { late_use: None, ..state.clone() })
                .collect(),
            ..Self::default()
        }
    }

    /// Returns whether this is a call that only a rank makes.
    pub(super) fn enter(&mut self, invocation: &Rc<Invocation>, libraries: &Libraries) -> bool {
        let (name, library) = match &invocation.call {
            Call::Runtime { function, library, .. } => (function, Some(*library)),
            Call::Dlsym { symbol, handle, .. } => (symbol, libraries.by_handle(*handle)),
            _ => return false,
        };
        for state in
            self.states.iter_mut().filter(|state| state.finalized.is_some() && Some(state.library) == library)
        {
            if state.runtime.forbids_after_finalize(&name.to_str()) {
                state.late_use.get_or_insert(LateUse { call: invocation.clone(), has_returned: false });
            }
        }
        let Some(function) = invocation.runtime_function() else { return false };
        match function.role {
            Role::Abort => _ = self.abort.get_or_insert(invocation.clone()),
            Role::Init => match self.inits.iter_mut().find(|init| init.call.name() == function.name) {
                Some(earlier) => *earlier = invocation.clone(),
                None => self.inits.push(invocation.clone()),
            },
            Role::Finalize | Role::Step | Role::Spawn => {}
        }
        function.role == Role::Init && function.runtime.makes_a_rank
    }

    pub(super) fn leave(&mut self, invocation: &Rc<Invocation>, result: Option<u64>, time_ns: u64) {
        for late in self.states.iter_mut().filter_map(|state| state.late_use.as_mut()) {
            late.has_returned |= Rc::ptr_eq(&late.call, invocation);
        }
        let (Some(Function { runtime, role, .. }), &Call::Runtime { library, .. }) =
            (invocation.outermost_runtime_function(), &invocation.call)
        else {
            return;
        };
        let index =
            self.states.iter().position(|state| state.runtime.name == runtime.name).unwrap_or_else(|| {
                self.states.push(RuntimeState {
                    runtime,
                    library,
                    initialized: None,
                    finalized: None,
                    late_use: None,
                    open_count: 0,
                });
                self.states.len() - 1
            });
        let state = &mut self.states[index];
        match role {
            Role::Init if result.is_none_or(|status| status as i32 == 0) => {
                if state.open_count == 0 {
                    (state.library, state.initialized) = (library, Some((invocation.clone(), time_ns)));
                    (state.finalized, state.late_use) = (None, None);
                }
                state.open_count = if runtime.counts_inits { state.open_count.saturating_add(1) } else { 1 };
            }
            Role::Finalize if state.open_count > 0 => {
                state.open_count -= 1;
                state.finalized = (state.open_count == 0).then(|| (invocation.clone(), time_ns));
            }
            _ => {}
        }
    }
}
