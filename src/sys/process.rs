//! Forking, and ldtrace's own descriptors.

use std::io;
use std::os::fd::RawFd;

use ldtrace_model::Pid;
use nix::sys::resource::Resource;
use nix::unistd::ForkResult;

/// Runs `child` in a new process, which exits with the status that it returns.
///
/// Call it only while ldtrace has one thread: the child may then allocate and lock as usual.
pub fn fork(child: impl FnOnce() -> i32) -> io::Result<Pid> {
    // SAFETY: no other thread exists whose locks the child could inherit, and the child never returns.
    unsafe {
        match nix::unistd::fork()? {
            ForkResult::Parent { child } => Ok(child.as_raw() as Pid),
            ForkResult::Child => libc::_exit(child()),
        }
    }
}

/// The descriptors that are open now. Before ldtrace opens any, these are the ones that the job inherits.
pub fn open_descriptors() -> io::Result<Vec<RawFd>> {
    let names = std::fs::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.file_name());
    let mut descriptors: Vec<RawFd> = names.filter_map(|name| name.to_str()?.parse().ok()).collect();
    // SAFETY: F_GETFD only asks. It drops the descriptor that listed the directory.
    descriptors.retain(|&descriptor| unsafe { libc::fcntl(descriptor, libc::F_GETFD) } >= 0);
    Ok(descriptors)
}

/// Keeps a closed stdin, stdout or stderr from becoming one of ldtrace's files. The job finds it closed.
pub fn fill_standard_descriptors() {
    while let Ok(null) = std::fs::File::options().read(true).write(true).open("/dev/null") {
        if std::os::fd::AsRawFd::as_raw_fd(&null) > libc::STDERR_FILENO {
            return;
        }
        std::mem::forget(null);
    }
}

/// Lets go of inherited descriptors, so that a pipe ends when the job closes it.
pub fn close_inherited(descriptors: impl IntoIterator<Item = RawFd>) {
    for descriptor in descriptors {
        // SAFETY: an inherited descriptor has no owner in this process.
        unsafe { libc::close(descriptor) };
    }
    fill_standard_descriptors();
}

/// The soft limit of another process.
pub fn limit_of(pid: Pid, resource: Resource) -> Option<u64> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: only writes `limit`.
    let result = unsafe { libc::prlimit(pid as i32, resource as _, std::ptr::null(), &raw mut limit) };
    (result == 0).then_some(limit.rlim_cur)
}

/// A short extended attribute of a file. Empty if there is none.
pub fn attribute(file: &std::path::Path, name: &std::ffi::CStr) -> Vec<u8> {
    let mut value = [0u8; 64];
    let ask = |path: &std::ffi::CStr| {
        // SAFETY: both are C strings, and the kernel writes within `value`.
        unsafe { libc::getxattr(path.as_ptr(), name.as_ptr(), value.as_mut_ptr().cast(), value.len()) }
    };
    let length = nix::NixPath::with_nix_path(file, ask).unwrap_or(0);
    value[..length.max(0) as usize].to_vec()
}

/// Changes what `ps` and `pkill -f` see of this process.
pub fn rename(name: &std::ffi::CStr) {
    unsafe extern "C" {
        static program_invocation_name: *mut u8;
    }
    _ = nix::sys::prctl::set_name(name);
    let length: usize = std::env::args_os().map(|argument| argument.len() + 1).sum();
    // SAFETY: the kernel lays the arguments out one after another, writable, and none is read after this.
    let arguments = unsafe { std::slice::from_raw_parts_mut(program_invocation_name, length) };
    arguments.fill(0);
    arguments.iter_mut().take(length - 1).zip(name.to_bytes()).for_each(|(slot, byte)| *slot = *byte);
}

/// Batches of records come and go by the megabyte. By default malloc gives each back to the kernel, and
/// faulting its pages in again costs more than unwinding it. With one arena, each thread reuses what the other freed.
pub fn keep_freed_memory() {
    const KEPT_BYTES: i32 = 8 << 20;
    const GROWTH_BYTES: i32 = 1 << 20;
    for (setting, bytes) in [
        (libc::M_MMAP_THRESHOLD, KEPT_BYTES),
        (libc::M_TRIM_THRESHOLD, KEPT_BYTES),
        (libc::M_TOP_PAD, GROWTH_BYTES),
        (libc::M_ARENA_MAX, 1),
    ] {
        // SAFETY: only tunes the allocator.
        unsafe { libc::mallopt(setting, bytes) };
    }
}

/// Ends this process without running any exit handler or destructor.
pub fn exit_at_once(status: u8) -> ! {
    // SAFETY: nothing runs after it.
    unsafe { libc::_exit(status.into()) }
}
