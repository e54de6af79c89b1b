//! A process has a new program.

use std::io;
use std::path::PathBuf;

use ldtrace_model::event::Gap;
use ldtrace_model::{Pid, Tid};
use nix::sys::resource::Resource;

use super::tasks::Process;
use super::{Content, ExecFacts, Supervisor, privileges, release};
use crate::arch::ThreadRegisters;
use crate::elf::{own_stamp, stamp_of};
use crate::inject::{Bootstrap, StartingProgram, Writer};
use crate::memory::Memory;
use crate::procfs::{self, Auxv, Status};
use crate::sys::process;
use crate::sys::ptrace::Stopped;

impl Supervisor {
    /// Whichever thread made the call, it now has the process's id and is its only thread.
    pub(super) fn on_exec(&mut self, thread: Stopped, former_tid: Tid) {
        let pid = thread.tid();
        let writer = Writer { pid, tid: pid };
        self.drain(pid);
        let is_being_released = self.is_being_released(pid);
        self.threads_of(pid).into_iter().for_each(|tid| self.remove_thread(tid, true));
        let filters = self.processes.remove(&pid).map(|process| process.filters).unwrap_or_default();
        let opened = self.open_memory(pid);
        let memory = opened.as_ref().ok().cloned();
        self.processes.insert(
            pid,
            Process { memory: memory.clone(), is_being_released, filters, ..Process::default() },
        );
        self.add_thread(writer);

        let registers = thread.registers().filter(ThreadRegisters::is_native);
        let auxv = Auxv::of(pid);
        let executable = procfs::link(pid, "exe");
        let called_as = memory
            .as_ref()
            .filter(|_| registers.is_some())
            .map(|memory| memory.text(auxv.get(libc::AT_EXECFN)));
        let command_line = procfs::read(pid, "cmdline");
        let first_argument = command_line.split(|&byte| byte == 0).next().unwrap_or_default().into();
        let environment = procfs::read(pid, "environ");
        let facts = ExecFacts {
            path: called_as.unwrap_or(first_argument),
            command_line,
            environment: environment.clone(),
            directory: procfs::link(pid, "cwd"),
            vdso: auxv.get(libc::AT_SYSINFO_EHDR),
        };
        self.send(Writer { pid, tid: former_tid }, Content::Exec(Box::new(facts)));

        let program = self.files.open(&procfs::path(pid, "exe"), &executable);
        if let Some(program) = &program {
            self.send(writer, Content::Program(program.clone()));
        }
        // A static ldtrace has no probe on `ptrace`, by which it would ask for its own job.
        if program.as_ref().is_some_and(|program| Some(program.stamp) == own_stamp()) {
            self.release(pid, release::OWN_TRACER, Some(&thread));
            return self.resume(thread, None);
        }
        let first_file = match auxv.get(libc::AT_BASE) {
            0 => program,
            base => self.files.open_mapped_at(pid, base),
        };
        let outcome = match (registers, memory.as_deref().zip(first_file)) {
            (None, _) | (_, None) if is_being_released => Ok(()),
            (None, _) => Err(Gap::ForeignArchitecture),
            (_, None) if privileges::is_out_of_sight(&Status::of(pid)) => {
                let reason =
                    "it is another user's, and a privileged program that it starts would lose its privileges";
                self.release(pid, reason, Some(&thread));
                Ok(())
            }
            (_, None) => Err(Gap::RecorderNotInstalled { reason: why_unreadable(opened.err()) }),
            (Some(registers), Some((memory, first_file))) => self.start(StartingProgram {
                thread: &thread,
                registers,
                memory,
                auxv: &auxv,
                environment: &environment,
                first_file,
                is_root: pid == self.root,
            }),
        };
        self.report_gaps(writer, outcome.err());
        self.resume(thread, None);
    }

    fn start(&mut self, program: StartingProgram) -> Result<(), Gap> {
        let (thread, pid) = (program.thread, program.thread.tid());
        let status = Status::of(pid);
        if privileges::would_be_lost(&procfs::path(pid, "exe"), &status) {
            let path = path_for_exec_again(&program);
            path.and_then(|path| program.exec_again(path))
                .map_err(|error| Gap::RecorderNotInstalled { reason: error.to_string() })?;
            self.release(pid, privileges::REASON, Some(thread));
            return Ok(());
        }
        if self.is_being_released(pid) {
            return Ok(());
        }
        if self.processes.get(&pid).is_some_and(|process| !process.filters.admit_the_recorder(&status)) {
            let reason = "its seccomp filter may forbid the recorder's system calls".into();
            return Err(Gap::RecorderNotInstalled { reason });
        }
        check_room(pid)?;
        let bootstrap = program.begin_bootstrap(&mut self.plans, self.job_start_seconds)?;
        self.processes.entry(pid).and_modify(|process| process.bootstrap = Some(bootstrap));
        Ok(())
    }

    pub(super) fn finish_bootstrap(&mut self, pid: Pid, bootstrap: Bootstrap, registers: &ThreadRegisters) {
        let writer = Writer { pid, tid: pid };
        let Some((process, memory)) = self.processes.get_mut(&pid).and_then(|process| {
            let memory = process.memory.clone()?;
            Some((process, memory))
        }) else {
            return;
        };
        match bootstrap.finish(pid, registers, &memory) {
            Ok((installation, gaps)) => {
                let base = installation.base;
                process.installation = Some(installation);
                self.add_thread(writer);
                self.send(writer, Content::RecorderInstalled { base });
                self.report_gaps(writer, gaps);
            }
            Err(gap) => self.report_gaps(writer, [gap]),
        }
    }
}

fn why_unreadable(error: Option<io::Error>) -> String {
    match error {
        Some(error) if error.raw_os_error().is_none() => error.to_string(),
        Some(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            "it cannot be read, and if it is privileged it has lost its privileges".into()
        }
        _ => "its file or its memory cannot be read".into(),
    }
}

/// The first exec may have been of a descriptor that it closed, or of a script that names this program.
fn path_for_exec_again(program: &StartingProgram) -> io::Result<u64> {
    const OWN_FILE: &[u8] = b"/proc/self/exe\0";
    let (pid, given) = (program.thread.tid(), program.auxv.get(libc::AT_EXECFN));
    let stamp = |path: PathBuf| path.metadata().ok().map(|file| stamp_of(&file));
    if stamp(procfs::as_seen_by(pid, program.memory.text(given).as_path())) == stamp(procfs::path(pid, "exe"))
    {
        return Ok(given);
    }
    let below_stack = program.registers.sp().wrapping_sub(OWN_FILE.len() as u64);
    program.memory.write(below_stack, OWN_FILE).map(|()| below_stack)
}

/// The recorder's mappings count against these limits, and must not be what makes the job run out.
fn check_room(pid: Pid) -> Result<(), Gap> {
    const SMALLEST_LIMIT: u64 = 256 << 20;
    for (resource, option) in [(Resource::RLIMIT_AS, 'v'), (Resource::RLIMIT_DATA, 'd')] {
        if process::limit_of(pid, resource).is_some_and(|limit| limit < SMALLEST_LIMIT) {
            let reason = format!("`ulimit -{option}` is under {} MB", SMALLEST_LIMIT >> 20);
            return Err(Gap::RecorderNotInstalled { reason });
        }
    }
    Ok(())
}
