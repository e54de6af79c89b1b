//! What `run` prints of its diagnosis, which depends on how much of the job it saw.

use std::io;
use std::time::Duration;

use ldtrace_model::report::Report;

use super::output::footer;
use super::print;
use super::ranks::Ranks;
use super::recording::Recording;
use super::run_job::Recorded;
use super::run_mode::Mode;
use crate::cli::Run;
use crate::cluster::advice;

/// Slurm drops the output that it has not yet passed on when a rank aborts.
const TIME_TO_FORWARD: Duration = Duration::from_millis(100);

pub struct Reporter<'a> {
    options: &'a Run,
    mode: &'a Mode,
    /// A rank prints its errors once, unless an ldtrace around the launcher speaks for all ranks.
    owes_its_errors: bool,
}

impl<'a> Reporter<'a> {
    pub fn new(options: &'a Run, mode: &'a Mode) -> Self {
        Self { options, mode, owes_its_errors: mode.is_rank() && options.job.is_none() }
    }

    /// The launcher may kill this ldtrace as soon as it hears of the abort.
    pub fn before_abort(&mut self, recording: &Recording) {
        if std::mem::take(&mut self.owes_its_errors) {
            let (mut report, mut text) = (recording.diagnosis(), Vec::new());
            report.suppress(&self.options.filter.suppress);
            _ = ldtrace_ui::report::write_findings(&mut text, &report, self.options.verbose)
                .and_then(|_| print(io::stderr(), &text));
            std::thread::sleep(TIME_TO_FORWARD);
        }
    }

    /// Makes `recorded` speak of the whole job, as far as that is known, and prints it.
    pub fn conclude(self, recorded: &mut Recorded) {
        self.widen(recorded);
        let Recorded { report, saved, .. } = recorded;
        report.suppress(&self.options.filter.suppress);
        // Ten thousand ranks would each say that they are healthy, or repeat one warning.
        if !self.mode.is_rank() || saved.is_err() || (report.has_error() && self.owes_its_errors) {
            let mut text = Vec::new();
            _ = ldtrace_ui::report::write(&mut text, report, self.options.verbose, &footer(saved))
                .and_then(|()| print(io::stderr(), &text));
        }
    }

    fn widen(&self, Recorded { report, saved, .. }: &mut Recorded) {
        match self.mode {
            Mode::Launcher { folder, job } => {
                *saved = Ok(folder.clone());
                match Ranks::of_job(folder, job).report(false, &[]) {
                    Ok(ranks) => {
                        let (command, timed_out) =
                            (report.command.clone(), report.timed_out || ranks.timed_out);
                        *report = Report { ending: report.ending, command, timed_out, ..ranks };
                        report.note_unexplained_failure();
                    }
                    Err(error) => {
                        // They point to the launcher's own events, which are not saved.
                        report.failures.clear();
                        report.unseen_ranks = Some(format!("{error:#}, so nothing is known of the ranks"))
                    }
                }
            }
            Mode::Blind { advice } => {
                report.note_unexplained_failure();
                if report.rank_count.is_none() || report.unseen_ranks.is_some() {
                    report.unseen_ranks = Some(advice.clone());
                }
            }
            // One rank cannot know whether it failed first, or where the others were.
            Mode::Rank(_) => {
                report.failures.clear();
                report.stacks.clear();
            }
            Mode::Whole { is_launch } => {
                if let Some(unseen) = report.unseen_ranks.as_mut().filter(|_| *is_launch) {
                    *unseen +=
                        &format!("; if they ran on other hosts, {}", advice::remedy(&self.options.command));
                }
            }
        }
    }
}
