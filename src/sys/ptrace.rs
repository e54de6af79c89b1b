//! Waiting for, inspecting and resuming traced threads.
//!
//! A thread can be killed at any moment, so a request that finds it gone is no error: its exit is
//! reported by a later wait. Waiting and resuming bypass `nix`, which cannot name real-time signals.

use ldtrace_model::Tid;
use ldtrace_model::event::Ending;
use ldtrace_model::signal::Signal;
use nix::sys::ptrace::{self, Options};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;
use object::elf::NoteType;

use super::signals::SignalInfo;
use crate::arch::ThreadRegisters;

/// Without `PTRACE_O_EXITKILL`: if ldtrace dies, the job lives.
const OPTIONS: Options = Options::PTRACE_O_TRACEFORK
    .union(Options::PTRACE_O_TRACEVFORK)
    .union(Options::PTRACE_O_TRACECLONE)
    .union(Options::PTRACE_O_TRACEEXEC);

pub fn seize(tid: Tid) -> nix::Result<()> {
    ptrace::seize(Pid::from_raw(tid as i32), OPTIONS)
}

/// What it starts from now on is not traced.
pub fn seize_alone(tid: Tid) -> nix::Result<()> {
    ptrace::seize(Pid::from_raw(tid as i32), Options::empty())
}

/// The thread will report a [`Stop::Trap`], or some other stop that comes first.
pub fn interrupt(tid: Tid) {
    ThreadRegisters::foresee_interruption(tid);
    _ = ptrace::interrupt(Pid::from_raw(tid as i32));
}

pub enum Change {
    Ended(Tid, Ending),
    Stopped(Stopped, Stop),
}

/// The kinds of stop, in the terms of ptrace(2).
#[derive(Clone, Copy, Debug)]
pub enum Stop {
    /// An untraced child that a signal has stopped looks the same.
    SignalDelivery(Signal),
    Group(Signal),
    /// A new thread's first stop, an interrupt, or the end of a group-stop.
    Trap,
    Clone {
        child: Tid,
    },
    Exec {
        former_tid: Tid,
    },
    Exit,
}

/// Does not block. A [`Stop::SignalDelivery`] is reported again until the thread is let go or held.
pub fn next_change() -> Option<Change> {
    let options = libc::__WALL | libc::WNOHANG | libc::WEXITED | libc::WSTOPPED | libc::WNOWAIT;
    // SAFETY: zeroes are a valid `siginfo_t`, and are what remains if there is nothing to report.
    let (tid, code, status) = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(libc::P_ALL, 0, &raw mut info, options);
        (Tid::try_from(info.si_pid()).ok().filter(|&tid| tid != 0)?, info.si_code, info.si_status())
    };
    // Taking this report would clear the signal, and the job would lose it if ldtrace were killed now.
    if code == libc::CLD_TRAPPED && status >> 8 == 0 {
        return Some(Change::Stopped(Stopped(tid), Stop::SignalDelivery(Signal(status))));
    }
    let status = take_report(tid)?;
    if libc::WIFEXITED(status) {
        return Some(Change::Ended(tid, Ending::Status(libc::WEXITSTATUS(status) as u8)));
    }
    if libc::WIFSIGNALED(status) {
        return Some(Change::Ended(tid, Ending::Signal(Signal(libc::WTERMSIG(status)))));
    }
    let thread = Stopped(tid);
    let signal = Signal(libc::WSTOPSIG(status));
    let message = || ptrace::getevent(thread.id()).ok().and_then(|tid| Tid::try_from(tid).ok());
    let stop = match status >> 16 {
        0 => Stop::SignalDelivery(signal),
        libc::PTRACE_EVENT_STOP if signal.stops_by_default() => Stop::Group(signal),
        libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK | libc::PTRACE_EVENT_CLONE => {
            message().map_or(Stop::Trap, |child| Stop::Clone { child })
        }
        libc::PTRACE_EVENT_EXEC => Stop::Exec { former_tid: message().unwrap_or(tid) },
        libc::PTRACE_EVENT_EXIT => Stop::Exit,
        _ => Stop::Trap,
    };
    Some(Change::Stopped(thread, stop))
}

fn take_report(tid: Tid) -> Option<i32> {
    let (mut status, options) = (0, libc::__WALL | libc::WNOHANG | libc::WUNTRACED);
    // SAFETY: only writes `status`.
    (unsafe { libc::waitpid(tid as i32, &raw mut status, options) } > 0).then_some(status)
}

/// A thread in a ptrace stop. Letting it go consumes this.
#[must_use = "the thread stays stopped"]
pub struct Stopped(Tid);

impl Stopped {
    pub fn tid(&self) -> Tid {
        self.0
    }

    pub fn id(&self) -> Pid {
        Pid::from_raw(self.0 as i32)
    }

    pub fn registers(&self) -> Option<ThreadRegisters> {
        ThreadRegisters::read(self)
    }

    pub fn set_registers(&self, registers: &ThreadRegisters) {
        registers.write(self);
    }

    /// Fills as much of the buffer as the set is long, and says how much that is.
    pub fn read_register_set(&self, set: NoteType, buffer: &mut [u8]) -> Option<usize> {
        let mut vector = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        // SAFETY: the kernel writes within the buffer, and the length that it used.
        let result = unsafe { libc::ptrace(libc::PTRACE_GETREGSET, self.0, set.0 as usize, &raw mut vector) };
        (result == 0).then_some(vector.iov_len)
    }

    pub fn write_register_set(&self, set: NoteType, bytes: &[u8]) {
        let mut vector = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
        // SAFETY: the kernel only reads the bytes.
        unsafe { libc::ptrace(libc::PTRACE_SETREGSET, self.0, set.0 as usize, &raw mut vector) };
    }

    pub fn signal_info(&self) -> Option<SignalInfo> {
        ptrace::getsiginfo(self.id()).ok().map(SignalInfo::from)
    }

    /// For a thread that stays in its stop while others are waited for.
    pub fn hold(&self) {
        // Without WEXITED, so that the report of its death is left.
        _ = waitid(Id::Pid(self.id()), WaitPidFlag::__WALL | WaitPidFlag::WNOHANG | WaitPidFlag::WSTOPPED);
    }

    /// Asks for a [`Stop::Exit`], which other threads are spared.
    pub fn stop_again_at_exit(&self) {
        _ = ptrace::setoptions(self.id(), OPTIONS | Options::PTRACE_O_TRACEEXIT);
    }

    pub fn resume(self, deliver: Option<Signal>) {
        self.restart(libc::PTRACE_CONT, deliver);
    }

    /// Leaves it in its group-stop, as it would be untraced, until a SIGCONT.
    pub fn listen(self) {
        self.restart(libc::PTRACE_LISTEN, None);
    }

    pub fn detach(self, deliver: Option<Signal>) {
        self.restart(libc::PTRACE_DETACH, deliver);
    }

    fn restart(self, request: libc::c_uint, deliver: Option<Signal>) {
        let signal = deliver.map_or(0, |signal| signal.0 as usize);
        // SAFETY: these requests take a signal number and touch no memory.
        unsafe { libc::ptrace(request, self.0, 0usize, signal) };
    }
}
