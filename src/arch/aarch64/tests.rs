use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::MACHINE;
use super::instructions::INSTRUCTION_SET;
use crate::arch::{Registers, decode_fault};
use crate::memory::MemoryCopy;

const PC: u64 = 0x40_0000;

/// The text, and the access. Register `n` holds `n` times 0x1000, and x9 has a tag too.
fn fault(word: u32, reported: u64) -> (String, Option<String>) {
    let mut values: Vec<_> = (0..32).map(|number| number << 12).chain([PC]).collect();
    values[9] |= 0xab << 56;
    let memory = MemoryCopy { start: PC, bytes: &word.to_le_bytes() };
    let found =
        decode_fault(&Registers::all(&MACHINE, &values), &memory, Some(reported)).expect("it is readable");
    (found.text, found.access.map(|access| format!("{:?} {:#x}", access.kind, access.address)))
}

#[test]
fn each_way_of_addressing_gives_its_access() {
    for (word, text, kind, address) in [
        (0xf940_0820, "ldr x0, [x1, #0x10]", "Read", 0x1010),
        (0xf800_8420, "str x0, [x1], #0x8", "Write", 0x1000),
        (0xa9bf_7bfd, "stp x29, x30, [sp, #-0x10]!", "Write", 0x1_eff0),
        (0xf862_7820, "ldr x0, [x1, x2, lsl #3]", "Read", 0x1_1000),
        (0xb862_6820, "ldr w0, [x1, x2]", "Read", 0x3000),
        (0x3dc0_0420, "ldr q0, [x1, #0x10]", "Read", 0x1010),
        (0xc8df_fc20, "ldar x0, [x1]", "Read", 0x1000),
        (0xf820_0020, "ldadd x0, x0, [x1]", "Write", 0x1000),
        (0xf940_0120, "ldr x0, [x9]", "Read", 0x9000),
    ] {
        assert_eq!(fault(word, address), (text.into(), Some(format!("{kind} {address:#x}"))));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_word_is_one_instruction(words in prop::collection::vec(any::<u32>(), 256)) {
        for word in words {
            let code = word.to_le_bytes();
            prop_assert_eq!((INSTRUCTION_SET.decode)(&code, PC).map(|it| it.next).collect::<Vec<_>>(), [PC + 4]);
            (INSTRUCTION_SET.effects)(&code, PC);
            prop_assert!(!fault(word, 0).0.is_empty());
        }
    }
}
