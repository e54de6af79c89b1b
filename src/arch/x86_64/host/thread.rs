//! The registers of a thread in a ptrace stop, and the conventions of the recorder's assembly code.

use ldtrace_model::Tid;
use nix::sys::ptrace;

use super::MACHINE;
use crate::arch::{Bootstrapped, Registers, Transfer};
use crate::sys::ptrace::Stopped;

const USER_64_BIT_CODE_SEGMENT: u64 = 0x33;

#[derive(Clone, Copy)]
pub struct ThreadRegisters(libc::user_regs_struct);

impl ThreadRegisters {
    pub fn read(thread: &Stopped) -> Option<Self> {
        ptrace::getregs(thread.id()).ok().map(Self)
    }

    pub fn write(&self, thread: &Stopped) {
        _ = ptrace::setregs(thread.id(), self.0);
    }

    pub fn pc(&self) -> u64 {
        self.0.rip
    }

    pub fn sp(&self) -> u64 {
        self.0.rsp
    }

    pub fn is_native(&self) -> bool {
        self.0.cs == USER_64_BIT_CODE_SEGMENT
    }

    pub fn for_unwinding(&self) -> Registers {
        let r = &self.0;
        Registers::all(
            &MACHINE,
            &[
                r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11, r.r12,
                r.r13, r.r14, r.r15, r.rip,
            ],
        )
    }

    /// As a core has them.
    pub fn kernel_words(&self) -> Vec<u64> {
        let r = &self.0;
        vec![
            r.r15, r.r14, r.r13, r.r12, r.rbp, r.rbx, r.r11, r.r10, r.r9, r.r8, r.rax, r.rcx, r.rdx, r.rsi,
            r.rdi, r.orig_rax, r.rip,
        ]
    }

    /// Equal to `pthread_self()`.
    pub fn thread_pointer(&self) -> u64 {
        self.0.fs_base
    }

    /// An interrupted call keeps all its arguments here.
    pub fn foresee_interruption(_: Tid) {}

    /// Whether the stop has just made a system call fail with EINTR.
    pub fn has_interrupted_syscall(&self) -> bool {
        self.0.orig_rax as i64 >= 0 && self.0.rax as i64 == -i64::from(libc::EINTR)
    }

    /// Makes the kernel run the interrupted call again, unless a handler runs first.
    pub fn restart_syscall(&mut self) {
        const ERESTARTNOHAND: i64 = 514;
        self.0.rax = -ERESTARTNOHAND as u64;
    }

    pub fn partial_transfer(&self) -> Option<Transfer> {
        let (r, descriptor) = (&self.0, self.0.rdi as u32);
        (self.is_native() && (1..r.rdx as i64).contains(&(r.rax as i64))).then_some(())?;
        let flags = r.r10 as i32 & (libc::MSG_WAITALL | libc::MSG_PEEK | libc::MSG_OOB);
        match (r.orig_rax as i64, flags) {
            (libc::SYS_write, _) => Some(Transfer::Write { descriptor }),
            (libc::SYS_recvfrom, libc::MSG_WAITALL) => Some(Transfer::ReceiveAll { descriptor }),
            _ => None,
        }
    }

    /// The addresses are of the recorder's routine, of its next round, and of the end of its call.
    pub fn finish_transfer(&mut self, [entry, again, after_call]: [u64; 3]) {
        let r = &mut self.0;
        (r.rcx, r.r11, r.orig_rax) = (r.rip, r.orig_rax, u64::MAX);
        r.rip = if r.rip == after_call { again } else { entry };
    }

    pub fn enter_bootstrap(&mut self, code: u64, image_bytes: u64, code_bytes: u64, ring_bytes: u64) {
        let r = &mut self.0;
        (r.r12, r.r13, r.r14, r.r15, r.rip) = (image_bytes, code_bytes, r.rip, ring_bytes, code);
    }

    pub fn bootstrapped(&self) -> Bootstrapped {
        Bootstrapped {
            image: self.0.rbx,
            ring: self.0.r12,
            ring_descriptor: self.0.rbp,
            protection: self.0.r13,
        }
    }

    pub fn enter_exec_again(&mut self, code: u64, path: u64, arguments: u64, environment: u64) {
        let r = &mut self.0;
        (r.rdi, r.rsi, r.rdx, r.rip) = (path, arguments, environment, code);
    }

    /// A doorbell's request and its argument.
    pub fn doorbell(&self) -> (u64, u64) {
        (self.0.r10, self.0.r8)
    }

    pub fn answer_doorbell(&mut self, reply: u64) {
        self.0.r9 = reply;
    }
}
