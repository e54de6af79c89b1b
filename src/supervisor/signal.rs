//! A signal is about to reach a thread of the job.

use std::sync::mpsc;

use ldtrace_model::event::Ending;
use ldtrace_model::signal::Signal;

use super::interruptions::{hide_interruption, restart_interrupted_call};
use super::{Content, Inspection, Occasion, Supervisor};
use crate::arch::ThreadRegisters;
use crate::inject::Writer;
use crate::procfs::Status;
use crate::sys::ptrace::Stopped;
use crate::sys::signals::SignalInfo;

const DOORBELL_SIGNALS: [i32; 2] = [libc::SIGURG, libc::SIGWINCH];

impl Supervisor {
    pub(super) fn on_signal(&mut self, thread: Stopped, writer: Writer, signal: Signal) {
        let Some((info, registers)) = thread.signal_info().zip(thread.registers()) else {
            return self.resume(thread, Some(signal));
        };
        if DOORBELL_SIGNALS.contains(&signal.0) {
            // With no room under `ulimit -i`, the kernel delivers the signal and forgets who sent it.
            if (info.code == libc::SI_TKILL || info.sender == Some(0)) && self.is_doorbell(writer, &registers)
            {
                return self.on_doorbell(thread, writer, registers);
            }
            if self.hold_back(writer, info, &registers) {
                return self.resume(thread, None);
            }
        }

        if signal.is_fault() && self.inspect(&thread, writer, Occasion::Fault(info)) {
            // Whether the thread was still in a handler when it ended tells a crash from a handled fault.
            thread.stop_again_at_exit();
        } else {
            self.report(writer, Content::Signal(info));
        }
        if self.would_fault_for_ever(writer, info) {
            return self.let_die(thread, writer, signal);
        }
        hide_interruption(&thread, signal, registers, self.installation(writer.pid));
        self.resume(thread, Some(signal));
    }

    /// The first process of a pid namespace dies of its own fault only if it is not traced.
    fn would_fault_for_ever(&self, writer: Writer, info: SignalInfo) -> bool {
        [Signal::SEGV, Signal::BUS, Signal::ILL, Signal::FPE].contains(&info.signal)
            && info.code > 0
            && self.threads.get(&writer.pid).is_some_and(|first| first.own_tid == 1)
            && !Status::of(writer.tid).signals("SigCgt").contains(info.signal)
    }

    /// The thread faults again once it is detached. Only its parent will hear of that.
    fn let_die(&mut self, thread: Stopped, Writer { pid, tid }: Writer, signal: Signal) {
        thread.detach(None);
        if tid == pid {
            let others = self.threads_of(pid).into_iter().filter(|&other| other != pid);
            others.for_each(|other| self.remove_thread(other, true));
        }
        self.on_ended(tid, Ending::Signal(signal));
    }

    /// A SIGCONT wakes every traced thread for a trap, even of a process that was not stopped.
    pub(super) fn on_trap(&mut self, thread: Stopped) {
        restart_interrupted_call(&thread);
        self.resume(thread, None);
    }

    /// Has the collector read the stopped thread's stack, and waits for it. Returns false if it cannot be read.
    pub(super) fn inspect(&self, thread: &Stopped, writer: Writer, occasion: Occasion) -> bool {
        let Some(process) = self.processes.get(&writer.pid) else { return false };
        let registers = thread.registers().filter(ThreadRegisters::is_native);
        let Some((registers, memory)) = registers.zip(process.memory.clone()) else { return false };
        let (thread_pointer, activity, registers) =
            (registers.thread_pointer(), registers.activity(&*memory), registers.for_unwinding());
        let mut unpatched_registers = registers;
        if let Some(installation) = &process.installation {
            installation.hide_stubs(&mut unpatched_registers);
        }
        let (_until_dropped, done) = mpsc::channel();
        let inspection = Inspection {
            occasion,
            registers,
            unpatched_registers,
            thread_pointer,
            activity,
            memory,
            _until_dropped,
        };
        self.report(writer, Content::Inspect(Box::new(inspection)));
        self.post();
        _ = done.recv();
        true
    }
}
