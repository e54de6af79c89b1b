//! `ldtrace view`.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::time::UNIX_EPOCH;

use anyhow::{Context, bail, ensure};
use ldtrace_model::trace::{Entry, ReadError};
use ldtrace_ui::Trace;
use ldtrace_ui::view::{Screen, View};

use super::core::with_search;
use super::input::Input;
use super::whole::{Whole, shown};
use super::{Code, say};
use crate::cli::{self, Symbols};
use crate::cores::{self, Search};
use crate::replay::TimelineBuilder;
use crate::symbols::Symbolizer;
use crate::sys::signals::{self, SignalSet};

const NO_TERMINAL: &str = "cannot use the terminal";
/// A core's events are one nanosecond apart, which is too close to zoom in on.
const CORE_TICK_NS: u64 = 1000;

pub fn view(options: &cli::View) -> anyhow::Result<()> {
    require_terminal()?;
    match (Input::open(options.trace.as_deref()), &options.trace) {
        (Err(error), Some(path)) if matches!(error.downcast_ref(), Some(ReadError::Foreign)) => {
            with_search(&options.files, &options.symbols, |search, names| {
                view_core(path, search, names, options.verbose)
            })
        }
        (input, _) => view_trace(input?, &options.symbols, options.verbose),
    }
}

fn require_terminal() -> anyhow::Result<()> {
    ensure!(
        Screen::is_available(),
        "the view needs a terminal; without one, use `ldtrace report` for a trace and `ldtrace core` for a core"
    );
    Ok(())
}

fn view_trace(mut input: Input, symbols: &Symbols, verbose: bool) -> anyhow::Result<()> {
    let stored = input.reader.summary()?.map(|report| shown(report, verbose));
    let mut screen = Screen::open().context(NO_TERMINAL)?;
    let mut events = TimelineBuilder::default();
    loop {
        let share = input.share_read()?;
        if screen.show_progress(&input.reader.head, stored.as_ref(), share)?.is_break() {
            return Ok(());
        }
        if !input.read_batch(|entry, tables| events.add(&entry, tables))? {
            break;
        }
    }
    let damage = input.damage()?;
    Whole::of(input, events, stored).lend(symbols, verbose, |trace| show(screen, trace, damage))
}

fn view_core(path: &Path, search: &Search, names: &Symbolizer, verbose: bool) -> anyhow::Result<()> {
    let mut core = match cores::read(path, search, names) {
        Err(cores::Error::NotACore) => {
            bail!("{}: this is not an ldtrace trace, or a core file", path.display())
        }
        core => core.with_context(|| path.display().to_string())?,
    };
    core.events.iter_mut().for_each(|event| event.time_ns *= CORE_TICK_NS);
    // A source file that is newer than the core has changed since.
    core.head.start_unix_ns = path.metadata()?.modified()?.duration_since(UNIX_EPOCH)?.as_nanos() as u64;
    let report = &shown(core.diagnose(names).report, verbose);

    let mut events = TimelineBuilder::default();
    core.events.drain(..).for_each(|event| events.add(&Entry::Event(event), &core.tables));

    let (timeline, lookup) = (&events.finish().0, &Code { tables: &core.tables, names });
    let screen = Screen::open().context(NO_TERMINAL)?;
    show(screen, Trace { head: &core.head, report, timeline, lookup, is_timed: false }, None)
}

fn show(screen: Screen, trace: Trace, notice: Option<String>) -> anyhow::Result<()> {
    let mut view = View::new(trace).context("the trace has no events")?;
    notice.into_iter().for_each(|notice| view.tell(notice));
    screen.run(view).context(NO_TERMINAL)
}

/// For `run --view`, which ends as its job did whatever happens here.
pub fn view_after_run(path: &Path, options: &cli::Run) {
    // They were blocked to be passed on to the job.
    signals::set_mask(SignalSet(0));
    let show = || {
        retake_terminal().context(NO_TERMINAL)?;
        require_terminal()?;
        view_trace(Input::open(Some(path))?, &options.symbols, options.verbose)
    };
    show().unwrap_or_else(|error| say(format_args!("{error:#}")));
}

/// Standard input and output were left to the job, and may have been files. The view goes where the report went.
fn retake_terminal() -> io::Result<()> {
    if io::stderr().is_terminal() {
        nix::unistd::dup2_stdin(io::stderr())?;
        nix::unistd::dup2_stdout(io::stderr())?;
    }
    Ok(())
}
