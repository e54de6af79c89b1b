//! Whether `run` traces a whole job, one rank of it, or a launcher whose ranks each need an ldtrace.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ValueEnum;
use ldtrace_model::trace::Placement;

use super::output::{TraceFile, fresh_name};
use super::say;
use crate::cli::{self, Run};
use crate::cluster::launcher::{LaunchLine, Reach};
use crate::cluster::{advice, folder, lookup, placement, wrap};
use crate::supervisor;

/// The ranks' own timeouts come first, since only they can see the ranks.
const LAUNCHER_GRACE: Duration = Duration::from_secs(15);

pub enum Mode {
    Whole {
        /// The command is a launcher's, which seems to keep its ranks on this host.
        is_launch: bool,
    },
    Rank(Placement),
    Launcher {
        folder: PathBuf,
        job: String,
    },
    /// Ranks start out of reach, and the command was left as it is. This is what to run instead.
    Blind {
        advice: String,
    },
}

impl Mode {
    pub fn is_rank(&self) -> bool {
        matches!(self, Self::Rank(_))
    }
}

/// What this ldtrace itself runs and saves.
pub struct Plan {
    pub command: Vec<OsString>,
    pub timeout: Option<Duration>,
    pub file: TraceFile,
}

pub fn choose(options: &Run) -> anyhow::Result<(Mode, Plan)> {
    let command = &options.command;
    // A shell or a driver in a step has a rank's variables too, but a rank is no launcher.
    let line = LaunchLine::of(command).filter(|_| !options.per_rank);
    if line.is_none()
        && let Some(placement) = placement::detect(options.per_rank, options.job.as_deref())
    {
        return as_rank(options, placement);
    }
    if let Some(complaint) = complaints_of_debug_folders(options).next() {
        anyhow::bail!(complaint);
    }
    let line = line.filter(|_| !command.iter().any(is_ldtrace));
    let mode = match line.as_ref().map(|line| (line, line.reach())) {
        Some((line, Reach::Remote { program })) => return around_ranks(options, line, program),
        Some((_, Reach::InDoubt(doubt))) => Mode::Blind { advice: advice::for_doubt(command, &doubt) },
        local => Mode::Whole { is_launch: local.is_some() },
    };
    Ok((mode, unchanged(options, TraceFile::open(options.output.as_deref(), &command[0])?)))
}

fn unchanged(options: &Run, file: TraceFile) -> Plan {
    Plan { command: options.command.clone(), timeout: options.timeout, file }
}

fn as_rank(options: &Run, placement: Placement) -> anyhow::Result<(Mode, Plan)> {
    // One host that lacks a folder must not end the job.
    complaints_of_debug_folders(options).for_each(say);
    let mut command = options.command.clone();
    if let Some(path) = lookup::as_the_launcher_would(&command[0]) {
        command[0] = path.into();
    }
    let file =
        rank_file(options.output.as_deref(), &placement).or_else(|error| run_untraced(&command, &error))?;
    Ok((Mode::Rank(placement), Plan { command, timeout: options.timeout, file }))
}

fn complaints_of_debug_folders(options: &Run) -> impl Iterator<Item = String> {
    options.symbols.debug_dir.iter().filter_map(|path| {
        let error = cli::existing_folder(path.clone()).err()?;
        Some(format!("cannot use --debug-dir {}: {error}", path.display()))
    })
}

fn around_ranks(options: &Run, line: &LaunchLine, program: usize) -> anyhow::Result<(Mode, Plan)> {
    let name = fresh_name(&options.command[program]);
    let job = name.file_stem().unwrap_or_default().to_string_lossy().replace('_', "-");
    let folder = std::path::absolute(options.output.as_ref().unwrap_or(&name))?;
    // The job may have waited for days to start, so it runs whatever happens.
    if let Err(error) = folder::create(&folder) {
        let advice = format!(
            "the ranks were not traced, because the folder {} cannot be made ({error}); choose a place with -o",
            folder.display()
        );
        say(&advice);
        return Ok((Mode::Blind { advice }, unchanged(options, TraceFile::none())));
    }
    say(format_args!(
        "the ranks start out of ptrace's reach, so each gets an ldtrace of its own in front of {}",
        options.command[program].display()
    ));
    let own = rank_arguments(options, &job, &folder);
    // Only the ranks know when the wait in a queue is over.
    let timeout = options.timeout.filter(|_| !line.joins_a_queue());
    let plan = Plan {
        command: wrap::around_program(line, &options.command, program, &own)?,
        timeout: timeout.map(|timeout| timeout.saturating_add(LAUNCHER_GRACE)),
        file: TraceFile::none(),
    };
    Ok((Mode::Launcher { folder, job }, plan))
}

fn rank_arguments(options: &Run, job: &str, folder: &Path) -> Vec<OsString> {
    let mut own: Vec<OsString> = ["run", "--per-rank", "-J", job, "-o"].map(Into::into).into();
    own.push(folder.into());
    own.extend(options.timeout.map(|timeout| format!("--timeout={}ms", timeout.as_millis()).into()));
    let until = options.until.and_then(|place| place.to_possible_value());
    own.extend(until.map(|place| format!("--until={}", place.get_name()).into()));
    own.push(format!("--trace-limit={}", options.trace_limit).into());
    own.extend(options.quarantine.then(|| "--quarantine".into()));
    own.extend(options.probe.iter().map(|probe| format!("--probe={probe}/{}", probe.argument_count).into()));
    let debug_folders = options.symbols.debug_dir.iter().filter_map(|path| std::path::absolute(path).ok());
    own.extend(debug_folders.flat_map(|path| ["--debug-dir".into(), path.into()]));
    own.push("--".into());
    own
}

fn is_ldtrace(word: &OsString) -> bool {
    Path::new(word).file_name().is_some_and(|name| name == "ldtrace")
}

fn rank_file(output: Option<&Path>, placement: &Placement) -> anyhow::Result<TraceFile> {
    supervisor::check_ptrace()?;
    TraceFile::in_folder(output, placement)
}

/// One rank that fails would end the whole job, so this becomes the program. It returns only if that cannot be run.
fn run_untraced(command: &[OsString], reason: &anyhow::Error) -> anyhow::Result<TraceFile> {
    say(format_args!("this rank runs untraced: {reason:#}"));
    let error = std::process::Command::new(&command[0]).args(&command[1..]).exec();
    Err(supervisor::LaunchError::of_exec(
        command[0].to_string_lossy().into_owned(),
        error.raw_os_error().unwrap_or(0),
    )
    .into())
}
