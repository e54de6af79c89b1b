//! What `why`, `diff` and `profile` share: a whole trace to ask, and a way to answer.

use std::io;
use std::path::Path;

use anyhow::Context;
use ldtrace_model::report::Report;
use ldtrace_model::timeline::Timeline;
use serde::Serialize;

use super::input::Input;
use super::print;
use crate::history::Run;
use crate::replay::{Job, TimelineBuilder};
use crate::rules;
use crate::symbols::Names;

pub struct Whole {
    pub input: Input,
    pub timeline: Timeline,
    pub job: Job,
    stored: Option<Report>,
}

impl Whole {
    pub fn read(path: Option<&Path>) -> anyhow::Result<Self> {
        let (mut input, mut events) = (Input::open(path)?, TimelineBuilder::default());
        let stored = input.reader.summary()?;
        input.read_entries(|entry, tables| events.add(&entry, tables))?;
        let (timeline, job) = events.finish();
        Ok(Self { input, timeline, job, stored })
    }

    /// For a question that only a job's history answers.
    pub fn read_recorded(path: Option<&Path>) -> anyhow::Result<Self> {
        let whole = Self::read(path)?;
        let (path, head) = (whole.input.path.display(), &whole.input.reader.head);
        anyhow::ensure!(
            !head.is_inferred(),
            "{path} is from `attach`, which sees no load happen; use `ldtrace run`"
        );
        Ok(whole)
    }

    pub fn report(&self, names: &dyn Names) -> Report {
        let reader = &self.input.reader;
        self.stored.clone().unwrap_or_else(|| rules::diagnose(&reader.head, &self.job, &reader.tables, names))
    }

    pub fn run<'a>(&'a self, names: &'a dyn Names) -> Run<'a> {
        let tables = &self.input.reader.tables;
        Run { timeline: &self.timeline, standings: self.job.standings(), tables, names }
    }
}

pub fn answer<T: Serialize>(
    answer: &T,
    as_json: bool,
    write_text: impl FnOnce(&mut Vec<u8>, &T) -> io::Result<()>,
) -> anyhow::Result<()> {
    let mut text = Vec::new();
    if as_json {
        ldtrace_ui::write_json(&mut text, answer)?
    } else {
        write_text(&mut text, answer)?
    }
    print(io::stdout(), &text).context("cannot write the answer")
}
