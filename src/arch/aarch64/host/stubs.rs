//! Generates the code that a patched instruction branches to.
//!
//! Stubs are reached and left by direct branches, which need no landing pad. They leave the link register, and
//! the stack pointer that its signature depends on, as they found them.

use ldtrace_probes::probe::Probe;
use ldtrace_probes::recorder::arch::{FIRST_ARGUMENT_SLOT, PROBE_SLOT, STUB_FRAME_BYTES};
use yaxpeax_arm::armv8::a64::Opcode;

use super::encoding::{self as encode, B, BL, Field};
use super::windows::{Window, Windows};
use crate::arch::aarch64::LINK_REGISTER;
use crate::arch::aarch64::instructions::{WORD_BYTES, Word};
use crate::arch::fault::field;
use crate::arch::instructions::Control;
use crate::arch::stubs::{Origin, Patch, Stubs, Target};

const LINK: u32 = LINK_REGISTER as u32;
/// What the trampoline expects in these two.
const PROBED_ADDRESS: u32 = 16;
const KEPT_LINK: u32 = 17;
const MARK_NUMBER: u32 = 3;

impl Stubs {
    pub fn generate(windows: &Windows) -> Self {
        let mut stubs = Self::new();
        for &window @ Window { word, .. } in windows.windows.values() {
            // A call stays a call, so the return address is the library's own, and on a guarded control stack too.
            let branch = if word.control().is_call() { BL } else { B };
            let (original, stub) = (word.bits.to_le_bytes(), Target::Stub(stubs.code.len()));
            stubs.patches.push(Patch::new(word.address, &original, &branch.to_le_bytes(), Field::Far, stub));
            stubs.add_stub(window);
        }
        stubs
    }

    fn add_stub(&mut self, Window { word, probed, probe }: Window) {
        let next = word.address.wrapping_add(WORD_BYTES);
        self.stand_for(Origin::at(word.address, 0));
        if word.control() == Control::SystemCall {
            self.add_frame(word.address);
            self.add([word.bits]);
            self.add_probe(probed, probe);
        } else if probed == next {
            self.add_moved(word);
            self.add_frame(probed);
            self.add_probe(probed, probe);
        } else {
            self.add_frame(probed);
            self.add_probe(probed, probe);
            self.add_moved(word);
        }
        self.stand_for(Origin::at(next, 0));
        self.add_branch(next);
    }

    fn add_frame(&mut self, address: u64) {
        self.stand_for(Origin::at(address, 0));
        self.add([encode::push_pair(PROBED_ADDRESS, KEPT_LINK, STUB_FRAME_BYTES)]);
        self.stand_for(Origin::at(address, STUB_FRAME_BYTES.into()));
        self.add([encode::store_on_stack(0, FIRST_ARGUMENT_SLOT)]);
    }

    /// Also ends the stub's frame.
    fn add_probe(&mut self, address: u64, probe: Probe) {
        let (in_frame, word) = (Origin::at(address, STUB_FRAME_BYTES.into()), probe.to_word());
        self.stand_for(in_frame);
        self.add([
            encode::set(PROBED_ADDRESS, word as u16),
            encode::set_second_half(PROBED_ADDRESS, (word >> 16) as u16),
            encode::store_on_stack(PROBED_ADDRESS, PROBE_SLOT),
        ]);
        self.add_address(PROBED_ADDRESS, address);
        self.add([encode::copy(KEPT_LINK, LINK)]);
        self.stand_for(Origin { link_in: Some(KEPT_LINK as u16), ..in_frame });
        self.add_referring(&encode::load_literal(LINK).to_le_bytes(), Field::Near, Target::TRAMPOLINE_SLOT);
        self.add([encode::call(LINK), encode::copy(LINK, KEPT_LINK)]);
        self.add([encode::pop_pair(PROBED_ADDRESS, KEPT_LINK, STUB_FRAME_BYTES)]);
        self.stand_for(Origin::at(address, 0));
    }

    fn add_moved(&mut self, word: Word) {
        match (word.control(), word.target()) {
            (Control::Call(target) | Control::Jump { target, is_conditional: false }, _) => {
                self.add_branch(target)
            }
            (Control::Jump { target, .. }, _) => {
                // It cannot reach the library, so it skips to a branch that can.
                let is_on_bit = matches!(word.opcode(), Opcode::TBZ | Opcode::TBNZ);
                let reach = if is_on_bit { Field::Nearest } else { Field::Near };
                let taken = Target::Stub(self.code.len() + 2 * WORD_BYTES as usize);
                self.add_referring(&word.bits.to_le_bytes(), reach, taken);
                self.add_branch(word.address.wrapping_add(WORD_BYTES));
                self.add_branch(target);
            }
            (Control::CallThrough(_), _) => self.add([word.bits & !encode::LINKS]),
            (_, Some(target)) => self.add_address(field(word.bits, 0, 5) as u32, target),
            (_, None) => self.add([word.bits]),
        }
    }

    fn add_address(&mut self, register: u32, address: u64) {
        self.add_referring(&encode::adrp(register).to_le_bytes(), Field::Page, Target::Library(address));
        self.add_referring(&encode::add(register).to_le_bytes(), Field::InPage, Target::Library(address));
    }

    fn add_branch(&mut self, address: u64) {
        self.add_referring(&B.to_le_bytes(), Field::Far, Target::Library(address));
    }

    fn add<const N: usize>(&mut self, words: [u32; N]) {
        self.code.extend(words.into_iter().flat_map(u32::to_le_bytes));
    }
}

/// Code that passes its own number to `entry`. Both addresses are offsets in the recorder's image.
pub fn mark_thunk(number: usize, address: u64, entry: u64) -> Vec<u8> {
    let branch =
        Field::Far.filled(B, address + 2 * WORD_BYTES, entry).expect("the image is a few megabytes long");
    let words = [encode::BTI_C, encode::set(MARK_NUMBER, number as u16), branch, encode::UNDEFINED];
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}
