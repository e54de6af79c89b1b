//! Serves the recorder's requests.

use std::sync::Arc;

use ldtrace_model::Tid;
use ldtrace_probes::layout::{Edits, LoadedObject, Reply, Request};

use super::{Content, Occasion, Supervisor};
use crate::arch::ThreadRegisters;
use crate::elf::ElfFile;
use crate::inject::{Probing, Writer};
use crate::memory::{Memory, read_value};
use crate::procfs;
use crate::sys::ptrace::Stopped;

impl Supervisor {
    pub(super) fn on_doorbell(&mut self, thread: Stopped, writer: Writer, mut registers: ThreadRegisters) {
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
        let path = procfs::link(writer.tid, "cwd").join(name.as_path());
        let by_name = self.files.find(object.stamp, &procfs::as_seen_by(writer.tid, name.as_path()), &path);
        Some((by_name.or_else(|| self.files.open_mapped_at(writer.tid, object.dynamic))?, object.bias))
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
        let edits: Edits = read_value(memory, pointer)?;
        let mut wanted = edits.as_flattened().iter().filter(|edit| edit.address != 0);
        wanted.try_for_each(|edit| memory.write(edit.address, &edit.value.to_le_bytes())).ok()?;
        Some(Reply::DONE)
    }

    fn step_aside(&mut self, thread: Stopped, writer: Writer, target: Tid) {
        let target = if target == 0 {
            Some(writer.pid)
        } else {
            self.thread_known_as(target, writer.tid).map(|it| it.pid)
        };
        let Some(target) = target else { return self.resume(thread, None) };
        self.release(target, "the job has its own tracer for it", Some(&thread));
        if target == writer.pid {
            return self.resume(thread, None);
        }
        self.waiting_tracers.push((thread, target));
        self.finish_release(target);
    }
}
