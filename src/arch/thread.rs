//! What a stopped thread's registers mean, on any host.

use super::{MACHINE, Machine, ThreadRegisters};
use crate::inspect::waits::Activity;
use crate::memory::Memory;

/// What the bootstrap code got from the kernel. Each is an errno if the call failed.
pub struct Bootstrapped {
    pub image: u64,
    pub ring: u64,
    pub ring_descriptor: u64,
    pub protection: u64,
}

/// A system call that has returned with only part of its bytes moved.
#[derive(Clone, Copy)]
pub enum Transfer {
    Write {
        descriptor: u32,
    },
    /// With `MSG_WAITALL`.
    ReceiveAll {
        descriptor: u32,
    },
}

impl Machine {
    /// Of a thread with this register set.
    pub fn activity(&self, kernel_words: &[u64], memory: &dyn Memory) -> Activity {
        match (self.blocked_call)(kernel_words, memory) {
            Some((number, arguments)) if number == self.futex_call => Activity::Futex(arguments),
            Some(_) => Activity::OtherSystemCall,
            None => Activity::Running,
        }
    }
}

impl ThreadRegisters {
    pub fn activity(&self, memory: &dyn Memory) -> Activity {
        MACHINE.activity(&self.kernel_words(), memory)
    }
}
