//! The numbers in events that refer to the tables.

use std::sync::Arc;

use super::{Action, Call, Callback, EventKind, Stall, Wait};
use crate::tables::{LibraryId, StackId};

/// A number in an event that only the tables can explain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reference {
    Library(LibraryId),
    Stack(StackId),
}

impl EventKind {
    pub fn stack(&self) -> Option<StackId> {
        match self {
            Self::Load { stack, .. }
            | Self::Enter { stack, .. }
            | Self::LoaderError { stack, .. }
            | Self::SetHandler { stack, .. }
            | Self::Register { stack, .. }
            | Self::ChangeEnvironment { stack, .. }
            | Self::ExecFailed { stack, .. } => *stack,
            Self::Stall(stall) => Some(stall.stack),
            Self::Signal(delivery) => delivery.snapshot.as_ref().map(|snapshot| snapshot.stack),
            Self::LastStack(snapshot) => Some(snapshot.stack),
            _ => None,
        }
    }

    pub fn for_each_reference(&self, mut visit: impl FnMut(Reference)) {
        self.clone().for_each_library(|library| visit(Reference::Library(*library)));
        self.stack().map(Reference::Stack).into_iter().for_each(visit);
    }

    /// For joining traces, each of which numbers its libraries and stacks from zero.
    pub fn renumber(&mut self, library: impl Fn(LibraryId) -> LibraryId, stack: impl Fn(StackId) -> StackId) {
        self.for_each_library(|id| *id = library(*id));
        let id = match self {
            Self::Load { stack, .. }
            | Self::Enter { stack, .. }
            | Self::LoaderError { stack, .. }
            | Self::SetHandler { stack, .. }
            | Self::Register { stack, .. }
            | Self::ChangeEnvironment { stack, .. }
            | Self::ExecFailed { stack, .. } => stack.as_mut(),
            Self::Stall(stall) => Some(&mut stall.stack),
            Self::Signal(delivery) => {
                Arc::make_mut(delivery).snapshot.as_mut().map(|snapshot| &mut snapshot.stack)
            }
            Self::LastStack(snapshot) => Some(&mut Arc::make_mut(snapshot).stack),
            _ => None,
        };
        id.into_iter().for_each(|id| *id = stack(*id));
    }

    fn for_each_library(&mut self, mut visit: impl FnMut(&mut LibraryId)) {
        let libraries = match self {
            Self::Load { library, .. } | Self::Unload { library } => [Some(library), None, None],
            Self::Enter { call, .. } => match call {
                Call::Constructor { library, function } | Call::Destructor { library, function } => {
                    [Some(library), function.library.as_mut(), None]
                }
                Call::ExitHandler { owner, function, object } => [
                    owner.as_mut(),
                    function.library.as_mut(),
                    object.as_mut().and_then(|it| it.library.as_mut()),
                ],
                Call::Runtime { library, .. } | Call::Probed { library, .. } => [Some(library), None, None],
                _ => return,
            },
            Self::Register { callback: Callback::ForkHandler { owner, .. }, target, .. } => {
                [owner.as_mut(), target.library.as_mut(), None]
            }
            Self::SetHandler { action: Action::Handler(target), .. }
            | Self::Register { target, .. }
            | Self::ChangeEnvironment { string: Some(target), .. }
            | Self::Stall(Stall {
                wait: Wait::Lock { lock: target, .. } | Wait::Wakeup { word: target },
                ..
            }) => [target.library.as_mut(), None, None],
            Self::Signal(delivery) => {
                let Some(fault) = &mut Arc::make_mut(delivery).fault else { return };
                fault.changed_files.iter_mut().for_each(|(library, _)| visit(library));
                [fault.access.as_mut().and_then(|access| access.location.library.as_mut()), None, None]
            }
            Self::Bindings(bindings) => {
                let each = Arc::make_mut(bindings).iter_mut();
                return each
                    .flat_map(|it| [&mut it.referrer, &mut it.winner, &mut it.intended])
                    .for_each(visit);
            }
            _ => return,
        };
        libraries.into_iter().flatten().for_each(visit);
    }
}
