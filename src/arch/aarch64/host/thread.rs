//! The registers of a thread in a ptrace stop, and the conventions of the recorder's assembly code.

use ldtrace_model::Tid;
use object::elf::{NT_ARM_TLS, NT_PRSTATUS};

use super::MACHINE;
use super::interruption::{self, Interruption};
use crate::arch::aarch64::instructions::WORD_BYTES;
use crate::arch::{Bootstrapped, Registers, Transfer};
use crate::sys::ptrace::Stopped;

const SP: usize = 31;
const PC: usize = 32;

#[derive(Clone, Copy)]
pub struct ThreadRegisters {
    /// x0 to x30, sp, pc and the processor's state.
    x: [u64; 34],
    is_native: bool,
    thread_pointer: u64,
    interruption: Option<Interruption>,
}

impl ThreadRegisters {
    pub fn read(thread: &Stopped) -> Option<Self> {
        let (mut x, mut thread_pointer) = ([0; 34], 0u64);
        let is_native =
            thread.read_register_set(NT_PRSTATUS, bytemuck::cast_slice_mut(&mut x))? == size_of_val(&x);
        thread.read_register_set(NT_ARM_TLS, bytemuck::bytes_of_mut(&mut thread_pointer));
        let interruption = is_native.then(|| Interruption::of(thread, &x, x[SP], x[PC])).flatten();
        Some(Self { x, is_native, thread_pointer, interruption })
    }

    pub fn write(&self, thread: &Stopped) {
        thread.write_register_set(NT_PRSTATUS, bytemuck::cast_slice(&self.x));
    }

    pub fn pc(&self) -> u64 {
        self.x[PC]
    }

    pub fn sp(&self) -> u64 {
        self.x[SP]
    }

    pub fn is_native(&self) -> bool {
        self.is_native
    }

    pub fn for_unwinding(&self) -> Registers {
        Registers::all(&MACHINE, &self.x[..=PC])
    }

    /// As a core has them.
    pub fn kernel_words(&self) -> Vec<u64> {
        self.x.to_vec()
    }

    pub fn thread_pointer(&self) -> u64 {
        self.thread_pointer
    }

    /// Notes what it takes to restart the call that a thread is in, before ldtrace interrupts it.
    pub fn foresee_interruption(tid: Tid) {
        interruption::foresee(tid);
    }

    /// Whether the stop has just made a system call fail with EINTR, of those that may be made again.
    pub fn has_interrupted_syscall(&self) -> bool {
        self.interruption.is_some()
    }

    /// Runs the interrupted call again, unless a handler is to run first.
    pub fn restart_syscall(&mut self) {
        if let Some(first_argument) = self.interruption.take().and_then(Interruption::undo) {
            (self.x[0], self.x[PC]) = (first_argument, self.pc().wrapping_sub(WORD_BYTES));
        }
    }

    /// Its count has replaced its descriptor, so none can be finished.
    pub fn partial_transfer(&self) -> Option<Transfer> {
        None
    }

    pub fn finish_transfer(&mut self, _: [u64; 3]) {}

    pub fn enter_bootstrap(&mut self, code: u64, image_bytes: u64, code_bytes: u64, ring_bytes: u64) {
        let x = &mut self.x;
        (x[19], x[20], x[21], x[22], x[PC]) = (image_bytes, code_bytes, x[PC], ring_bytes, code);
    }

    pub fn bootstrapped(&self) -> Bootstrapped {
        Bootstrapped {
            image: self.x[23],
            ring: self.x[22],
            ring_descriptor: self.x[24],
            protection: self.x[20],
        }
    }

    pub fn enter_exec_again(&mut self, code: u64, path: u64, arguments: u64, environment: u64) {
        let x = &mut self.x;
        (x[19], x[1], x[2], x[PC]) = (path, arguments, environment, code);
    }

    /// A doorbell's request and its argument.
    pub fn doorbell(&self) -> (u64, u64) {
        (self.x[3], self.x[4])
    }

    pub fn answer_doorbell(&mut self, reply: u64) {
        self.x[5] = reply;
    }
}
