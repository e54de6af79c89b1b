//! Whether `run` traces a whole job, one rank of it, or a launcher whose ranks each need an ldtrace.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use clap::ValueEnum;
use ldtrace_model::trace::Placement;
use ldtrace_ui::shell_word;

use super::output::{TraceFile, fresh_name};
use super::say;
use crate::cli::Run;
use crate::cluster::launcher::{self, Reach};
use crate::cluster::{folder, placement};
use crate::collect::privacy::Secrets;
use crate::supervisor;

/// A host that cannot see ldtrace must still run the program. `$0` is ldtrace, and `$1` how many words follow it.
const IF_PRESENT: &str = r#"n=$1; shift; [ -x "$0" ] && exec "$0" "$@"; shift "$n"; exec "$@""#;
/// The ranks' own timeouts come first, since only they can see the ranks.
const LAUNCHER_GRACE: Duration = Duration::from_secs(15);

pub enum Mode {
    Whole,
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

pub struct Plan {
    pub mode: Mode,
    pub command: Vec<OsString>,
    pub timeout: Option<Duration>,
    pub file: TraceFile,
}

impl Plan {
    pub fn new(options: &Run) -> anyhow::Result<Self> {
        let (command, timeout, output) =
            (options.command.clone(), options.timeout, options.output.as_deref());
        if let Some(placement) = placement::detect(options.per_rank, options.job.as_deref()) {
            let file = rank_file(output, &placement).or_else(|error| run_untraced(&command, &error))?;
            return Ok(Self { mode: Mode::Rank(placement), command, timeout, file });
        }
        let mode = match launcher::reach(&command) {
            Reach::Remote { program } if !is_ldtrace(&command[program]) => {
                return Self::around_ranks(options, program);
            }
            Reach::InDoubt { word } if !command.iter().any(is_ldtrace) => {
                Mode::Blind { advice: advice(&command, word) }
            }
            _ => Mode::Whole,
        };
        Ok(Self { mode, file: TraceFile::open(output, &command[0])?, command, timeout })
    }

    fn around_ranks(options: &Run, program: usize) -> anyhow::Result<Self> {
        let (launcher, rank) = options.command.split_at(program);
        let name = fresh_name(&rank[0]);
        let job = name.file_stem().unwrap_or_default().to_string_lossy().replace('_', "-");
        let folder = std::path::absolute(options.output.as_ref().unwrap_or(&name))?;
        folder::create(&folder)
            .with_context(|| format!("cannot make the folder {} for the ranks' traces", folder.display()))?;
        say(format_args!(
            "the ranks start out of ptrace's reach, so each gets an ldtrace of its own in front of {}",
            rank[0].display()
        ));

        let mut own: Vec<OsString> = ["run", "--per-rank", "--job", &job, "-o"].map(Into::into).into();
        own.push(folder.clone().into());
        own.extend(options.timeout.map(|timeout| format!("--timeout={}ms", timeout.as_millis()).into()));
        let until = options.until.and_then(|place| place.to_possible_value());
        own.extend(until.map(|place| format!("--until={}", place.get_name()).into()));
        own.push(format!("--trace-limit={}", options.trace_limit).into());
        own.extend(options.quarantine.then(|| "--quarantine".into()));
        own.extend(
            options.probe.iter().map(|probe| format!("--probe={probe}/{}", probe.argument_count).into()),
        );
        own.push("--".into());
        let shell = [
            "/bin/sh".into(),
            "-c".into(),
            IF_PRESENT.into(),
            std::env::current_exe()?.into(),
            own.len().to_string().into(),
        ];
        // Launchers also look for a bare name in the current folder, which a shell does not.
        let is_here =
            !supervisor::command_exists(&rank[0].to_string_lossy()) && Path::new(&rank[0]).is_file();
        let program = if is_here { Path::new(".").join(&rank[0]).into() } else { rank[0].clone() };
        Ok(Self {
            mode: Mode::Launcher { folder, job },
            command: [launcher, &shell, &own, &[program], &rank[1..]].concat(),
            timeout: options.timeout.map(|timeout| timeout.saturating_add(LAUNCHER_GRACE)),
            file: TraceFile::open(Some(Path::new("/dev/null")), &rank[0])?,
        })
    }
}

fn is_ldtrace(word: &OsString) -> bool {
    Path::new(word).file_name().is_some_and(|name| name == "ldtrace")
}

fn advice(command: &[OsString], doubtful: usize) -> String {
    let shown =
        Secrets::of_own_environment().command_line(command.iter().map(|word| word.as_encoded_bytes()));
    let words: Vec<_> = shown.iter().map(|word| shell_word(&word.to_str())).collect();
    let is_program = |index: usize| {
        !words[index].starts_with('-') && supervisor::command_exists(&command[index].to_string_lossy())
    };
    let mut wrapped = words.clone();
    // Each part between colons has one program.
    let starts = std::iter::once(0).chain((0..words.len()).filter(|&index| command[index] == ":"));
    for program in starts.filter_map(|start| (start + 1..words.len()).find(|&index| is_program(index))) {
        wrapped[program] = format!("ldtrace run -o job.ldtrace -- {}", words[program]);
    }
    format!(
        "ranks on other hosts were not traced, because ldtrace cannot read `{}` for certain; run: {}",
        words[doubtful],
        wrapped.join(" ")
    )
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
