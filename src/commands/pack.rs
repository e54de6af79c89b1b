//! `ldtrace pack`.

use std::collections::BTreeSet;

use ldtrace_model::names::StoredFile;
use ldtrace_model::trace::{Entry, Head};
use ldtrace_ui::events::Line;
use ldtrace_ui::{Lookup, shell_word};
use rustc_hash::FxHashSet;

use super::input::Input;
use super::output::{TraceFile, name_beside};
use super::whole::Whole;
use super::{Code, debuginfod, say};
use crate::elf::stamp_of;
use crate::symbols::{Names, Notebook, Storage};
use crate::{cli, versions};

pub fn pack(options: &cli::Pack) -> anyhow::Result<()> {
    let whole = Whole::read(options.trace.as_deref())?;
    let (source, reader) = (&whole.input.path, &whole.input.reader);
    let target = options.output.clone().unwrap_or_else(|| name_beside(source, "packed"));
    let stamps = [source, &target].map(|path| path.metadata().ok().map(|metadata| stamp_of(&metadata)));
    anyhow::ensure!(stamps[0] != stamps[1], "{} is the trace itself; name another file", target.display());
    let mut file = TraceFile::open(Some(&target), source.as_os_str())?;

    let (storage, servers) = (Storage::default(), debuginfod());
    let names = whole.names(&storage, &options.symbols).with_servers(servers.as_ref());
    let versions = versions::of(&reader.head, &reader.tables, &names);
    file.begin(&Head { files: stored_files(&whole, Notebook::new(&names)), versions, ..reader.head.clone() });
    Input::open(Some(source))?.read_entries(|entry, tables| {
        file.write(|writer| match &entry {
            Entry::Event(event) => writer.write(event, tables),
            Entry::Resume(checkpoint) => writer.resume(checkpoint, tables),
        })
    })?;
    let saved = file.finish(&whole.report(&names))?;

    let unread = reader.tables.libraries().filter(|it| !it.path.is_empty() && names.links(it).is_none());
    for path in unread.map(|library| &library.path).collect::<BTreeSet<_>>() {
        say(format_args!("{path} is gone or has changed, so its frames have no names"));
    }
    say(format_args!("saved {}", shell_word(&saved.to_string_lossy())));
    Ok(())
}

/// Shows every event to nobody, and keeps the names that this takes.
pub(super) fn stored_files(whole: &Whole, notebook: Notebook) -> Vec<StoredFile> {
    let tables = &whole.input.reader.tables;
    let (code, mut stacks) = (Code { tables, names: &notebook }, FxHashSet::default());
    for row in (0..whole.timeline.len()).map(|id| whole.timeline.row(id)) {
        Line::new(&row, &code);
        _ = row.event.kind.stack().filter(|&stack| stacks.insert(stack)).map(|stack| code.stack(stack));
    }
    tables.libraries().for_each(|library| _ = notebook.links(library));
    notebook.into_files()
}
