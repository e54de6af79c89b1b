//! Starts the job of a `run`, and records it until it ends.

use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use ldtrace_model::report::Report;
use ldtrace_model::trace::Head;

use super::recording::{Recording, head_of_this_machine};
use super::run_mode::{Mode, Plan};
use crate::cli::Run;
use crate::collect::Collector;
use crate::collect::privacy::Secrets;
use crate::elf::FileStore;
use crate::inject::{RecorderImage, Wishes};
use crate::supervisor::{self, Launch, Outcome, Supervisor};
use crate::symbols::{Storage, Symbolizer};
use crate::sys::{process, signals};

pub struct Recorded {
    pub outcome: Outcome,
    pub report: Report,
    pub saved: anyhow::Result<PathBuf>,
}

/// Those that ldtrace holds only for the job. It must be called before ldtrace opens any file.
pub fn inherited_descriptors() -> anyhow::Result<Vec<RawFd>> {
    let mut inherited = process::open_descriptors().context("/proc is not mounted, and ldtrace needs it")?;
    process::fill_standard_descriptors();
    // MPICH's launcher kills every rank as soon as one's socket closes, which would be before its report.
    let launcher_socket = std::env::var("PMI_FD").ok().and_then(|number| number.parse().ok());
    inherited.retain(|&descriptor| Some(descriptor) != launcher_socket);
    Ok(inherited)
}

/// `on_abort` is called while a process waits to call `MPI_Abort`.
pub fn record(
    options: &Run,
    mode: &Mode,
    Plan { command, timeout, file }: Plan,
    inherited: &[RawFd],
    on_abort: impl FnMut(&Recording),
) -> anyhow::Result<Recorded> {
    let launch = Launch::new(&command, inherited)?;
    process::keep_freed_memory();
    let files = Arc::new(FileStore::for_job_started_at(launch.start_seconds as i64));
    let storage = Storage::default();
    let mut recording = Recording::new(
        head(options, mode, &launch),
        Collector::new(files.clone(), launch.start_ns, options.probe.clone()),
        Symbolizer::new(&storage, &options.symbols.debug_dir),
        file,
    );
    let wishes =
        Wishes { probes: options.probe.clone(), quarantine: options.quarantine, until: options.until };

    let is_rank = mode.is_rank();
    let (sender, messages) = supervisor::queue(is_rank);
    let supervise = move || Supervisor::run(launch, wishes, timeout, is_rank, files, sender);
    let supervisor = std::thread::Builder::new().name("supervisor".into()).spawn(supervise)?;
    signals::block_all();
    // The supervisor needs it as soon as the job has done its exec.
    RecorderImage::get();
    recording.follow(&messages, u64::from(options.trace_limit) << 20, on_abort);

    match supervisor.join().ok().context("the supervisor failed; the job runs on untraced")? {
        Ok(outcome) => {
            let (report, saved) = recording.finish();
            Ok(Recorded { outcome, report, saved })
        }
        Err(error) => {
            // Without a file from this run, readers would take an older job in the folder for the newest.
            if is_rank {
                _ = recording.finish();
            }
            Err(error.into())
        }
    }
}

fn head(options: &Run, mode: &Mode, launch: &Launch) -> Head {
    let words = options.command.iter().map(|word| word.as_bytes());
    Head {
        placement: if let Mode::Rank(placement) = mode { Some(placement.clone()) } else { None },
        command: Secrets::of_own_environment().command_line(words),
        root_pid: launch.job.pid,
        start_unix_ns: launch.start_unix_ns,
        quarantine: options.quarantine,
        probes: options.probe.iter().map(ToString::to_string).collect(),
        ..head_of_this_machine()
    }
}
