//! Starts the job's first process as a shell would have, and attaches to it.

use std::ffi::{CString, OsStr, OsString};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use ldtrace_model::Pid;
use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::message::{ExecFacts, now_ns};
use super::privileges;
use super::witness::Witness;
use crate::inspect::interpreters;
use crate::procfs::{self, Status};
use crate::sys::{process, ptrace, signals};

const LEAST_ADDRESS_SPACE: u64 = 128 << 20;

#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    #[error("{program}: command not found")]
    NotFound { program: String },
    #[error("cannot run {program}: the interpreter or loader that it names{named} does not exist")]
    NoInterpreter { program: String, named: String },
    #[error("cannot run {program}: {}", errno.desc())]
    NotRunnable { program: String, errno: Errno },
    #[error("ptrace was refused ({}): {cause}", errno.desc())]
    PtraceRefused { errno: Errno, cause: &'static str },
    #[error("ldtrace needs {} MB of address space, and `ulimit -v` allows less", LEAST_ADDRESS_SPACE >> 20)]
    TooLittleMemory,
    #[error("ldtrace needs a /proc of its own pid namespace; mount one, as `unshare --mount-proc` does")]
    ForeignProc,
    #[error("cannot start the job")]
    System(#[from] io::Error),
}

/// A process that waits to be attached to before it runs the command.
pub struct Launch {
    pub job: Job,
    pub start_ns: u64,
    pub start_unix_ns: u64,
    /// A second early, since file times come from a coarser clock.
    pub start_seconds: u64,
    go: PipeWriter,
    witness: Witness,
}

pub struct Job {
    pub pid: Pid,
    /// What it runs, if that would lose its privileges and so is not traced at all.
    pub untraced: Option<ExecFacts>,
    program: String,
    /// Carries an errno if the exec fails.
    exec_result: PipeReader,
}

impl Launch {
    /// Forks, so ldtrace must still have one thread. `inherited` are the descriptors that are the job's.
    pub fn new(command: &[OsString], inherited: &[RawFd]) -> Result<Self, LaunchError> {
        check_machine()?;
        let arguments: Vec<_> = command
            .iter()
            .map(|word| CString::new(word.clone().into_vec()))
            .collect::<Result<_, _>>()
            .map_err(io::Error::from)?;
        let original_signals = signals::take_over();
        let (mut wait_for_go, go) = io::pipe()?;
        let (exec_result, mut report_failure) = io::pipe()?;
        let mut go = Some(go);
        let pid = process::fork(|| {
            drop(go.take());
            if wait_for_go.read_exact(&mut [0]).is_ok() {
                original_signals.restore();
                let Err(errno) = nix::unistd::execvp(&arguments[0], &arguments);
                _ = report_failure.write_all(&(errno as i32).to_ne_bytes());
            }
            127
        })?;
        drop(report_failure);

        process::close_inherited(
            inherited.iter().copied().filter(|&descriptor| descriptor != libc::STDERR_FILENO),
        );
        // The soft limits were meant for the job. ldtrace holds a descriptor for each process, and maps each file.
        use Resource::{RLIMIT_AS, RLIMIT_CPU, RLIMIT_DATA, RLIMIT_FSIZE, RLIMIT_NOFILE, RLIMIT_NPROC};
        for limit in [RLIMIT_NOFILE, RLIMIT_AS, RLIMIT_DATA, RLIMIT_FSIZE, RLIMIT_CPU, RLIMIT_NPROC] {
            _ = getrlimit(limit).and_then(|(_, hard)| setrlimit(limit, hard, hard));
        }
        let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Ok(Self {
            job: Job {
                pid,
                untraced: privileged_command(command),
                program: command[0].to_string_lossy().into_owned(),
                exec_result,
            },
            start_ns: now_ns(),
            start_unix_ns: since_epoch.as_nanos() as u64,
            start_seconds: since_epoch.as_secs().saturating_sub(1),
            go: go.expect("only the child takes it"),
            witness: Witness::start(pid)?,
        })
    }

    /// The calling thread becomes the tracer.
    pub(super) fn attach(mut self) -> Result<(Job, Witness), LaunchError> {
        if self.job.untraced.is_none() {
            seize(self.job.pid)?;
        }
        self.go.write_all(&[1])?;
        Ok((self.job, self.witness))
    }
}

impl Job {
    /// Call it once the process has ended.
    pub(super) fn exec_error(&mut self) -> Option<LaunchError> {
        let mut errno = [0; 4];
        self.exec_result.read_exact(&mut errno).ok()?;
        Some(LaunchError::of_exec(self.program.clone(), i32::from_ne_bytes(errno)))
    }
}

impl LaunchError {
    pub fn of_exec(program: String, errno: i32) -> Self {
        match Errno::from_raw(errno) {
            Errno::ENOENT => {
                let Some(path) = find_command(&program) else { return LaunchError::NotFound { program } };
                let missing = interpreters::missing(std::process::id(), path.as_path().into());
                let named =
                    missing.map(|missing| format!(", {:?},", missing.interpreter)).unwrap_or_default();
                LaunchError::NoInterpreter { program, named }
            }
            errno => LaunchError::NotRunnable { program, errno },
        }
    }
}

/// Tries ptrace on a child that does nothing. Forks, so ldtrace must still have one thread.
pub fn check_ptrace() -> Result<(), LaunchError> {
    check_machine()?;
    let (mut wait, finish) = io::pipe()?;
    let mut finish = Some(finish);
    let pid = process::fork(|| {
        drop(finish.take());
        wait.read(&mut [0]).map_or(1, |_| 0)
    })?;
    let result = seize(pid);
    signals::send(pid, ldtrace_model::signal::Signal::KILL, None);
    while nix::sys::wait::waitpid(nix::unistd::Pid::from_raw(pid as i32), None).is_ok() {}
    result
}

pub fn check_proc() -> Result<(), LaunchError> {
    if procfs::is_of_another_namespace() { Err(LaunchError::ForeignProc) } else { Ok(()) }
}

fn check_machine() -> Result<(), LaunchError> {
    check_proc().and_then(|()| check_memory())
}

/// To run out later would leave the job running with no one to report its status.
fn check_memory() -> Result<(), LaunchError> {
    match getrlimit(Resource::RLIMIT_AS) {
        Ok((_, hard)) if hard < LEAST_ADDRESS_SPACE => Err(LaunchError::TooLittleMemory),
        _ => Ok(()),
    }
}

fn seize(pid: Pid) -> Result<(), LaunchError> {
    ptrace::seize(pid).map_err(|errno| LaunchError::PtraceRefused { errno, cause: refusal_cause(pid) })
}

pub fn find_command(program: &str) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH").filter(|_| !program.contains('/')).unwrap_or_default();
    std::env::split_paths(&folders).map(|folder| folder.join(program)).find(|path| path.is_file())
}

