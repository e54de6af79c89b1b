//! How aarch64 code takes addresses and moves the stack.

use super::STACK_POINTER;
use crate::arch::fault::{field, signed_field};
use crate::arch::instructions::Effect;
use crate::arch::tableless::{Idioms, beside, point};

pub(super) static IDIOMS: Idioms = Idioms { addresses_taken, stack_effects };

fn base(word: u32) -> usize {
    field(word, 5, 5) as usize
}

/// `adrp` gives the page, and a later `add` the rest.
fn addresses_taken(code: &[u8], start: u64) -> Vec<u64> {
    let mut pages = [None; 32];
    let words = code.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes)).zip(0u64..);
    let taken = words.filter_map(|(word, index)| {
        let target = (word & 31) as usize;
        if word & 0x9f00_0000 == 0x9000_0000 {
            let distance = (signed_field(word, 5, 19) << 2 | field(word, 29, 2)) << 12;
            pages[target] = Some((start.wrapping_add(4 * index) & !0xfff).wrapping_add(distance));
        }
        let page = pages[base(word)].filter(|_| word & 0xffc0_0000 == 0x9100_0000)?;
        pages[target] = None;
        Some(page | field(word, 10, 12))
    });
    taken.collect()
}

/// A load or store of one register or of two may move its base.
fn stack_effects(code: &[u8]) -> Vec<Effect> {
    let word = code.first_chunk().map_or(0, |&bytes| u32::from_le_bytes(bytes));
    let (size, is_vector) = (word >> 30, word >> 26 & 1 != 0);
    let bytes = match word {
        _ if base(word) != usize::from(STACK_POINTER) => None,
        _ if word & 0x3a80_0000 == 0x2880_0000 => {
            Some(signed_field(word, 15, 7) << (2 + if is_vector { size } else { size / 2 }))
        }
        _ if word & 0x3b20_0400 == 0x3800_0400 => Some(signed_field(word, 12, 9)),
        _ => None,
    };
    bytes.map(|bytes| point(STACK_POINTER, beside(STACK_POINTER, bytes as i64))).into_iter().collect()
}
