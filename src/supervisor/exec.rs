//! A process has a new program.

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use ldtrace_model::event::Gap;
use ldtrace_model::{Pid, Tid};
use nix::unistd::{getegid, geteuid};

use super::tasks::Process;
use super::{Content, ExecFacts, Supervisor};
use crate::arch::ThreadRegisters;
use crate::inject::{Bootstrap, StartingProgram, Writer};
use crate::memory::{LiveMemory, Memory};
use crate::procfs::{self, Auxv};
use crate::sys::ptrace::Stopped;

impl Supervisor {
    /// Whichever thread made the call, it now has the process's id and is its only thread.
    pub(super) fn on_exec(&mut self, thread: Stopped, former_tid: Tid) {
        let pid = thread.tid();
        let writer = Writer { pid, tid: pid };
        self.drain(pid);
        let is_being_released = self.is_being_released(pid);
        self.threads_of(pid).into_iter().for_each(|tid| self.remove_thread(tid, true));
        let memory = LiveMemory::open(pid).ok().map(Arc::new);
        self.processes
            .insert(pid, Process { memory: memory.clone(), is_being_released, ..Process::default() });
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
        let first_file = match auxv.get(libc::AT_BASE) {
            0 => program,
            base => self.files.open_mapped_at(pid, base),
        };
        let outcome = match (registers, memory.as_deref().zip(first_file)) {
            _ if is_being_released => Ok(()),
            (None, _) => Err(Gap::ForeignArchitecture),
            (_, None) => {
                Err(Gap::RecorderNotInstalled { reason: "its file or its memory cannot be read".into() })
            }
            (Some(registers), Some((memory, first_file))) => self.start(StartingProgram {
                thread: &thread,
                registers,
                memory,
                auxv: &auxv,
                environment: &environment,
                first_file,
            }),
        };
        self.report_gaps(writer, outcome.err());
        self.resume(thread, None);
    }

    fn start(&mut self, program: StartingProgram) -> Result<(), Gap> {
        let (thread, pid) = (program.thread, program.thread.tid());
        if has_lost_privileges(pid) {
            program.exec_again().map_err(|error| Gap::RecorderNotInstalled { reason: error.to_string() })?;
            self.release(pid, "it is a privileged program, and would lose its privileges", Some(thread));
            return Ok(());
        }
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

/// Under root's ptrace the kernel grants them as usual.
fn has_lost_privileges(pid: Pid) -> bool {
    let executable = procfs::path(pid, "exe");
    let changes_ids = |file: std::fs::Metadata| {
        (file.mode() & libc::S_ISUID != 0 && file.uid() != geteuid().as_raw())
            || (file.mode() & libc::S_ISGID != 0 && file.gid() != getegid().as_raw())
    };
    !geteuid().is_root()
        && (executable.metadata().is_ok_and(changes_ids)
            || crate::sys::process::has_capabilities(&executable))
}
