//! Tells what a core shows in the order in which a trace would have.

use std::path::Path;

use ldtrace_model::event::EventKind;
use ldtrace_model::tables::Tables;
use ldtrace_model::trace::{CoreFacts, Head};

use super::command_line::exec_facts;
use super::dump::Dump;
use super::history::{History, Past, Told};
use super::objects::Finder;
use super::survey::Survey;
use super::{Error, Postmortem, Search, missing};
use crate::inject::leftover;
use crate::symbols::Symbolizer;

/// The symbolizer is given the files that were found.
pub fn read(path: &Path, search: &Search, symbolizer: &Symbolizer) -> Result<Postmortem, Error> {
    tell(&Dump::open(path)?, path, search, symbolizer, None, &Tables::default())
}

/// With a `past`, the events are those that follow it. What is new is added to a copy of `tables`.
pub(super) fn tell(
    dump: &Dump,
    path: &Path,
    search: &Search,
    symbolizer: &Symbolizer,
    past: Option<&Past>,
    tables: &Tables,
) -> Result<Postmortem, Error> {
    let (facts, mappings, pid) = (exec_facts(dump), dump.mappings(), dump.notes.pid);
    let finder = &Finder { dump, core_path: path, facts: &facts, search };
    if dump.live.is_none() {
        finder.prefetch();
    }
    let objects = &finder.objects()?;
    // A process that has run on since it was traced has only stale records.
    let ring = dump.live.is_none().then(|| leftover(dump, &mappings, pid, past.is_some())).flatten();
    let history = History { finder, objects, past, tables, ring: ring.as_ref() };
    let mut told = history.tell(&[]);
    let mut survey = Survey::of(dump, &mappings, &told.narrator, symbolizer);
    // Its unwind tables may lead further.
    if let Some(closed) = survey.closed_library(finder, objects, &told.narrator).filter(|_| past.is_none()) {
        symbolizer.use_files(closed.file.clone());
        told = history.tell(&[closed]);
        survey = Survey::of(dump, &mappings, &told.narrator, symbolizer);
    }

    let Told { mut narrator, earlier, recent } = told;
    survey.forget_doubtful_handle(&narrator);
    let outer_calls = survey.tell_calls(&mut narrator, &recent);
    let threads = survey.tell_end(&mut narrator, objects, symbolizer);
    let mut events = [earlier, outer_calls, recent, narrator.take_events()].concat();
    for (event, tick) in events.iter_mut().zip(1..) {
        event.time_ns = past.map_or(0, |past| past.time_ns).saturating_add(tick);
    }
    let command = events.iter().find_map(|event| match &event.kind {
        EventKind::Exec(program) => Some(program.arguments.clone()),
        _ => None,
    });
    Ok(Postmortem {
        head: Head {
            architecture: dump.machine.name.into(),
            command: command.unwrap_or_default(),
            root_pid: pid,
            core: Some(CoreFacts { is_fork: dump.notes.is_fork }),
            ..Head::default()
        },
        tables: narrator.into_tables(),
        events,
        path: path.into(),
        threads,
        is_truncated: dump.truncation().is_some(),
        not_seen: missing::not_seen(dump, objects, &survey.walks),
    })
}