fn privileged_command(command: &[OsString]) -> Option<ExecFacts> {
    let (path, own) = (find_command(&command[0].to_string_lossy())?, std::process::id());
    privileges::must_start_untraced(&path, Status::at_start()).then(|| ExecFacts {
        path: path.as_path().into(),
        command_line: command.join(OsStr::new("\0")).into_vec(),
        environment: procfs::read(own, "environ"),
        directory: procfs::link(own, "cwd"),
        vdso: 0,
    })
}

pub(super) fn refusal_cause(pid: Pid) -> &'static str {
    let status = Status::of(pid);
    explain_refusal(
        status.number("TracerPid").unwrap_or(0) != 0,
        procfs::yama_scope(),
        status.number("Seccomp").unwrap_or(0) != 0,
    )
}

fn explain_refusal(is_traced: bool, yama_scope: u32, has_seccomp: bool) -> &'static str {
    match (is_traced, yama_scope, has_seccomp) {
        (true, ..) => {
            "another tracer follows ldtrace's children. Run ldtrace outside that debugger or strace"
        }
        (_, 2, _) => {
            "Yama allows ptrace only with CAP_SYS_PTRACE here (kernel.yama.ptrace_scope is 2). Ask an \
             administrator for `sysctl kernel.yama.ptrace_scope=1`"
        }
        (_, 3.., _) => {
            "Yama forbids all ptrace here (kernel.yama.ptrace_scope is 3). An administrator must set it to 1 \
             in the sysctl configuration and reboot"
        }
        (.., true) => {
            "a seccomp policy, usually the container's, forbids it. Start the container with \
             `--cap-add=SYS_PTRACE`, or with a seccomp profile that allows ptrace"
        }
        _ => {
            "a security policy such as SELinux's deny_ptrace or an AppArmor profile forbids it. Ask an \
             administrator to allow ptrace, or start the container with `--cap-add=SYS_PTRACE`"
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_strict_yama_is_named_with_its_remedy_even_in_a_container() {
        assert!(explain_refusal(false, 2, true).contains("sysctl kernel.yama.ptrace_scope=1"));
        assert!(explain_refusal(false, 3, false).contains("reboot"));
        assert!(explain_refusal(false, 1, true).contains("--cap-add=SYS_PTRACE"));
    }
}
