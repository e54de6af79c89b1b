//! What a process was doing during its start-up, and from when to when.

use std::ops::Range;

use ldtrace_model::event::{Call, EventKind};
use ldtrace_model::tables::Location;
use ldtrace_model::timeline::{Class, RowId, first_after, last_before};
use ldtrace_probes::runtimes::{self, Role};
use rustc_hash::FxHashMap;

use super::python;
use crate::history::{History, Run, Stint};

pub struct Interval {
    pub activity: Activity,
    /// A library's path, a function or a Python module.
    pub name: String,
    pub times: Range<u64>,
    pub thread: u32,
    pub parent: Option<usize>,
    pub self_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Program,
    Import,
    Exec,
    /// Its own time is mostly relocation, which the loader does for all of one request together.
    Load,
    Search,
    Mapping,
    Constructor(Location),
    Lookup,
    Close,
    Runtime,
}

impl Interval {
    pub fn new(activity: Activity, name: String, times: Range<u64>, thread: u32) -> Self {
        Self { activity, name, times, thread, parent: None, self_ns: 0 }
    }
}

/// From the exec to the end of the last load, constructor or init call that comes before any shutting down.
pub fn start_up(run: &Run, stint: &Stint) -> Range<u64> {
    let start = run.time_of(stint.first_own_row);
    let mut end = start;
    for &row in stint.own_rows() {
        let span = run.timeline.span(row);
        let call =
            matches!(span.class, Class::Runtime | Class::OtherCall).then(|| run.call_at(row)).flatten();
        let function = call.as_ref().and_then(|call| runtimes::function_named(&call.name()));
        let is_shutdown = matches!(call, Some(Call::Exit { .. }))
            || function
                .is_some_and(|it| it.runtime.makes_a_rank && matches!(it.role, Role::Finalize | Role::Abort));
        if is_shutdown && span.time_ns >= end {
            break;
        }
        if matches!(span.class, Class::Search | Class::Load | Class::Open | Class::Constructor)
            || function.is_some_and(|it| it.role == Role::Init)
        {
            end = end.max(span.end_ns);
        }
    }
    start..end
}

/// The first is the whole.
pub fn of(run: &Run, stint: &Stint) -> Vec<Interval> {
    let (whole, history) = (start_up(run, stint), History::of(run, stint));
    let main_thread = run.timeline.span(stint.first_own_row).thread;
    let mut intervals = vec![Interval::new(Activity::Program, stint.name(), whole.clone(), main_thread)];
    intervals.extend(python::imports(run, stint, whole.end));
    intervals.extend(start_of_program(&history).into_iter().flatten());
    intervals.extend(calls(&history).into_iter().chain(searches(&history)));
    intervals.retain(|it| it.activity == Activity::Program || whole.contains(&it.times.start));
    intervals.iter_mut().for_each(|it| it.times.end = it.times.end.clamp(it.times.start, whole.end));
    intervals
}

fn start_of_program(history: &History) -> Option<[Interval; 2]> {
    let (run, rows) = (history.run, history.stint.own_rows());
    let spans = rows.iter().map(|&row| run.timeline.span(row));
    let (exec, loaded) = (run.timeline.span(rows[0]), run.time_of(history.objects.first()?.loaded));
    let is_loading = |class| matches!(class, Class::Exec | Class::Load | Class::Search | Class::Other);
    let end = spans.clone().find(|span| !is_loading(span.class)).or(spans.clone().next_back())?.time_ns;
    let intervals = [(Activity::Exec, exec.time_ns..loaded), (Activity::Load, loaded..end)];
    let intervals =
        intervals.map(|(activity, times)| Interval::new(activity, history.path_of(0), times, exec.thread));
    (exec.class == Class::Exec).then_some(intervals)
}

fn calls(history: &History) -> Vec<Interval> {
    let run = history.run;
    let path = |library| run.tables.library(library).path.to_string();
    // A `dlopen` that never returned gave no handle, but it is known what it had loaded.
    let roots: FxHashMap<_, _> = history.requests.iter().filter_map(|it| Some((it.row, it.root?))).collect();
    let calls = history.stint.own_rows().iter().filter_map(|&row| {
        let span = run.timeline.span(row);
        let library = || span.library.map(path);
        let (activity, name) = match span.class.is_call().then(|| run.call_at(row))?? {
            Call::Dlopen { path, .. } => (
                Activity::Load,
                roots.get(&row).map_or_else(|| path.to_string(), |&root| history.path_of(root)),
            ),
            Call::Dlsym { .. } => (Activity::Lookup, library().unwrap_or_default()),
            Call::Dlclose { .. } => (Activity::Close, library().unwrap_or_default()),
            Call::Constructor { library, function } => (Activity::Constructor(function), path(library)),
            call @ Call::Runtime { .. } => {
                (Activity::Runtime, runtimes::public_name(&call.name()).to_owned())
            }
            _ => return None,
        };
        Some(Interval::new(activity, name, span.time_ns..span.end_ns, span.thread))
    });
    calls.collect()
}

/// When the row before it on its thread was, if the loader did nothing but one `open` between the two.
pub fn start_of_try(run: &Run, row: RowId) -> Option<u64> {
    let timeline = run.timeline;
    let level = &timeline.thread_of(row).levels[timeline.span(row).level()];
    let before = last_before(level, row).max(timeline.enclosing(row).next())?;
    match timeline.kind(before) {
        EventKind::Search { errno: 0, path } if !path.as_bytes().ends_with(b".cache") => None,
        EventKind::Search { .. }
        | EventKind::Load { .. }
        | EventKind::Enter { call: Call::Dlopen { .. }, .. }
            if timeline.span(before).end_ns >= run.time_of(row) || !timeline.span(before).class.is_call() =>
        {
            Some(run.time_of(before))
        }
        _ => None,
    }
}

/// A try is recorded when it is over. A file that is found is mapped until the loader's next try or load.
fn searches(history: &History) -> Vec<Interval> {
    let (run, timeline) = (history.run, history.run.timeline);
    let mut intervals = Vec::new();
    for search in &history.searches {
        let (first, last) = (search.tries[0].row, search.tries[search.tries.len() - 1].row);
        let request = &history.requests[search.request];
        let asked =
            || request.path.as_ref().filter(|it| it.file_name() == search.name).map(ToString::to_string);
        let name = match search.object {
            Some(object) => history.path_of(object),
            None => asked().unwrap_or_else(|| search.name.clone()),
        };
        let (start, span) = (start_of_try(run, first).unwrap_or(run.time_of(first)), timeline.span(last));
        intervals.push(Interval::new(Activity::Search, name.clone(), start..span.time_ns, span.thread));
        let next = first_after(&timeline.thread_of(last).levels[span.level()], last)
            .filter(|&next| {
                search.found().is_some() && matches!(timeline.span(next).class, Class::Search | Class::Load)
            })
            .filter(|&next| timeline.enclosing(next).next() == timeline.enclosing(last).next());
        intervals.extend(next.map(|next| {
            Interval::new(Activity::Mapping, name, span.time_ns..run.time_of(next), span.thread)
        }));
    }
    intervals
}
