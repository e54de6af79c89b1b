//! Calls that would go differently under ldtrace. The supervisor gets out of their way first.

use super::ring;
use crate::layout::Request;
use crate::recorder::arch::syscall_number;
use crate::recorder::kernel;

/// A thread can have only one tracer, and the job's own comes first.
pub fn before_ptrace(request: u64, target: u64) {
    const TRACEME: u32 = 0;
    const ATTACH: u32 = 16;
    const SEIZE: u32 = 0x4206;
    match (request as u32, target as u32) {
        (TRACEME, _) => ring(Request::Release, 0),
        (ATTACH | SEIZE, target @ 1..) => ring(Request::Release, target.into()),
        _ => return,
    };
}

/// A program may lose its privileges if it is traced.
pub fn before_exec(folder: u64, path: u64) {
    if kernel::stat_at(folder, path).is_some_and(|file| may_be_privileged(file.mode)) {
        let place = [folder, path];
        ring(Request::CheckExec, (&raw const place).expose_provenance() as u64);
    }
}

pub fn may_be_privileged(mode: u32) -> bool {
    const SETS_IDS: u32 = 0o6000;
    const READABLE_BY_ALL: u32 = 0o4;
    mode & (SETS_IDS | READABLE_BY_ALL) != READABLE_BY_ALL
}

/// A seccomp filter may kill the process for one of the recorder's system calls.
pub fn before_prctl(option: u64, mode: u64, filter: u64) {
    const SET_SECCOMP: u32 = 22;
    const STRICT: u64 = 1;
    const FILTER: u64 = 2;
    const SET_TSC: u32 = 26;
    // The vDSO's clock reads that counter, which may fault from now on.
    if option as u32 == SET_TSC {
        crate::recorder::ask_the_kernel_for_the_time();
    }
    match (option as u32, mode, filter) {
        (SET_SECCOMP, STRICT, _) => ring(Request::CheckFilter, 0),
        (SET_SECCOMP, FILTER, 1..) => ring(Request::CheckFilter, filter),
        _ => return,
    };
}

/// libseccomp tries out the kernel's features with calls that are sure to fail.
fn before_seccomp(operation: u64, flags: u64, filter: u64) {
    const STRICT: u32 = 0;
    const FILTER: u32 = 1;
    if let (STRICT, 0, 0) | (FILTER, _, 1..) = (operation as u32, flags as u32, filter) {
        ring(Request::CheckFilter, filter);
    }
}

/// For libc's `syscall`.
pub fn before_system_call([number, first, second, third, ..]: [u64; 6]) {
    match number as usize {
        syscall_number::PTRACE => before_ptrace(first, second),
        syscall_number::EXECVE => before_exec(kernel::CURRENT_FOLDER, first),
        syscall_number::EXECVEAT => before_exec(first, second),
        syscall_number::PRCTL => before_prctl(first, second, third),
        syscall_number::SECCOMP => before_seccomp(first, second, third),
        _ => {}
    }
}
