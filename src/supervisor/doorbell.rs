//! Serves the recorder's requests.

use std::sync::Arc;

use ldtrace_model::Tid;
use ldtrace_model::signal::Signal;
use ldtrace_probes::layout::{LoadedObject, Reply, Request};

use super::{Content, Occasion, Supervisor, release};
use crate::arch::ThreadRegisters;
use crate::elf::ElfFile;
use crate::inject::{self, Probing, RecorderImage, Writer};
use crate::inspect::interpreters;
use crate::memory::{Memory, read_value};
use crate::procfs::{self, Status};
use crate::sys::ptrace::Stopped;
use crate::sys::signals::{self, SignalInfo, SignalSet};

impl Supervisor {
    pub(super) fn is_doorbell(&self, writer: Writer, registers: &ThreadRegisters) -> bool {
        self.processes.get(&writer.pid).is_some_and(|process| {
            process.bootstrap.as_ref().is_some_and(|bootstrap| bootstrap.is_waiting(registers))
                || process.installation.as_ref().is_some_and(|it| it.is_doorbell(registers.pc()))
        })
    }

    /// To ring, a thread unblocks the doorbell's signal alone, and so may take one that the job had blocked.
    pub(super) fn hold_back(
        &mut self,
        writer: Writer,
        info: SignalInfo,
        registers: &ThreadRegisters,
    ) -> bool {
        let is_in_recorder = self.processes.get(&writer.pid).is_some_and(|process| {
            let offset = process.installation.as_ref().map(|it| registers.pc().wrapping_sub(it.base));
            process.bootstrap.is_some() || offset.is_some_and(|offset| offset < RecorderImage::get().size)
        });
        let unblocked = [info.signal, Signal::KILL, Signal(libc::SIGSTOP)].map(|it| SignalSet::of(it).0);
        let is_ringing =
            is_in_recorder && Status::of(writer.tid).mask("SigBlk") == !unblocked.iter().sum::<u64>();
        let thread = self.threads.get_mut(&writer.tid).filter(|_| is_ringing);
        thread.map(|thread| thread.held_back.push(info)).is_some()
    }

    pub(super) fn on_doorbell(&mut self, thread: Stopped, writer: Writer, mut registers: ThreadRegisters) {
        // What arrives during this stop must wait until the recorder has put the job's own mask back.
        signals::block_all_in(&thread);
        for info in self.threads.get_mut(&writer.tid).into_iter().flat_map(|it| it.held_back.drain(..)) {
            match info.code {
                libc::SI_TKILL => signals::send_to_thread(writer.pid, writer.tid, info.signal),
                _ => signals::send(writer.pid, info.signal, info.value),
            }
        }
        if let Some(bootstrap) = self.processes.get_mut(&writer.pid).and_then(|it| it.bootstrap.take()) {
            self.finish_bootstrap(writer.pid, bootstrap, &registers);
            return self.resume(thread, None);
        }
        self.drain(writer.pid);
        let (request, argument) = registers.doorbell();
        let request = Request::from_word(request);
        let reply = match request {
            Some(Request::OpenFile) => self.open_object(writer, argument).and(None),
            Some(Request::Probe) => self.probe_object(&thread, writer, argument),
            Some(Request::StubsMapped) => self.use_stub_area(writer, argument),
            Some(Request::WriteMarks) => Some(self.write_marks(writer, argument).unwrap_or(Reply::NOBODY)),
            Some(Request::Edit) => Some(self.edit(writer, argument).unwrap_or(Reply::NOBODY)),
            Some(Request::CheckFilter) => self.check_filter(writer, argument),
            Some(Request::CheckExec) => self.check_exec(&thread, writer, argument),
            Some(Request::FindInterpreter) => self.find_interpreter(writer, argument),
            Some(Request::InspectExit) => {
                self.inspect(&thread, writer, Occasion::ProcessExit { has_failed: argument != 0 });
                None
            }
            Some(Request::Milestone) => self.on_milestone(&thread, writer, argument).then_some(Reply::NOBODY),
            Some(Request::Drain | Request::Release) | None => None,
        };
        registers.answer_doorbell(reply.unwrap_or(Reply::DONE).0);
        thread.set_registers(&registers);
        match request {
            Some(Request::Release) => self.step_aside(thread, writer, argument as Tid),
            _ => self.resume(thread, None),
        }
    }

