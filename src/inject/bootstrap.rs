//! The two stops between an exec and the program's first instruction.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};

use ldtrace_model::Pid;
use ldtrace_model::event::Gap;
use ldtrace_probes::layout::{Config, Loader, PAGE, RING_BYTES};

use super::{Installation, Plan, Plans, RecorderImage, Ring, plan};
use crate::arch::{self, ThreadRegisters};
use crate::elf::{ElfFile, Exports, FileStore};
use crate::memory::{LiveMemory, Memory};
use crate::procfs::{self, Auxv};
use crate::sys::ptrace::Stopped;

/// Enough for any machine.
const INSTRUCTION_ALIGNMENT: u64 = 4;

/// A process in its exec stop.
pub struct StartingProgram<'a> {
    pub thread: &'a Stopped,
    pub registers: ThreadRegisters,
    pub memory: &'a LiveMemory,
    pub auxv: &'a Auxv,
    pub environment: &'a [u8],
    /// What runs first: the loader, or a static program.
    pub first_file: Arc<ElfFile>,
    pub is_root: bool,
}

/// A process that is running the bootstrap code.
pub struct Bootstrap {
    rung_at: u64,
    loader: Arc<ElfFile>,
    loader_bias: u64,
    plan: Rc<Plan>,
    config: Config,
    may_have_shadow_stack: bool,
}

fn not_installed(reason: impl ToString) -> Gap {
    Gap::RecorderNotInstalled { reason: reason.to_string() }
}

impl StartingProgram<'_> {
    fn bias(&self) -> u64 {
        self.registers.pc().wrapping_sub(self.first_file.entry)
    }

    pub fn begin_bootstrap(mut self, plans: &mut Plans, job_start_seconds: u64) -> Result<Bootstrap, Gap> {
        let has_no_interpreter = self.auxv.get(libc::AT_BASE) == 0;
        let is_loader = || {
            self.first_file
                .path
                .file_name()
                .is_some_and(|name| crate::libcs::is_loader_name(&name.to_string_lossy()))
        };
        if has_no_interpreter && !is_loader() {
            return Err(Gap::StaticProgram);
        }
        let plan = plans.for_file(&self.first_file).ok_or(Gap::UnknownLoader)?;
        let loader = plan.loader.ok_or(Gap::UnknownLoader)?;
        let vdso = self.auxv.get(libc::AT_SYSINFO_EHDR);
        let loader_bias = self.bias();
        let config = Config {
            ring: 0,
            marks: 0,
            clock_gettime: VDSO_CLOCK.filter(|_| vdso != 0).map_or(0, |offset| vdso + offset),
            main_stack_top: self.registers.sp(),
            loader: Loader { bias: loader_bias, ..loader },
            job_start_seconds,
            view: *super::installation::OWN_VIEW,
            program_is_unknown: has_no_interpreter.into(),
            probes_every_object: (!plans.wishes.probes.is_empty()).into(),
            quarantine: plans.wishes.quarantine.into(),
            inspects_every_exit: 0,
            is_awaited: self.is_root.into(),
            python: Default::default(),
            watched_names: plan::watched_name_hashes(),
        };

        let image = RecorderImage::get();
        let place = self.write_in_spare_bytes(&image.bootstrap).map_err(not_installed)?;
        self.registers.enter_bootstrap(place, image.size, image.stubs.end, RING_BYTES as u64);
        self.thread.set_registers(&self.registers);
        let may_have_shadow_stack = crate::libcs::glibc::asks_for_shadow_stack(self.environment);
        let rung_at = place + image.bootstrap_rung - image.bootstrap.start;
        Ok(Bootstrap { rung_at, loader: self.first_file, loader_bias, plan, config, may_have_shadow_stack })
    }

    /// The kernel withholds a program's privileges from a traced exec, so a process that is about to be
    /// released makes the same exec once more.
    pub fn exec_again(mut self, path: u64) -> io::Result<()> {
        let place = self.write_in_spare_bytes(&RecorderImage::get().exec_again)?;
        let argument_count = self.memory.word(self.registers.sp()).ok_or(io::ErrorKind::NotFound)?;
        let arguments = self.registers.sp() + 8;
        let environment = arguments + 8 * (argument_count + 1);
        self.registers.enter_exec_again(place, path, arguments, environment);
        self.thread.set_registers(&self.registers);
        Ok(())
    }

    /// Uses the bytes between the end of some code and the end of its page, so nothing needs restoring.
    fn write_in_spare_bytes(&self, code: &Range<u64>) -> io::Result<u64> {
        let code = RecorderImage::get().code(code);
        let text = self.first_file.segments.iter().filter(|segment| segment.is_executable);
        let vdso =
            Some(self.auxv.get(libc::AT_SYSINFO_EHDR)).filter(|&base| base != 0).zip(FileStore::vdso());
        let ends = (text.map(|segment| self.bias().wrapping_add(segment.addresses.end)))
            .chain(vdso.map(|(base, file)| base + file.bytes().len() as u64));
        let page_bytes = self.auxv.get(libc::AT_PAGESZ).max(PAGE as u64);
        let place = (ends.map(|end| end.next_multiple_of(INSTRUCTION_ALIGNMENT)))
            .find(|end| end.next_multiple_of(page_bytes) - end >= code.len() as u64);
        let place = place.ok_or_else(|| io::Error::other("no room for the start-up code"))?;
        self.memory.write(place, code).map(|()| place)
    }
}

static VDSO_CLOCK: LazyLock<Option<u64>> =
    LazyLock::new(|| Exports::of(&*FileStore::vdso()?)?.exported(arch::VDSO_CLOCK_GETTIME));

impl Bootstrap {
    pub fn is_waiting(&self, registers: &ThreadRegisters) -> bool {
        registers.pc() == self.rung_at
    }

    /// The probes go in last, so a process that is abandoned halfway runs as if untouched.
    pub fn finish(
        self,
        pid: Pid,
        registers: &ThreadRegisters,
        memory: &LiveMemory,
    ) -> Result<(Installation, Vec<Gap>), Gap> {
        let got = registers.bootstrapped();
        let mut results = [got.image, got.protection, got.ring_descriptor, got.ring].into_iter();
        if let Some(errno) = results.find(|&result| (result as i64) < 0) {
            return Err(not_installed(nix::errno::Errno::from_raw(errno.wrapping_neg() as i32).desc()));
        }
        let image = RecorderImage::get();
        let config = Config { ring: got.ring, marks: got.image + image.marks, ..self.config };
        let install = || {
            let ring_path = procfs::path(pid, &format!("fd/{}", got.ring_descriptor));
            let ring = Ring::new(&File::options().read(true).write(true).open(ring_path)?)?;
            memory.write(got.image, &image.relocated_for(got.image))?;
            memory.write(got.image + image.config, bytemuck::bytes_of(&config))?;
            io::Result::Ok(Installation::new(got.image, ring))
        };
        let mut installation = install().map_err(not_installed)?;
        installation.may_have_shadow_stack = self.may_have_shadow_stack;
        let probing = super::Probing { file: self.loader, plan: self.plan, bias: self.loader_bias };
        let gaps = installation
            .place_probes(&probing, memory)
            .ok_or_else(|| not_installed("the loader is out of reach"))?;
        Ok((installation, gaps))
    }
}
