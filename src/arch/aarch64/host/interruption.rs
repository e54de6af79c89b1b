//! System calls that a stop has made fail with EINTR.
//!
//! By the time of the stop the result has replaced the call's first argument, and ptrace has no way to the
//! kernel's copy. So a call can be made again only if that argument can have had just one value.

use std::cell::RefCell;
use std::path::Path;

use ldtrace_model::Tid;
use nix::sys::ptrace;
use rustc_hash::FxHashSet;

use crate::arch::aarch64::SVC;
use crate::arch::aarch64::instructions::WORD_BYTES;
use crate::procfs::{self, Status};
use crate::sys::ptrace::Stopped;

/// Of a wait on an epoll descriptor.
#[derive(Clone, Copy)]
pub(super) struct Interruption {
    tid: Tid,
    /// A thread that is just back from a handler looks the same, and its EINTR is due.
    may_follow_handler: bool,
}

thread_local! {
    /// The threads whose latest interruption was left to stand.
    static NOT_UNDONE: RefCell<FxHashSet<Tid>> = RefCell::default();
}

impl Interruption {
    pub fn of(thread: &Stopped, pc: u64, number: u64, result: u64) -> Option<Self> {
        let is_wait = [libc::SYS_epoll_pwait, libc::SYS_epoll_pwait2].contains(&(number as i64));
        let follows_call =
            || ptrace::read(thread.id(), pc.wrapping_sub(WORD_BYTES) as _).is_ok_and(|it| it as u32 == SVC);
        (is_wait && result as i64 == -i64::from(libc::EINTR) && follows_call()).then(|| Self {
            tid: thread.tid(),
            may_follow_handler: !NOT_UNDONE.with_borrow_mut(|threads| threads.insert(thread.tid())),
        })
    }

    /// The first argument to make the call with again, if that is known and no handler has a part in the failure.
    pub fn undo(self) -> Option<u64> {
        NOT_UNDONE.with_borrow_mut(|threads| threads.remove(&self.tid));
        let status = Status::of(self.tid);
        let [own, shared, caught, blocked] =
            ["SigPnd", "ShdPnd", "SigCgt", "SigBlk"].map(|name| status.mask(name));
        let is_handler_due = (own | shared) & caught & !blocked != 0;
        (!self.may_follow_handler && !is_handler_due).then(|| only_epoll_descriptor(self.tid))?
    }
}

fn only_epoll_descriptor(tid: Tid) -> Option<u64> {
    let descriptors = procfs::path(tid, "fd").read_dir().ok()?.flatten();
    let mut found = descriptors
        .filter(|it| it.path().read_link().is_ok_and(|to| to == Path::new("anon_inode:[eventpoll]")));
    found.next().filter(|_| found.next().is_none())?.file_name().to_str()?.parse().ok()
}
