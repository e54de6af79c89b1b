//! The recorder's system calls. They bypass libc, so `errno` is never touched.

use super::arch::{Stat, syscall, syscall_number as number};
use super::config;
use crate::layout::{STUB_AREA_BYTES, nanoseconds};

pub const CURRENT_FOLDER: u64 = -100i64 as u64;
const SIG_SETMASK: usize = 2;
const SIGNAL_SET_BYTES: usize = 8;

pub fn pid() -> usize {
    // SAFETY: has no effect.
    unsafe { syscall(number::GETPID, []) as usize }
}

pub fn tid() -> u32 {
    // SAFETY: has no effect.
    unsafe { syscall(number::GETTID, []) as u32 }
}

pub fn now_ns() -> u64 {
    const CLOCK_MONOTONIC: usize = 1;
    let mut time = [0u64; 2];
    // SAFETY: the supervisor found this function in the process's vDSO. Either way writes one timespec.
    unsafe {
        type ClockGettime = Option<extern "C" fn(usize, *mut [u64; 2])>;
        match core::mem::transmute::<u64, ClockGettime>(config().clock_gettime) {
            Some(clock_gettime) => clock_gettime(CLOCK_MONOTONIC, &raw mut time),
            None => _ = syscall(number::CLOCK_GETTIME, [CLOCK_MONOTONIC, &raw mut time as usize]),
        }
    }
    nanoseconds(time)
}

pub fn sleep(nanoseconds: u64) {
    let time = [0, nanoseconds];
    // SAFETY: only reads `time`.
    unsafe { syscall(number::NANOSLEEP, [&raw const time as usize]) };
}

/// The kernel reads a new signal mask before it looks at what to do with it, so an invalid action tests
/// an address and changes nothing. Unlike `process_vm_readv`, no seccomp policy forbids this call.
pub fn is_readable(address: u64) -> bool {
    const EINVAL: isize = -22;
    let word = address as usize & !7;
    // SAFETY: fails with EFAULT or EINVAL before it changes anything.
    word != 0 && unsafe { syscall(number::RT_SIGPROCMASK, [usize::MAX, word, 0, SIGNAL_SET_BYTES]) } == EINVAL
}

/// Returns the mask that was in force.
pub fn swap_signal_mask(mut mask: u64) -> u64 {
    let pointer = &raw mut mask as usize;
    // SAFETY: reads and writes `mask`.
    unsafe { syscall(number::RT_SIGPROCMASK, [SIG_SETMASK, pointer, pointer, SIGNAL_SET_BYTES]) };
    mask
}

pub fn pending_signals() -> u64 {
    let mut pending = 0u64;
    // SAFETY: writes `pending`.
    unsafe { syscall(number::RT_SIGPENDING, [&raw mut pending as usize, SIGNAL_SET_BYTES]) };
    pending
}

pub fn has_handler(signal: usize) -> bool {
    let mut action = [0usize; 4];
    // SAFETY: writes one kernel `sigaction`, whose first word is the handler.
    unsafe { syscall(number::RT_SIGACTION, [signal, 0, &raw mut action as usize, SIGNAL_SET_BYTES]) };
    action[0] > 1
}

pub fn stat(path: u64) -> Option<Stat> {
    stat_with(CURRENT_FOLDER, path, 0)
}

/// An empty path means the descriptor itself.
pub fn stat_at(folder: u64, path: u64) -> Option<Stat> {
    const AT_EMPTY_PATH: usize = 0x1000;
    stat_with(folder, path, AT_EMPTY_PATH)
}

fn stat_with(folder: u64, path: u64, flags: usize) -> Option<Stat> {
    let mut stat = Stat::default();
    let arguments = [folder as usize, path as usize, &raw mut stat as usize, flags];
    // SAFETY: writes `stat`; the kernel checks `path`.
    (unsafe { syscall(number::NEWFSTATAT, arguments) } == 0).then_some(stat)
}

pub fn working_directory(buffer: &mut [u8]) -> &[u8] {
    // SAFETY: writes at most `buffer.len()` bytes.
    let with_nul = unsafe { syscall(number::GETCWD, [buffer.as_mut_ptr() as usize, buffer.len()]) };
    buffer.get(..with_nul.wrapping_sub(1) as usize).unwrap_or_default()
}

/// Returns the address, which need not be the one asked for, or an errno.
pub fn map_stub_area(near: u64) -> u64 {
    const READ_EXECUTE: usize = 5;
    const PRIVATE_ANONYMOUS: usize = 0x22;
    let arguments = [near as usize, STUB_AREA_BYTES, READ_EXECUTE, PRIVATE_ANONYMOUS, usize::MAX, 0];
    // SAFETY: without MAP_FIXED no mapping is replaced.
    unsafe { syscall(number::MMAP, arguments) as u64 }
}

pub fn reserve_if_free(start: u64, bytes: u64) {
    const PRIVATE_ANONYMOUS_NORESERVE: usize = 0x4022;
    let arguments = [start as usize, bytes as usize, 0, PRIVATE_ANONYMOUS_NORESERVE, usize::MAX, 0];
    // SAFETY: without MAP_FIXED no mapping is replaced, and only the new one is unmapped.
    unsafe {
        let got = syscall(number::MMAP, arguments);
        if got > 0 && got as u64 != start {
            syscall(number::MUNMAP, [got as usize, bytes as usize]);
        }
    }
}