    /// The file stays in the store, where the collector finds it by its stamp.
    fn open_object(&self, writer: Writer, pointer: u64) -> Option<(Arc<ElfFile>, u64)> {
        let memory = self.processes.get(&writer.pid)?.memory.as_deref()?;
        let object: LoadedObject = read_value(memory, pointer)?;
        let name = memory.text(object.name);
        if name.is_empty() {
            let program = self.files.open_mapped_at(writer.tid, object.dynamic)?;
            self.send(writer, Content::Program(program.clone()));
            return Some((program, object.bias));
        }
        let path = match name.as_path() {
            path if path.is_absolute() => path.to_owned(),
            path => procfs::link(writer.tid, "cwd").join(path),
        };
        // The root of a process that is not dumpable is closed to ldtrace, but is usually its own.
        let routes = [procfs::as_seen_by(writer.tid, name.as_path()), path.clone()];
        let by_name = routes.iter().find_map(|route| self.files.find(object.stamp, route, &path));
        let by_name = by_name.filter(|file| file.is_loaded_in(memory, object.bias));
        let file = by_name.or_else(|| self.files.open_mapped_at(writer.tid, object.dynamic))?;
        // The name has led to another file, or to none, since the loader opened it.
        if file.stamp != object.stamp {
            let place = pointer.wrapping_add(std::mem::offset_of!(LoadedObject, stamp) as u64);
            memory.write(place, bytemuck::bytes_of(&file.stamp)).ok()?;
        }
        Some((file, object.bias))
    }

    fn probe_object(&mut self, thread: &Stopped, writer: Writer, pointer: u64) -> Option<Reply> {
        let (file, bias) = self.open_object(writer, pointer)?;
        let plan = self.plans.for_file(&file)?;
        if plan.has_leak_checker {
            self.release(writer.pid, "it has LeakSanitizer, which fails under a tracer", Some(thread));
            return Some(Reply::NOBODY);
        }
        // The loader has had its probes since the exec.
        if plan.loader.is_some() {
            return None;
        }
        let probing = Probing { file, plan, bias };
        let process = self.processes.get_mut(&writer.pid)?;
        process.installation.as_mut()?.configure_for(&probing, process.memory.as_ref()?);
        if self.try_probing(writer, &probing) {
            return None;
        }
        let Some(near) = probing.nearest_free_range(&procfs::mappings(writer.tid)) else {
            return self.give_up_probing(writer, &probing);
        };
        self.processes.get_mut(&writer.pid)?.unplaced = Some(probing);
        Some(Reply::map_stubs_near(near))
    }

    fn use_stub_area(&mut self, writer: Writer, address: u64) -> Option<Reply> {
        let process = self.processes.get_mut(&writer.pid)?;
        let probing = process.unplaced.take()?;
        if (address as i64) > 0 {
            process.installation.as_mut()?.add_stub_area(address);
        }
        if self.try_probing(writer, &probing) { None } else { self.give_up_probing(writer, &probing) }
    }

    fn try_probing(&mut self, writer: Writer, probing: &Probing) -> bool {
        let process = self.processes.get_mut(&writer.pid);
        let gaps = process.and_then(|process| {
            process.installation.as_mut()?.place_probes(probing, process.memory.as_ref()?)
        });
        gaps.map(|gaps| self.report_gaps(writer, gaps)).is_some()
    }

    fn give_up_probing(&self, writer: Writer, probing: &Probing) -> Option<Reply> {
        self.report_gaps(writer, [probing.gap("any function")]);
        None
    }

    fn find_interpreter(&self, writer: Writer, path: u64) -> Option<Reply> {
        let program = self.processes.get(&writer.pid)?.memory.as_deref()?.text(path);
        self.send(writer, Content::MissingInterpreter(interpreters::missing(writer.tid, program)?));
        None
    }

    fn write_marks(&self, writer: Writer, page: u64) -> Option<Reply> {
        let process = self.processes.get(&writer.pid)?;
        process
            .installation
            .as_ref()?
            .write_marks(page as usize, process.memory.as_ref()?)
            .ok()
            .map(|()| Reply::DONE)
    }

    fn edit(&self, writer: Writer, pointer: u64) -> Option<Reply> {
        let memory = self.processes.get(&writer.pid)?.memory.as_deref()?;
        inject::apply_edits(&read_value(memory, pointer)?, memory).map(|()| Reply::DONE)
    }

    fn step_aside(&mut self, thread: Stopped, writer: Writer, target: Tid) {
        let target = if target == 0 {
            Some(writer.pid)
        } else {
            self.thread_known_as(target, writer.tid).map(|it| it.pid)
        };
        let Some(target) = target else { return self.resume(thread, None) };
        self.release(target, release::OWN_TRACER, Some(&thread));
        if target == writer.pid {
            return self.resume(thread, None);
        }
        thread.hold();
        self.waiting_tracers.push((thread, target));
        self.finish_release(target);
    }
}
