//! `ldtrace view`.

use std::path::Path;

use anyhow::{Context, ensure};
use ldtrace_model::tables::Library;
use ldtrace_ui::view::{Files, Screen, View};

use super::input::Input;
use super::loaded::Loaded;
use super::say;
use crate::arch::Machine;
use crate::cli::Symbols;
use crate::elf::{Exports, FileStore};
use crate::replay::TimelineBuilder;
use crate::sys::signals::{self, SignalSet};

pub fn view(path: Option<&Path>, symbols: &Symbols) -> anyhow::Result<()> {
    ensure!(
        Screen::is_available(),
        "the view needs a terminal; `ldtrace report` prints the diagnosis, and `ldtrace events` the timeline"
    );
    let mut input = Input::open(path)?;
    let stored = input.reader.summary()?;
    let mut screen = Screen::open().context("cannot use the terminal")?;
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
    Loaded { head: &input.reader.head, tables: &input.reader.tables, events, stored }.lend(
        &symbols.debug_dir,
        |trace| {
            let files = Installed::default();
            let mut view = View::new(trace, &files)
                .with_context(|| format!("{} has no events", input.path.display()))?;
            damage.into_iter().for_each(|damage| view.tell(damage));
            screen.run(view).context("cannot use the terminal")
        },
    )
}

/// For `run --view`, which ends as its job did whatever happens here.
pub fn view_after_run(path: &Path, symbols: &Symbols) {
    // They were blocked to be passed on to the job.
    signals::set_mask(SignalSet(0));
    view(Some(path), symbols).unwrap_or_else(|error| say(format_args!("{error:#}")));
}

/// The files of this machine.
#[derive(Default)]
struct Installed(FileStore);

impl Files for Installed {
    fn needed(&self, library: &Library) -> Vec<String> {
        let path = library.path.as_path();
        let file = self.0.open(path, path).filter(|file| Some(file.identity) == library.identity);
        let exports = file.as_deref().and_then(Exports::of);
        let names = exports.iter().flat_map(Exports::needed);
        names.filter_map(|name| name.rsplit('/').next()).map(str::to_owned).collect()
    }

    fn is_plumbing(&self, library: &Library) -> bool {
        crate::glibc::is_own_library(&library.short_name())
    }

    fn register_names(&self, count: usize) -> &'static [&'static str] {
        Machine::with_register_count(count).map_or(&[], |machine| machine.register_names)
    }
}
