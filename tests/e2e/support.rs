//! Builds programs in a scratch folder, runs them with and without ldtrace, and reads the trace.

use std::fs;
use std::io::{Read, Seek};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use ldtrace_model::report::Report;
use ldtrace_model::signal::Signal;
use nix::sys::signal::{SIGKILL, killpg};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

pub const LDTRACE: &str = env!("CARGO_BIN_EXE_ldtrace");
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
pub const TRACE: &str = "job.ldtrace";
/// Only a hang takes this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Scratch(TempDir);

#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// `exit 3` or `SIGSEGV`.
    pub fn ending(&self) -> String {
        ending(self.status)
    }
}

pub fn ending(status: ExitStatus) -> String {
    status
        .signal()
        .map_or_else(|| format!("exit {}", status.code().unwrap()), |signal| Signal(signal).to_string())
}

/// Lets MPI run as root on few cores, and keeps its traffic on the loopback interface.
fn loopback_environment() -> impl Iterator<Item = (&'static str, &'static str)> {
    let lines = include_str!("../../scripts/loopback.env").lines().filter(|line| !line.starts_with('#'));
    lines.filter_map(|line| line.split_once('='))
}

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::with_prefix("ldtrace-test-").unwrap())
    }

    /// With a copy of each of these files or folders' contents, given from the project's root.
    pub fn with(sources: &[&str]) -> Self {
        let scratch = Self::new();
        for source in sources.iter().map(|source| Path::new(ROOT).join(source)) {
            let source = if source.is_dir() { source.join(".") } else { source };
            assert!(Command::new("cp").arg("-r").arg(source).arg(scratch.path()).status().unwrap().success());
        }
        scratch
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::write(self.file(name), content).unwrap();
        self
    }

    /// Runs a shell command that must succeed, and returns what it printed.
    pub fn sh(&self, script: &str) -> String {
        let outcome = finish(&mut self.command(&["sh", "-ec", script]));
        assert!(outcome.status.success(), "{script}: {outcome:#?}");
        outcome.stdout
    }

    /// In a process group of its own.
    pub fn command(&self, words: &[impl AsRef<str>]) -> Command {
        let mut command = Command::new(words[0].as_ref());
        command
            .args(words[1..].iter().map(AsRef::as_ref))
            .current_dir(self.path())
            .envs(loopback_environment());
        // Cargo's own search path would change what the job loads.
        command.env_remove("LD_LIBRARY_PATH").stdin(Stdio::null()).process_group(0);
        command
    }

    /// `ldtrace run`, saving the trace that [`Self::report`] and [`Self::events`] read.
    pub fn traced(&self, options: &[&str], job: &[impl AsRef<str>]) -> Command {
        let mut command = self.command(&[&[LDTRACE, "run", "-o", TRACE], options, &["--"]].concat());
        command.args(job.iter().map(AsRef::as_ref));
        command
    }

    pub fn trace(&self, job: &[&str]) -> Outcome {
        finish(&mut self.traced(&[], job))
    }

    pub fn ldtrace(&self, arguments: &[&str]) -> Outcome {
        finish(&mut self.command(&[&[LDTRACE], arguments].concat()))
    }

    fn read_trace(&self, arguments: &[&str]) -> String {
        let outcome = self.ldtrace(&[arguments, &[TRACE]].concat());
        assert!(outcome.status.success(), "{outcome:#?}");
        outcome.stdout
    }

    pub fn report(&self) -> Report {
        serde_json::from_str(&self.read_trace(&["report", "--json"])).unwrap()
    }

    pub fn report_text(&self) -> String {
        self.read_trace(&["report"])
    }

    pub fn events(&self, options: &[&str]) -> Vec<Value> {
        let lines = self.read_trace(&[&["events", "--json"], options].concat());
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// Output goes to files, since a daemon that the job leaves would keep a pipe open.
pub fn finish(command: &mut Command) -> Outcome {
    let [mut stdout, mut stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
    let mut child =
        command.stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap()).spawn().unwrap();
    let group = Pid::from_raw(child.id() as i32);
    let (sender, ended) = mpsc::channel();
    std::thread::spawn(move || sender.send(child.wait().unwrap()));
    let status = ended.recv_timeout(PATIENCE).unwrap_or_else(|_| {
        _ = killpg(group, SIGKILL);
        panic!("{command:?} hangs");
    });
    let [stdout, stderr] = [&mut stdout, &mut stderr].map(|file| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    });
    Outcome { status, stdout, stderr }
}

/// Where `scripts/setup` and the samples keep what they download.
pub fn cache() -> PathBuf {
    std::env::var_os("LDTRACE_TEST_CACHE")
        .map_or_else(|| std::env::home_dir().unwrap().join(".cache/ldtrace-cases"), PathBuf::from)
}

/// The same command for a user who has only the scratch folder, if the tests are run by root.
pub fn without_privileges(scratch: &Scratch, command: &Command) -> Command {
    const NOBODY: u32 = 65534;
    let is_root = nix::unistd::geteuid().is_root();
    let mut program = command.get_program().to_str().unwrap();
    if is_root && program == LDTRACE {
        // The build folder may be closed to others.
        scratch.sh(&format!("[ -e ldtrace ] || ln '{LDTRACE}' ldtrace || cp '{LDTRACE}' ldtrace"));
        program = "./ldtrace";
    }
    let mut copy = scratch.command(&[program]);
    copy.args(command.get_args()).envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    if is_root {
        std::os::unix::fs::chown(scratch.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        copy.uid(NOBODY).gid(NOBODY).env("HOME", scratch.path());
    }
    copy
}
