//! Tells what a core shows in the order in which a trace would have.

use std::path::Path;

use ldtrace_model::Address;
use ldtrace_model::event::{Action, Call, Ending, EventKind};
use ldtrace_model::tables::Library;
use ldtrace_model::trace::Head;

use super::calls::OpenCall;
use super::closed::Graveyard;
use super::command_line::exec_facts;
use super::dump::Dump;
use super::memory::CoreMemory;
use super::objects::{Finder, Object};
use super::signals::Arrival;
use super::threads::{Remains, Walk};
use super::{Error, Postmortem, Search, missing};
use crate::collect::Narrator;
use crate::procfs::Mapping;
use crate::symbols::{Names, Symbolizer};
use crate::unwind::Unwinder;

/// A library is mapped near the others, so an address further away than this was never one's.
const LIBRARY_REACH: u64 = 4 << 30;

/// What the stacks of a process show.
struct Survey {
    /// The thread that took the signal is first.
    walks: Vec<Walk>,
    calls: Vec<Vec<OpenCall>>,
    arrivals: Vec<Arrival>,
}

/// The symbolizer is given the files that were found.
pub fn read(path: &Path, search: &Search, symbolizer: &Symbolizer) -> Result<Postmortem, Error> {
    let dump = Dump::open(path)?;
    let (facts, mappings) = (exec_facts(&dump), dump.mappings());
    let finder = Finder { dump: &dump, core_path: path, facts: &facts, search };
    let objects = finder.objects()?;
    let begin = |closed: &[Object]| {
        symbolizer.use_files(objects.iter().chain(closed).filter_map(|object| object.file.clone()));
        let mut narrator = Narrator::new(dump.notes.pid, &facts);
        tell_loads(&mut narrator, &objects, closed);
        let survey = Survey::of(&dump, &mappings, &narrator, symbolizer);
        (narrator, survey)
    };
    let (mut narrator, mut survey) = begin(&[]);
    // Their unwind tables may lead further.
    let closed = survey.closed_libraries(&finder, &objects, &mappings);
    if !closed.is_empty() {
        (narrator, survey) = begin(&closed);
    }

    let not_seen = missing::not_seen(&dump, &objects, &survey.walks);
    let threads = survey.walks.iter().map(|walk| (walk.tid, narrator.intern(walk.stack.clone()))).collect();
    survey.tell(&mut narrator, &dump, &mappings);
    let (tables, events) = narrator.finish();
    let command = events.iter().find_map(|event| match &event.kind {
        EventKind::Exec(program) => Some(program.arguments.clone()),
        _ => None,
    });
    let head = Head {
        architecture: dump.machine.name.into(),
        command: command.unwrap_or_default(),
        root_pid: dump.notes.pid,
        ..Head::default()
    };
    let is_truncated = dump.truncation().is_some();
    Ok(Postmortem { head, tables, events, path: path.into(), threads, is_truncated, not_seen })
}

/// The program comes first, and then those that have gone, since others may have taken their places.
fn tell_loads(narrator: &mut Narrator, objects: &[Object], closed: &[Object]) {
    let load = |narrator: &mut Narrator, object: &Object| {
        let library = Library {
            name: object.name.clone(),
            path: object.path.clone(),
            identity: None,
            bias: object.bias,
            range: Address(object.range.start)..Address(object.range.end),
            handle: Address(object.handle),
        };
        narrator.load(library, object.file.clone());
    };
    load(narrator, &objects[0]);
    for object in closed {
        load(narrator, object);
        narrator.unload(object.handle);
    }
    objects[1..].iter().for_each(|object| load(narrator, object));
}

impl Survey {
    fn of(dump: &Dump, mappings: &[Mapping], narrator: &Narrator, names: &dyn Names) -> Self {
        let map = narrator.map();
        let memory = CoreMemory { dump, map: &map };
        let remains =
            Remains { dump, memory: &memory, mappings, map: &map, tables: narrator.tables(), names };
        let mut unwinder = Unwinder::default();
        let threads = dump.notes.threads.iter();
        let walks: Vec<_> =
            threads.map(|thread| remains.walk(thread.tid, thread.registers, &mut unwinder)).collect();
        let calls = walks.iter().map(|walk| remains.open_calls(walk)).collect();
        Self { calls, arrivals: remains.arrivals(&walks[0]), walks }
    }

    /// Those whose handle the signalled thread was using, or whose former place it faulted at.
    fn closed_libraries(&self, finder: &Finder, objects: &[Object], mappings: &[Mapping]) -> Vec<Object> {
        let handle = self.calls[0].last().and_then(|open| match open.call {
            Call::Dlsym { handle, .. } | Call::Dlclose { handle } => Some(handle.0),
            _ => None,
        });
        let fault = self.arrivals.first().filter(|first| first.info.code > 0).map(|first| first.info.address);
        let address = fault.filter(|&address| {
            objects[1..].iter().any(|object| object.range.start.abs_diff(address) < LIBRARY_REACH)
                && !mappings.iter().any(|mapping| mapping.range.contains(&address))
        });
        let graveyard = handle.or(address).and_then(|_| Graveyard::new(finder, objects));
        let found = graveyard.and_then(|graveyard| {
            handle.and_then(|handle| graveyard.by_handle(handle)).or_else(|| graveyard.by_address(address?))
        });
        found.into_iter().collect()
    }

    fn tell(self, narrator: &mut Narrator, dump: &Dump, mappings: &[Mapping]) {
        // The signalled thread's calls come last, as whatever the others had begun came before its fault.
        for (walk, calls) in self.walks.iter().zip(self.calls).rev() {
            for OpenCall { call, frame } in calls {
                let is_hook = matches!(
                    call,
                    Call::Constructor { .. } | Call::Destructor { .. } | Call::ExitHandler { .. }
                );
                let stack = (!is_hook).then(|| narrator.intern(walk.stack_from(frame)));
                narrator.tell(walk.tid, EventKind::Enter { call, stack });
            }
        }
        let (tid, map) = (self.walks[0].tid, narrator.map());
        let mut is_handled = false;
        for Arrival { info, registers, handler } in self.arrivals {
            if std::mem::replace(&mut is_handled, handler.is_some()) || is_handled {
                let action = handler.map_or(Action::Default, Action::Handler);
                narrator.tell(tid, EventKind::SetHandler { signal: info.signal, action, stack: None });
            }
            narrator.signal(tid, info, &registers, &CoreMemory { dump, map: &map }, mappings);
        }
        if let Some(signal) = dump.notes.signal {
            narrator.tell(dump.notes.pid, EventKind::Exit(Ending::Signal(signal)));
        }
    }
}
