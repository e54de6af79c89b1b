//! Works out what a blocked thread waits for, and who has it, from the futex that it sleeps on.

use ldtrace_model::Tid;
use ldtrace_model::event::Wait;
use ldtrace_probes::python::{Layout, is_thread_at};

use crate::collect::AddressMap;
use crate::memory::{Memory, read_value};

/// The kernel's limit on thread ids.
const MAX_TID: u32 = 1 << 22;
const CONTENDED: u32 = 2;

/// What a thread was doing when it was stopped.
#[derive(Clone, Copy, Debug)]
pub enum Activity {
    Running,
    /// With the arguments of the system call.
    Futex([u64; 6]),
    OtherSystemCall,
}

#[derive(Clone, Copy, Debug)]
pub struct ThreadIdentity {
    pub tid: Tid,
    /// The id that it has in its own pid namespace, and leaves in the locks that it holds.
    pub own_tid: Tid,
    /// Its thread pointer, or its `pthread_t`; zero if that is not known.
    pub pointer: u64,
}

pub struct Waits<'a> {
    pub map: &'a AddressMap,
    pub memory: &'a dyn Memory,
    pub python: Option<Layout>,
    /// The process's own first, then any others of its pid namespace, since a forked child has its parent's locks.
    pub threads: &'a [ThreadIdentity],
}

/// With the id that ldtrace knows the awaited thread by, if that is one of these.
pub fn seen_from_outside(mut wait: Wait, threads: &[ThreadIdentity]) -> Wait {
    if let Wait::Lock { holder, .. } | Wait::Interpreter { holder } | Wait::Join { thread: holder } =
        &mut wait
    {
        *holder = outer_id(*holder, threads);
    }
    wait
}

pub fn outer_id(own_tid: Tid, threads: &[ThreadIdentity]) -> Tid {
    threads.iter().find(|thread| thread.own_tid == own_tid).map_or(own_tid, |thread| thread.tid)
}

impl Waits<'_> {
    pub fn of(&self, activity: Activity) -> Wait {
        seen_from_outside(self.by_own_ids(activity), self.threads)
    }

    fn by_own_ids(&self, activity: Activity) -> Wait {
        let [word, operation, expected, timeout, ..] = match activity {
            Activity::Running => return Wait::Running,
            Activity::OtherSystemCall => return Wait::Outside,
            Activity::Futex(arguments) => arguments,
        };
        let (operation, expected) = (operation as i32, expected as u32);
        let lock = |holder| Wait::Lock { lock: self.map.locate(word), holder };
        let value = self.integer(word, 0).unwrap_or(0);
        match operation & libc::FUTEX_CMD_MASK {
            libc::FUTEX_LOCK_PI if timeout == 0 => lock(value & libc::FUTEX_TID_MASK),
            libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET if value != expected => Wait::Running,
            libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET if timeout == 0 => {
                let is_private = operation & libc::FUTEX_PRIVATE_FLAG != 0;
                if let Some(thread) = self.joined_on_musl(word, value) {
                    return Wait::Join { thread };
                }
                match self.holder(word, value).or_else(|| self.holder_on_musl(value)) {
                    Some(holder) => lock(holder),
                    None if is_private => Wait::Wakeup { word: self.map.locate(word) },
                    // The kernel clears a thread's id in its control block when it ends.
                    None if self.is_thread(value) => Wait::Join { thread: value },
                    // The guard of a C++ static is not marked private, but no other process has a library's data.
                    None if self.map.loaded_at(word).is_some() => {
                        Wait::Wakeup { word: self.map.locate(word) }
                    }
                    None => self.joined_by_state(word).map_or(Wait::Outside, |thread| Wait::Join { thread }),
                }
            }
            _ => self.interpreter_holder(word).map_or(Wait::Outside, |holder| Wait::Interpreter { holder }),
        }
    }

    fn integer(&self, base: u64, offset: u64) -> Option<u32> {
        read_value(self.memory, base.wrapping_add(offset))
    }

    fn is_thread(&self, tid: Tid) -> bool {
        self.threads.iter().any(|thread| thread.own_tid == tid)
    }

    fn thread_at(&self, pointer: u64) -> Option<Tid> {
        let is_there =
            |thread: &&ThreadIdentity| thread.pointer != 0 && is_thread_at(pointer, thread.pointer);
        self.threads.iter().find(is_there).map(|thread| thread.own_tid)
    }

    /// Tries the word as glibc's mutex, its stream lock and its read-write lock.
    fn holder(&self, word: u64, value: u32) -> Option<Tid> {
        const MAX_KIND: u32 = 1024;
        let field = |offset| self.integer(word, offset);
        let (owner, users, kind) = (field(8)?, field(12)?, field(16)?);
        let is_contended = value == CONTENDED || value == owner | libc::FUTEX_WAITERS;
        // A 1 is common in other data, but is also the first process of a container.
        let may_be_owner = (2..MAX_TID).contains(&owner) || self.is_thread(owner);
        if is_contended && may_be_owner && (1..MAX_TID).contains(&users) && kind < MAX_KIND {
            return Some(owner);
        }
        let stream =
            || self.thread_at(self.memory.word(word.wrapping_add(8))?).filter(|_| value == CONTENDED);
        // Readers and writers sleep on neighbouring words.
        let writer = || field(16 - word % 8).filter(|&tid| (1..=3).contains(&value) && self.is_thread(tid));
        stream().or_else(writer)
    }

    /// From glibc 2.43 the word that the kernel clears is a state, elsewhere in the thread's control block.
    fn joined_by_state(&self, word: u64) -> Option<Tid> {
        const BLOCK_BYTES: u64 = 2304;
        self.threads
            .iter()
            .find(|thread| thread.pointer.abs_diff(word) < BLOCK_BYTES)
            .map(|thread| thread.own_tid)
    }

    /// Its streams, and its mutexes that are not of the default kind, hold a flag and the owner. The others hold `EBUSY`.
    fn holder_on_musl(&self, value: u32) -> Option<Tid> {
        let owner = value & libc::FUTEX_TID_MASK;
        (owner != value && owner != libc::EBUSY as u32 && self.is_thread(owner)).then_some(owner)
    }

    /// It sleeps on the state in the thread's control block, which follows the thread's id and `errno`.
    fn joined_on_musl(&self, word: u64, value: u32) -> Option<Tid> {
        const JOINABLE: u32 = 2;
        const BLOCK_BYTES: u64 = 256;
        let tid = self.integer(word.wrapping_sub(8), 0).filter(|_| value == JOINABLE)?;
        self.threads
            .iter()
            .any(|it| it.own_tid == tid && it.pointer.abs_diff(word) < BLOCK_BYTES)
            .then_some(tid)
    }

    /// A thread waits for the GIL in 5 ms naps, on a condition variable that follows that interval and the holder.
    fn interpreter_holder(&self, word: u64) -> Option<Tid> {
        const INTERVAL_MICROSECONDS: u64 = 5000;
        let layout = self.python?;
        let mut starts = (4..12).map(|words| (word & !7).wrapping_sub(8 * words));
        let start = starts.find(|&start| self.memory.word(start) == Some(INTERVAL_MICROSECONDS))?;
        self.integer(start, 16).filter(|&is_locked| is_locked == 1)?;
        let state = self.memory.word(start.wrapping_add(8))?;
        self.thread_at(self.memory.word(state.wrapping_add(layout.thread_id))?)
    }
}
