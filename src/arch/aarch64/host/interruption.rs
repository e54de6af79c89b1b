//! System calls that a stop has made fail with EINTR.
//!
//! By the time of the stop the result has replaced the call's first argument, and ptrace has no way to the
//! kernel's copy: `/proc` shows it only if the call's number is set again, which overwrites it on newer kernels.
//! So a call can be made again only if it was seen before the stop, or that argument can have had just one value.

use std::cell::RefCell;
use std::path::Path;

use ldtrace_model::Tid;
use nix::sys::ptrace;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::arch::aarch64::SVC;
use crate::arch::aarch64::instructions::WORD_BYTES;
use crate::procfs::{self, Status};
use crate::sys::ptrace::Stopped;

#[derive(Clone, Copy)]
pub(super) struct Interruption {
    tid: Tid,
    /// Without it, this is a wait on an epoll descriptor.
    first_argument: Option<u64>,
    /// A thread that is just back from a handler looks the same, and its EINTR is due.
    may_follow_handler: bool,
}

thread_local! {
    /// The threads whose latest interruption was left to stand.
    static NOT_UNDONE: RefCell<FxHashSet<Tid>> = RefCell::default();
    /// The number, six arguments, sp and pc of the call that each thread was in before it was interrupted.
    static FORESEEN: RefCell<FxHashMap<Tid, Vec<u64>>> = RefCell::default();
}

pub(super) fn foresee(tid: Tid) {
    let call = procfs::read(tid, "syscall");
    let words = String::from_utf8_lossy(&call);
    let words = words.split_whitespace().map_while(|word| match word.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => word.parse().ok(),
    });
    FORESEEN.with_borrow_mut(|calls| calls.insert(tid, words.collect()));
}

impl Interruption {
    pub fn of(thread: &Stopped, x: &[u64], sp: u64, pc: u64) -> Option<Self> {
        let (tid, number) = (thread.tid(), x[8]);
        (x[0] as i64 == -i64::from(libc::EINTR)).then_some(())?;
        let foreseen = FORESEEN.with_borrow_mut(|calls| calls.remove(&tid)).unwrap_or_default();
        let first_argument = foreseen
            .get(1)
            .copied()
            .filter(|&first| foreseen == [&[number, first], &x[1..6], &[sp, pc]].concat());
        let is_epoll = [libc::SYS_epoll_pwait, libc::SYS_epoll_pwait2].contains(&(number as i64));
        let follows_call =
            || ptrace::read(thread.id(), pc.wrapping_sub(WORD_BYTES) as _).is_ok_and(|it| it as u32 == SVC);
        (first_argument.is_some() || (is_epoll && follows_call())).then(|| Self {
            tid,
            first_argument,
            may_follow_handler: !NOT_UNDONE.with_borrow_mut(|threads| threads.insert(tid)),
        })
    }

    /// The first argument to make the call with again, if that is known and no handler has a part in the failure.
    pub fn undo(self) -> Option<u64> {
        NOT_UNDONE.with_borrow_mut(|threads| threads.remove(&self.tid));
        (!self.may_follow_handler && !Status::of(self.tid).is_handler_due())
            .then(|| self.first_argument.or_else(|| only_epoll_descriptor(self.tid)))?
    }
}

fn only_epoll_descriptor(tid: Tid) -> Option<u64> {
    let descriptors = procfs::path(tid, "fd").read_dir().ok()?.flatten();
    let mut found = descriptors
        .filter(|it| it.path().read_link().is_ok_and(|to| to == Path::new("anon_inode:[eventpoll]")));
    found.next().filter(|_| found.next().is_none())?.file_name().to_str()?.parse().ok()
}
