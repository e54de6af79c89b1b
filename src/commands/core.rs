//! `ldtrace core`.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use ldtrace_model::cores::CoreReport;

use super::input::Input;
use super::{answer, debuginfod, say};
use crate::cli;
use crate::cores::{self, Search, TracedJob};
use crate::elf::FileStore;
use crate::symbols::{Storage, Symbolizer};

/// Sets up what it takes to find a core's files and name its frames.
pub fn with_search<T>(
    files: &cli::CoreFiles,
    symbols: &cli::Symbols,
    read: impl FnOnce(&Search, &Symbolizer) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    if let Some(root) = &files.sysroot {
        ensure!(root.is_dir(), "--sysroot {} is not a folder", root.display());
    }
    let (store, servers, storage) = (FileStore::default(), debuginfod(), Storage::default());
    let (exe, sysroot) = (files.exe.as_deref(), files.sysroot.as_deref());
    let search = Search { exe, sysroot, store: &store, servers: servers.as_ref() };
    let debug_roots = symbols.debug_dir.iter().cloned().chain(sysroot.map(|root| root.join("usr/lib/debug")));
    read(&search, &Symbolizer::new(&storage, &debug_roots.collect::<Vec<_>>()).with_servers(servers.as_ref()))
}

pub fn core(options: &cli::Core) -> anyhow::Result<()> {
    with_search(&options.files, &options.symbols, |search, symbolizer| report(options, search, symbolizer))
}

fn report(options: &cli::Core, search: &Search, symbolizer: &Symbolizer) -> anyhow::Result<()> {
    let paths = core_files(&options.cores)?;
    let mut traced = options.trace.as_deref().map(replay).transpose()?;
    let mut job: Option<CoreReport> = None;
    for path in &paths {
        let read = match &mut traced {
            Some(traced) => traced.add(path, search, symbolizer),
            None => cores::read(path, search, symbolizer),
        };
        let read = read.with_context(|| path.display().to_string());
        match (read.map(|core| core.diagnose(symbolizer)), &mut job) {
            (Ok(report), Some(job)) => job.merge(report),
            (Ok(report), None) => job = Some(report),
            (Err(error), _) if paths.len() == 1 => return Err(error),
            (Err(error), _) => say(format_args!("left out {error:#}")),
        }
    }
    let mut job = job.context("none of the files could be read as a core")?;
    job.put_odd_ones_first();
    traced.into_iter().for_each(|traced| traced.diagnose(&mut job, symbolizer));
    job.report.suppress(&options.filter.suppress);

    answer(&job, options.form, ldtrace_ui::cores::write)
}

fn replay(path: &Path) -> anyhow::Result<TracedJob> {
    let stored = Input::open(Some(path))?.reader.summary()?;
    let mut input = Input::open(Some(path))?;
    let job = input.replay()?;
    Ok(TracedJob { head: input.reader.head, tables: input.reader.tables, job, stored })
}

/// A folder stands for the files in it whose names say that they are cores.
fn core_files(arguments: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for argument in arguments {
        if !argument.is_dir() {
            paths.push(argument.clone());
            continue;
        }
        let entries = argument.read_dir().with_context(|| format!("cannot list {}", argument.display()))?;
        let mut found: Vec<_> =
            entries.flatten().map(|entry| entry.path()).filter(|path| is_named_core(path)).collect();
        ensure!(!found.is_empty(), "no file in {} has `core` in its name", argument.display());
        found.sort();
        paths.extend(found);
    }
    let mut seen = rustc_hash::FxHashSet::default();
    paths.retain(|path| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));
    Ok(paths)
}

fn is_named_core(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    path.is_file() && name.split(['.', '-', '_']).any(|word| ["core", "coredump"].contains(&word))
}
