//! Reads a folder of per-rank traces as one job.

use std::fs::File;
use std::io::{BufWriter, IsTerminal, Seek};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, ensure};
use ldtrace_model::names::StoredFile;
use ldtrace_model::report::Report;
use ldtrace_model::trace::{Head, Joiner, TraceWriter};
use ldtrace_ui::shell_word;
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::input::Input;
use super::say;
use crate::cluster::folder;
use crate::cluster::merge::{self, Part};
use crate::rules;
use crate::symbols::{Storage, Symbolizer};

const FILES_PER_PROGRESS: usize = 500;
const MAX_COMPLAINTS: usize = 3;

/// A full disk may have left a job nothing but empty files.
fn start_of(files: &[PathBuf]) -> Option<SystemTime> {
    let head = files.iter().find_map(|file| Some(Input::open(Some(file)).ok()?.reader.head));
    let recorded = head.and_then(|head| UNIX_EPOCH.checked_add(Duration::from_nanos(head.start_unix_ns)));
    recorded.or_else(|| files.first()?.metadata().ok()?.modified().ok())
}

pub struct Ranks(Vec<PathBuf>);

impl Ranks {
    pub fn of_job(path: &Path, job: &str) -> Self {
        Self(folder::jobs(path).unwrap_or_default().remove(job).unwrap_or_default())
    }

    /// If they are several files of one job's folder.
    pub fn of_files(paths: &[PathBuf]) -> Option<Self> {
        let job = folder::job_of(paths.get(1)?)?;
        let is_part = |path: &PathBuf| folder::job_of(path).as_ref() == Some(&job) && path.is_file();
        paths.iter().all(is_part).then(|| Self(paths.to_vec()))
    }

    pub fn newest(path: &Path) -> anyhow::Result<Self> {
        let jobs = folder::jobs(path).with_context(|| format!("cannot list {}", path.display()))?;
        let names: Vec<_> = jobs.keys().cloned().collect();
        let newest = jobs.into_iter().max_by_key(|(_, files)| start_of(files));
        let (name, files) = newest.with_context(|| format!("{} holds no traces of ranks", path.display()))?;
        if names.len() > 1 {
            let other =
                names.iter().rfind(|other| **other != name).map(|other| path.join(other)).unwrap_or_default();
            say(format_args!(
                "reading job {name}, the newest of {} in {}; `report` takes another by its files, such as {}.*",
                names.len(),
                path.display(),
                shell_word(&other.to_string_lossy())
            ));
        }
        Ok(Self(files))
    }

    /// A file that cannot be read counts as a missing rank.
    fn each<T>(&self, mut read: impl FnMut(Input) -> anyhow::Result<T>) -> anyhow::Result<Vec<T>> {
        let shows_progress = self.0.len() > FILES_PER_PROGRESS && std::io::stderr().is_terminal();
        let (mut results, mut errors) = (Vec::new(), Vec::new());
        for (index, path) in self.0.iter().enumerate() {
            if shows_progress && index % FILES_PER_PROGRESS == 0 {
                eprint!("\rldtrace: reading {index} of {} files\r", self.0.len());
            }
            Input::open(Some(path))
                .and_then(&mut read)
                .map_or_else(|error| errors.push(error), |result| results.push(result));
        }
        if shows_progress {
            eprint!("\x1b[K");
        }
        errors.iter().take(MAX_COMPLAINTS).for_each(|error| say(format_args!("left out {error:#}")));
        ensure!(!results.is_empty(), "no rank left a trace that can be read");
        Ok(results)
    }

    /// Reads only the stored summaries, except of ranks that were killed before they wrote one.
    pub fn report(&self, again: bool, debug_roots: &[PathBuf]) -> anyhow::Result<Report> {
        self.report_visiting(again, debug_roots, |_, _| {})
    }

    fn report_visiting(
        &self,
        again: bool,
        debug_roots: &[PathBuf],
        mut visit: impl FnMut(&mut Head, PathBuf),
    ) -> anyhow::Result<Report> {
        let storage = Storage::default();
        let symbolizer = Symbolizer::new(&storage, debug_roots);
        let mut loaded = Report::default();
        let parts = self.each(|mut input| {
            let mut report = match input.reader.summary()?.filter(|_| !again && debug_roots.is_empty()) {
                Some(stored) => stored,
                None => {
                    let job = input.replay_quietly()?;
                    rules::diagnose(&input.reader.head, &job, &input.reader.tables, &symbolizer)
                }
            };
            loaded.add_builds(std::mem::take(&mut report.builds));
            visit(&mut input.reader.head, input.path);
            Ok(Part { head: input.reader.head, report })
        })?;
        Ok(merge::merge(parts, loaded.builds))
    }

    pub fn hosts(&self) -> anyhow::Result<Vec<String>> {
        self.each(|input| Ok(input.reader.head.host))
    }

    /// One trace of them all, in memory. Its head needs every file's, so each is opened again for its events.
    pub fn joined(&self) -> anyhow::Result<File> {
        let (mut heads, mut files) = (Vec::new(), Vec::new());
        let report = self.report_visiting(false, &[], |head, path| {
            files.append(&mut head.files);
            heads.push((head.clone(), path));
        })?;
        report.unseen_ranks.iter().for_each(say);
        heads.sort_by_key(|(head, _)| head.placement.as_ref().map(|placement| placement.rank));
        let start_unix_ns = heads.iter().map(|(head, _)| head.start_unix_ns).min().unwrap_or(0);
        let first = heads.first().map(|(head, _)| head.clone()).unwrap_or_default();
        let head = Head { start_unix_ns, files: StoredFile::merged(files.into_iter()), ..first };
        let mut whole = TraceWriter::new(
            BufWriter::new(File::from(memfd_create("ranks", MFdFlags::MFD_CLOEXEC)?)),
            &head,
        )?;
        let mut joiner = Joiner::default();
        for (head, path) in heads {
            joiner.add(
                &mut Input::open(Some(&path))?.reader,
                head.start_unix_ns - start_unix_ns,
                &mut whole,
            )?;
        }
        let mut file = whole.finish(&report)?.into_inner()?;
        file.rewind()?;
        Ok(file)
    }
}
