//! The instructions of which stubs are made.

use serde::{Deserialize, Serialize};

pub const B: u32 = 0x1400_0000;
pub const BL: u32 = 0x9400_0000;
pub const BTI_C: u32 = 0xd503_245f;
pub const UNDEFINED: u32 = 0;
/// Set in a call through a register, and clear in the like jump.
pub const LINKS: u32 = 1 << 21;

pub const fn adrp(register: u32) -> u32 {
    0x9000_0000 | register
}

/// Of an immediate, to the register itself.
pub const fn add(register: u32) -> u32 {
    0x9100_0000 | register << 5 | register
}

pub const fn load_literal(register: u32) -> u32 {
    0x5800_0000 | register
}

pub const fn copy(to: u32, from: u32) -> u32 {
    0xaa00_03e0 | from << 16 | to
}

pub const fn set(register: u32, value: u16) -> u32 {
    0x5280_0000 | (value as u32) << 5 | register
}

/// Bits 16 to 31.
pub const fn set_second_half(register: u32, value: u16) -> u32 {
    0x72a0_0000 | (value as u32) << 5 | register
}

pub const fn call(register: u32) -> u32 {
    0xd63f_0000 | register << 5
}

pub const fn store_on_stack(register: u32, offset: u32) -> u32 {
    0xf900_03e0 | (offset / 8) << 10 | register
}

/// Lowers the stack by `bytes` first.
pub const fn push_pair(first: u32, second: u32, bytes: u32) -> u32 {
    0xa980_03e0 | ((bytes / 8).wrapping_neg() & 0x7f) << 15 | second << 10 | first
}

pub const fn pop_pair(first: u32, second: u32, bytes: u32) -> u32 {
    0xa8c0_03e0 | (bytes / 8) << 15 | second << 10 | first
}

/// The bits of an instruction that hold an address.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Field {
    /// Of `b` and `bl`.
    Far,
    /// Of a conditional branch, or a load of a literal.
    Near,
    /// Of a branch on one bit.
    Nearest,
    /// Of `adrp`.
    Page,
    /// Of the `add` that follows it.
    InPage,
}

impl Field {
    pub fn fill(self, instruction: &mut [u8], address: u64, target: u64) -> Option<()> {
        let bytes = instruction.first_chunk_mut()?;
        *bytes = self.filled(u32::from_le_bytes(*bytes), address, target)?.to_le_bytes();
        Some(())
    }

    pub(super) fn filled(self, word: u32, address: u64, target: u64) -> Option<u32> {
        let insert = |word: u32, lowest: u32, width: u32, value: i64| {
            let mask = ((1 << width) - 1) << lowest;
            word & !mask | (value as u32) << lowest & mask
        };
        let signed = |word, lowest, width: u32, value: i64| {
            matches!(value >> (width - 1), 0 | -1).then(|| insert(word, lowest, width, value))
        };
        let words = target.wrapping_sub(address) as i64 >> 2;
        let pages = (target >> 12).wrapping_sub(address >> 12) as i64;
        match self {
            Self::Far => signed(word, 0, 26, words),
            Self::Near => signed(word, 5, 19, words),
            Self::Nearest => signed(word, 5, 14, words),
            Self::Page => signed(insert(word, 29, 2, pages), 5, 19, pages >> 2),
            Self::InPage => Some(insert(word, 10, 12, target as i64)),
        }
    }
}
