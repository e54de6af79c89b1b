//! The numbers in events that refer to the tables.

use std::sync::Arc;

use super::{
    Access, Action, Binding, Call, Callback, Delivery, EventKind, FaultDetail, Snapshot, Stall, Wait,
};
use crate::tables::{LibraryId, Location, StackId};

/// A number in an event that only the tables can explain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reference {
    Library(LibraryId),
    Stack(StackId),
}

/// Of `&Option` and `&mut Option` alike.
fn inside<T: IntoIterator>(option: T) -> Option<T::Item> {
    option.into_iter().next()
}

// Each macro serves both `&EventKind` and `&mut EventKind`. `$open` reaches into an `Arc` in the same way.

macro_rules! stack_of {
    ($event:expr, $open:path) => {
        match $event {
            Self::Load { stack, .. }
            | Self::Enter { stack, .. }
            | Self::LoaderError { stack, .. }
            | Self::SetHandler { stack, .. }
            | Self::Register { stack, .. }
            | Self::ChangeEnvironment { stack, .. }
            | Self::ExecFailed { stack, .. } => inside(stack),
            Self::Stall(Stall { stack, .. }) => Some(stack),
            Self::Signal(delivery) => {
                let Delivery { snapshot, .. } = $open(delivery);
                inside(snapshot).map(|Snapshot { stack, .. }| stack)
            }
            Self::LastStack(snapshot) => {
                let Snapshot { stack, .. } = $open(snapshot);
                Some(stack)
            }
            _ => None,
        }
    };
}

macro_rules! for_each_library {
    ($event:expr, $open:path, $unbox:path, $visit:expr) => {{
        let mut visit = $visit;
        let libraries = match $event {
            Self::Load { library, .. } | Self::Unload { library } => [Some(library), None, None],
            Self::Enter { call, .. } => match call {
                Call::Constructor { library, function: Location { library: holder, .. } }
                | Call::Destructor { library, function: Location { library: holder, .. } } => {
                    [Some(library), inside(holder), None]
                }
                Call::ExitHandler { owner, function: Location { library, .. }, object } => {
                    let holder = inside(object).and_then(|Location { library, .. }| inside(library));
                    [inside(owner), inside(library), holder]
                }
                Call::Runtime { library, .. } | Call::Probed { library, .. } => [Some(library), None, None],
                _ => [None, None, None],
            },
            Self::Register {
                callback: Callback::ForkHandler { owner, .. },
                target: Location { library, .. },
                ..
            } => [inside(owner), inside(library), None],
            Self::SetHandler { action: Action::Handler(target), .. }
            | Self::Register { target, .. }
            | Self::ChangeEnvironment { string: Some(target), .. }
            | Self::Stall(Stall {
                wait: Wait::Lock { lock: target, .. } | Wait::Wakeup { word: target },
                ..
            }) => {
                let Location { library, .. } = target;
                [inside(library), None, None]
            }
            Self::Signal(delivery) => {
                let Delivery { fault, .. } = $open(delivery);
                let accessed =
                    inside(fault).map($unbox).and_then(|FaultDetail { changed_files, access, .. }| {
                        for (library, _) in changed_files {
                            visit(library);
                        }
                        inside(access)
                    });
                [
                    accessed.and_then(|Access { location: Location { library, .. }, .. }| inside(library)),
                    None,
                    None,
                ]
            }
            Self::Bindings(bindings) => {
                for Binding { referrer, winner, intended, .. } in $open(bindings) {
                    [referrer, winner, intended].into_iter().for_each(&mut visit);
                }
                [None, None, None]
            }
            _ => [None, None, None],
        };
        libraries.into_iter().flatten().for_each(visit)
    }};
}

impl EventKind {
    pub fn stack(&self) -> Option<StackId> {
        stack_of!(self, Arc::as_ref).copied()
    }

    pub fn for_each_reference(&self, mut visit: impl FnMut(Reference)) {
        for_each_library!(self, Arc::as_ref, Box::as_ref, |id: &LibraryId| visit(Reference::Library(*id)));
        self.stack().map(Reference::Stack).into_iter().for_each(visit);
    }

    /// For joining traces, each of which numbers its libraries and stacks from zero.
    pub fn renumber(&mut self, library: impl Fn(LibraryId) -> LibraryId, stack: impl Fn(StackId) -> StackId) {
        for_each_library!(self, Arc::make_mut, Box::as_mut, |id: &mut LibraryId| *id = library(*id));
        if let Some(id) = stack_of!(self, Arc::make_mut) {
            *id = stack(*id);
        }
    }
}
