use core::arch::{asm, global_asm};

/// The DWARF numbers of the registers that a call preserves, and of the link register.
pub const PRESERVED_REGISTERS: [u16; 12] = [19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30];

/// A stub keeps x16 and x17 at the bottom of its frame, and then these.
pub const STUB_FRAME_BYTES: u32 = 32;
pub const PROBE_SLOT: u32 = 16;
pub const FIRST_ARGUMENT_SLOT: u32 = 24;

pub mod syscall_number {
    pub const GETCWD: usize = 17;
    pub const NEWFSTATAT: usize = 79;
    pub const NANOSLEEP: usize = 101;
    pub const CLOCK_GETTIME: usize = 113;
    pub const PTRACE: usize = 117;
    pub const RT_SIGACTION: usize = 134;
    pub const RT_SIGPROCMASK: usize = 135;
    pub const RT_SIGPENDING: usize = 136;
    pub const PRCTL: usize = 167;
    pub const GETPID: usize = 172;
    pub const GETTID: usize = 178;
    pub const MUNMAP: usize = 215;
    pub const EXECVE: usize = 221;
    pub const MMAP: usize = 222;
    pub const SECCOMP: usize = 277;
    pub const EXECVEAT: usize = 281;
}

#[repr(C)]
#[derive(Default)]
pub struct Stat {
    pub device: u64,
    pub inode: u64,
    pub mode: u32,
    pub links: u32,
    _ownership: [u64; 3],
    pub size: u64,
    _blocks_and_access: [u64; 4],
    pub modified: [u64; 2],
    pub changed: [u64; 2],
    _reserved: u64,
}

/// The probed code's state, as the trampoline lays it out.
#[repr(C)]
pub struct Context {
    /// By DWARF number.
    registers: [u64; 32],
    pub pc: u64,
    /// Differs from x0 after a system call.
    first_argument: u64,
}

impl Context {
    pub fn register(&self, dwarf_number: u16) -> u64 {
        self.registers[usize::from(dwarf_number) % 32]
    }

    pub fn sp(&self) -> u64 {
        self.registers[31]
    }

    pub fn result(&self) -> u64 {
        self.registers[0]
    }

    pub fn arguments(&self) -> [u64; 6] {
        let [_, second, third, fourth, fifth, sixth, ..] = self.registers;
        [self.first_argument, second, third, fourth, fifth, sixth]
    }

    /// Meaningful only at a function's entry, where it may have been signed already.
    pub fn return_address(&self) -> u64 {
        let mut address = self.registers[30];
        // SAFETY: `xpaclri` only strips the signature, and does nothing on a processor that has none.
        unsafe { asm!("hint #7", inout("lr") address, options(pure, nomem, nostack, preserves_flags)) };
        address
    }
}

/// # Safety
/// The call must not invalidate memory that the job or the recorder uses.
pub unsafe fn syscall<const N: usize>(number: usize, arguments: [usize; N]) -> isize {
    let argument = |index| arguments.get(index).copied().unwrap_or(0usize);
    let result;
    // SAFETY: the kernel's calling convention; the caller vouches for the effect.
    unsafe {
        asm!("svc #0", in("x8") number, inlateout("x0") argument(0) => result,
            in("x1") argument(1), in("x2") argument(2), in("x3") argument(3),
            in("x4") argument(4), in("x5") argument(5), options(nostack));
    }
    result
}

/// Just past the control block that `pthread_self()` points to. The loader sets it up after its first probes.
pub fn thread_pointer() -> u64 {
    let pointer;
    // SAFETY: only reads a register.
    unsafe { asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

global_asm!(
    include_str!("entry.s"),
    on_probe = sym crate::recorder::capture::on_probe,
    on_mark = sym crate::recorder::marks::on_mark,
    stub_frame = const STUB_FRAME_BYTES,
    probe_slot = const PROBE_SLOT,
    first_argument_slot = const FIRST_ARGUMENT_SLOT,
);

#[cfg(freestanding)]
global_asm!(include_str!("memory.s"));
