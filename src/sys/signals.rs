//! ldtrace's own signals. They stay blocked, and are taken one at a time by whoever waits for them.
//!
//! Masks and dispositions go through raw system calls: libc hides the two signals that it reserves.

use std::ptr::null_mut;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI64, AtomicUsize};
use std::time::Duration;

use ldtrace_model::signal::Signal;
use ldtrace_model::{Pid, Tid};

use super::ptrace::Stopped;

const SET_BYTES: usize = size_of::<u64>();
const NOBODY: i64 = -1;
static SIGBUS_SENDER: AtomicI64 = AtomicI64::new(NOBODY);
static SIGBUS_VALUE: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SignalSet(pub u64);

impl SignalSet {
    /// A blocked SIGBUS would bypass the handler that keeps a truncated file from killing ldtrace.
    const WAITED_FOR: Self = Self(!Self::of(Signal::BUS).0);

    pub const fn of(signal: Signal) -> Self {
        Self(1 << ((signal.0 - 1) & 63))
    }

    pub fn contains(self, signal: Signal) -> bool {
        self.0 & Self::of(signal).0 != 0
    }
}

/// The parts of a `siginfo_t` that matter here.
#[derive(Clone, Copy, Debug)]
pub struct SignalInfo {
    pub signal: Signal,
    pub code: i32,
    /// `None` if the kernel or a timer raised it.
    pub sender: Option<Pid>,
    /// A fault's address.
    pub address: u64,
    /// What `sigqueue` attached.
    pub value: Option<usize>,
}

impl From<libc::siginfo_t> for SignalInfo {
    fn from(info: libc::siginfo_t) -> Self {
        let was_sent = [libc::SI_USER, libc::SI_QUEUE, libc::SI_TKILL].contains(&info.si_code);
        // SAFETY: every member of the union is plain data, and the kernel fills the whole structure.
        let (pid, address, value) = unsafe { (info.si_pid(), info.si_addr(), info.si_value().sival_ptr) };
        Self {
            signal: Signal(info.si_signo),
            code: info.si_code,
            sender: was_sent.then_some(pid as Pid),
            address: address as u64,
            value: (info.si_code == libc::SI_QUEUE).then_some(value as usize),
        }
    }
}

/// The signal state that ldtrace was started with, which the job must start with too.
#[derive(Clone, Copy)]
pub struct Inherited {
    mask: SignalSet,
    actions: [(Signal, libc::sighandler_t); 2],
}

impl Inherited {
    /// Safe between `fork` and `exec`.
    pub fn restore(&self) {
        for (signal, action) in self.actions {
            set_action(signal, action);
        }
        set_mask(self.mask);
    }
}

pub fn take_over() -> Inherited {
    let mask = block_all();
    // With SIGCHLD ignored, the kernel would announce no ptrace stop.
    let actions =
        [Signal(libc::SIGCHLD), Signal::BUS].map(|signal| (signal, set_action(signal, libc::SIG_DFL)));
    survive_truncated_files();
    Inherited { mask, actions }
}

/// For the calling thread. glibc unblocks its own two signals when the first thread is made.
pub fn block_all() -> SignalSet {
    set_mask(SignalSet::WAITED_FOR)
}

pub fn set_mask(mask: SignalSet) -> SignalSet {
    let mut old = 0u64;
    // SAFETY: both pointers are to sets of the stated size.
    unsafe {
        libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, &raw const mask.0, &raw mut old, SET_BYTES)
    };
    SignalSet(old)
}

pub fn block_all_in(thread: &Stopped) {
    // SAFETY: reads one set of the stated size.
    unsafe { libc::ptrace(libc::PTRACE_SETSIGMASK, thread.tid(), SET_BYTES, &u64::MAX) };
}

fn set_action(signal: Signal, action: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: callers pass SIG_DFL or SIG_IGN, the only actions that survive an exec.
    unsafe { libc::signal(signal.0, action) }
}

/// A library that is rewritten in place while ldtrace has it mapped reads as zeroes.
pub fn survive_truncated_files() {
    extern "C" fn on_sigbus(_: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
        // SAFETY: the kernel passes a valid `siginfo_t`.
        let info = SignalInfo::from(unsafe { *info });
        if let Some(sender) = info.sender {
            SIGBUS_VALUE.store(info.value.unwrap_or(0), SeqCst);
            return SIGBUS_SENDER.store(sender.into(), SeqCst);
        }
        // SAFETY: only reads what the kernel passed at start-up.
        let length = unsafe { libc::getauxval(libc::AT_PAGESZ) } as usize;
        let page = (info.address as usize & !(length - 1)) as *mut libc::c_void;
        let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: replaces one page that no longer has any content.
        if unsafe { libc::mmap(page, length, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) } != page {
            set_action(Signal::BUS, libc::SIG_DFL);
        }
    }
    use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal::SIGBUS, sigaction};
    let action = SigAction::new(SigHandler::SigAction(on_sigbus), SaFlags::SA_RESTART, SigSet::empty());
    // SAFETY: the handler makes only async-signal-safe calls.
    _ = unsafe { sigaction(SIGBUS, &action) };
}

pub fn wait_for_any(timeout: Duration) -> Option<SignalInfo> {
    match SIGBUS_SENDER.swap(NOBODY, SeqCst) {
        NOBODY => wait_for(SignalSet::WAITED_FOR, timeout),
        pid => Some(SignalInfo {
            signal: Signal::BUS,
            code: libc::SI_USER,
            sender: Some(pid as Pid),
            address: 0,
            value: Some(SIGBUS_VALUE.load(SeqCst)).filter(|&value| value != 0),
        }),
    }
}

pub fn wait_for(set: SignalSet, timeout: Duration) -> Option<SignalInfo> {
    let timeout = nix::sys::time::TimeSpec::from(timeout);
    // SAFETY: zeroes are a valid `siginfo_t`, and every pointer is to a value of the right type.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        let timeout: *const libc::timespec = timeout.as_ref();
        let taken =
            libc::syscall(libc::SYS_rt_sigtimedwait, &raw const set.0, &raw mut info, timeout, SET_BYTES);
        (taken > 0).then(|| info.into())
    }
}

pub fn send(pid: Pid, signal: Signal, value: Option<usize>) {
    // SAFETY: neither call touches memory.
    unsafe {
        match value {
            Some(value) => libc::sigqueue(pid as i32, signal.0, libc::sigval { sival_ptr: value as _ }),
            None => libc::kill(pid as i32, signal.0),
        }
    };
}

pub fn send_to_thread(pid: Pid, tid: Tid, signal: Signal) {
    // SAFETY: touches no memory.
    unsafe { libc::syscall(libc::SYS_tgkill, pid, tid, signal.0) };
}

/// Takes the signal's default action, whatever ldtrace inherited. Returns if that was to stop.
pub fn take_default_action(signal: Signal) {
    let default_action = [0usize; 4];
    // SAFETY: all zeroes are the kernel's SIG_DFL action, and the signal goes to this thread alone.
    unsafe {
        libc::syscall(
            libc::SYS_rt_sigaction,
            signal.0,
            &raw const default_action,
            null_mut::<u8>(),
            SET_BYTES,
        );
        libc::syscall(libc::SYS_tgkill, libc::getpid(), libc::gettid(), signal.0);
    }
    set_mask(set_mask(SignalSet(!SignalSet::of(signal).0)));
}

pub fn is_thread_of(pid: Pid, tid: u32) -> bool {
    // SAFETY: signal zero only checks that the thread exists.
    unsafe { libc::syscall(libc::SYS_tgkill, pid, tid, 0) == 0 }
}
