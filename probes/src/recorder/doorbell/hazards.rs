//! Calls that would go differently under ldtrace. The supervisor gets out of their way first.

use super::ring;
use crate::layout::Request;

const SYS_PTRACE: u64 = if cfg!(target_arch = "aarch64") { 117 } else { 101 };
const SYS_PRCTL: u64 = if cfg!(target_arch = "aarch64") { 167 } else { 157 };
const SYS_SECCOMP: u64 = if cfg!(target_arch = "aarch64") { 277 } else { 317 };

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

/// A seccomp filter may kill the process for one of the recorder's system calls.
pub fn before_prctl(option: u64, mode: u64, filter: u64) {
    const SET_SECCOMP: u32 = 22;
    const STRICT: u64 = 1;
    const FILTER: u64 = 2;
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
    match number {
        SYS_PTRACE => before_ptrace(first, second),
        SYS_PRCTL => before_prctl(first, second, third),
        SYS_SECCOMP => before_seccomp(first, second, third),
        _ => {}
    }
}
