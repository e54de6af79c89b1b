use core::arch::{asm, global_asm};

/// The DWARF numbers of the registers that a call preserves: rbx, rbp and r12 to r15.
pub const PRESERVED_REGISTERS: [u16; 6] = [3, 6, 12, 13, 14, 15];

/// How far below the probed code's stack pointer a stub works.
pub const RED_ZONE: i32 = 128;

pub mod syscall_number {
    pub const MMAP: usize = 9;
    pub const MUNMAP: usize = 11;
    pub const RT_SIGACTION: usize = 13;
    pub const RT_SIGPROCMASK: usize = 14;
    pub const NANOSLEEP: usize = 35;
    pub const GETPID: usize = 39;
    pub const EXECVE: usize = 59;
    pub const GETCWD: usize = 79;
    pub const PTRACE: usize = 101;
    pub const RT_SIGPENDING: usize = 127;
    pub const PRCTL: usize = 157;
    pub const GETTID: usize = 186;
    pub const CLOCK_GETTIME: usize = 228;
    pub const NEWFSTATAT: usize = 262;
    pub const SECCOMP: usize = 317;
    pub const EXECVEAT: usize = 322;
}

#[repr(C)]
#[derive(Default)]
pub struct Stat {
    pub device: u64,
    pub inode: u64,
    pub links: u64,
    pub mode: u32,
    _ownership: [u32; 5],
    pub size: u64,
    _blocks_and_access: [u64; 4],
    pub modified: [u64; 2],
    pub changed: [u64; 2],
    _reserved: [u64; 3],
}

/// The probed code's state, as the trampoline lays it out.
#[repr(C)]
pub struct Context {
    /// By DWARF number.
    registers: [u64; 16],
    pub pc: u64,
}

impl Context {
    pub fn register(&self, dwarf_number: u16) -> u64 {
        self.registers[usize::from(dwarf_number) % 16]
    }

    pub fn sp(&self) -> u64 {
        self.registers[7]
    }

    pub fn result(&self) -> u64 {
        self.registers[0]
    }

    pub fn arguments(&self) -> [u64; 6] {
        [5, 4, 1, 2, 8, 9].map(|number| self.register(number))
    }

    /// Meaningful only at a function's entry.
    pub fn return_address(&self) -> u64 {
        // SAFETY: the stub has just pushed below this word, so the stack is mapped here.
        unsafe { (self.sp() as *const u64).read_unaligned() }
    }
}

/// # Safety
/// The call must not invalidate memory that the job or the recorder uses.
pub unsafe fn syscall<const N: usize>(number: usize, arguments: [usize; N]) -> isize {
    let argument = |index| arguments.get(index).copied().unwrap_or(0usize);
    let result;
    // SAFETY: the kernel's calling convention; the caller vouches for the effect.
    unsafe {
        asm!("syscall", inlateout("rax") number => result,
            in("rdi") argument(0), in("rsi") argument(1), in("rdx") argument(2),
            in("r10") argument(3), in("r8") argument(4), in("r9") argument(5),
            lateout("rcx") _, lateout("r11") _, options(nostack));
    }
    result
}

/// Equal to `pthread_self()`. The loader sets it up early, but after its first probes.
pub fn thread_pointer() -> u64 {
    let pointer;
    // SAFETY: the first word of the thread control block points to the block.
    unsafe { asm!("mov {}, fs:0", out(reg) pointer, options(nostack, readonly, preserves_flags)) };
    pointer
}

global_asm!(
    include_str!("entry.s"),
    on_probe = sym crate::recorder::capture::on_probe,
    on_mark = sym crate::recorder::marks::on_mark,
    red_zone = const RED_ZONE,
    options(att_syntax),
);

#[cfg(freestanding)]
global_asm!(include_str!("memory.s"), options(att_syntax));
