//! Generates the code that a patched window jumps to.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Instruction};
use ldtrace_probes::layout::MARK_BYTES;
use ldtrace_probes::probe::Probe;
use ldtrace_probes::recorder::arch::RED_ZONE;
use serde::{Deserialize, Serialize};

use super::listing::is_direct_jump;
use super::windows::{JUMP_BYTES, Windows, falls_through};
use crate::arch::stubs::{Origin, Patch, Stubs, Target};

const JMP: [u8; 5] = [0xe9, 0, 0, 0, 0];
const SHORT_JMP: [u8; 2] = [0xeb, 0];
const PUSH_RAX: u8 = 0x50;
/// `lea displacement(%rip), %rax`.
const LEA_TO_RAX: [u8; 7] = [0x48, 0x8d, 0x05, 0, 0, 0, 0];
/// `call *displacement(%rip)`.
const CALL_THROUGH: [u8; 6] = [0xff, 0x15, 0, 0, 0, 0];
const INT3: u8 = 0xcc;
const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];

/// A displacement, which counts from the end of its instruction.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Field {
    Long { offset: usize, instruction_bytes: usize },
    Short,
}

impl Field {
    fn ending(instruction: &[u8]) -> Self {
        Self::Long { offset: instruction.len() - 4, instruction_bytes: instruction.len() }
    }

    pub fn fill(self, instruction: &mut [u8], address: u64, target: u64) -> Option<()> {
        let distance = |length: usize| target.wrapping_sub(address).wrapping_sub(length as u64) as i64;
        match self {
            Self::Long { offset, instruction_bytes } => {
                let value = i32::try_from(distance(instruction_bytes)).ok()?;
                *instruction.get_mut(offset..)?.first_chunk_mut()? = value.to_le_bytes();
            }
            Self::Short => *instruction.get_mut(1)? = i8::try_from(distance(SHORT_JMP.len())).ok()? as u8,
        }
        Some(())
    }
}

/// A jump into the middle of a window must be gone before that window is patched.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    Closed,
    JumpedInto,
    /// In the middle of another window, for a short jump to land on.
    Hop,
    Short,
}

impl Stubs {
    pub fn generate(windows: &Windows) -> Self {
        let mut stubs = Self::new();
        let mut patches = Vec::new();
        for (&start, &end) in &windows.ranges {
            patches.extend(patches_for(windows, start..end, Target::Stub(stubs.code.len())));
            stubs.add_window(windows, start..end);
        }
        patches.sort_by(|(one, _), (other, _)| one.cmp(other));
        stubs.patches = patches.into_iter().map(|(_, patch)| patch).collect();
        stubs
    }

    fn add_window(&mut self, windows: &Windows, window: Range<u64>) {
        for (&address, instruction) in windows.code.instructions.range(window.clone()) {
            self.moved.insert(address, self.code.len());
            if let Some(&probe) = windows.probes.get(&address) {
                self.add_probe(address, probe);
            }
            if instruction.is_call_near() {
                return self.add_call(instruction);
            }
            self.add_moved(instruction, windows.code.source.bytes_at(address));
            if !falls_through(instruction) {
                return;
            }
        }
        if let Some(&probe) =
            windows.probes.get(&window.end).filter(|_| windows.window_of(window.end).is_none())
        {
            self.moved.insert(window.end, self.code.len());
            self.add_probe(window.end, probe);
        }
        self.stand_for(Origin::at(window.end, 0));
        self.add_with_displacement(&JMP, Target::Library(window.end));
    }

    /// Pushes the return address that the call has in the library.
    fn add_call(&mut self, call: &Instruction) {
        self.imitates_a_call = true;
        self.stand_for(Origin::at(call.ip(), 0));
        self.code.push(PUSH_RAX);
        self.stand_for(Origin::at(call.ip(), 8));
        self.add_with_displacement(&LEA_TO_RAX, Target::Library(call.next_ip()));
        self.code.extend([0x48, 0x87, 0x04, 0x24]); // xchg %rax, (%rsp)
        self.add_with_displacement(&JMP, Target::Library(call.near_branch_target()));
    }

    /// Leaves the flags alone, so it uses `lea`.
    fn add_probe(&mut self, address: u64, probe: Probe) {
        let red_zone = RED_ZONE as u64;
        self.stand_for(Origin::at(address, 0));
        self.add_stack_adjustment(-RED_ZONE);
        self.stand_for(Origin::at(address, red_zone));
        self.code.push(PUSH_RAX);
        self.stand_for(Origin::at(address, red_zone + 8));
        self.add_with_displacement(&LEA_TO_RAX, Target::Library(address));
        self.code.push(0x68); // push $word
        self.code.extend(probe.to_word().to_le_bytes());
        self.stand_for(Origin::at(address, red_zone + 16));
        self.add_with_displacement(&CALL_THROUGH, Target::TRAMPOLINE_SLOT);
        self.code.extend([0x48, 0x8b, 0x44, 0x24, 0x08]); // mov 8(%rsp), %rax
        self.add_stack_adjustment(RED_ZONE + 16);
    }

    fn add_stack_adjustment(&mut self, bytes: i32) {
        self.code.extend([0x48, 0x8d, 0xa4, 0x24]); // lea bytes(%rsp), %rsp
        self.code.extend(bytes.to_le_bytes());
    }

    fn add_moved(&mut self, instruction: &Instruction, bytes: &[u8]) {
        self.stand_for(Origin::at(instruction.ip(), 0));
        if is_direct_jump(instruction) {
            let target = Target::Jump(instruction.near_branch_target());
            // The condition codes are numbered as they are encoded, from one; zero is "always".
            return match (instruction.condition_code() as u8).checked_sub(1) {
                Some(condition) => self.add_with_displacement(&[0x0f, 0x80 | condition, 0, 0, 0, 0], target),
                None => self.add_with_displacement(&JMP, target),
            };
        }
        let bytes = bytes.get(..instruction.len()).unwrap_or(bytes);
        if !instruction.is_ip_rel_memory_operand() {
            return self.code.extend(bytes);
        }
        let mut decoder = Decoder::new(64, bytes, DecoderOptions::NONE);
        let decoded = decoder.decode();
        let offset = decoder.get_constant_offsets(&decoded).displacement_offset();
        let field = Field::Long { offset, instruction_bytes: bytes.len() };
        self.add_referring(bytes, field, Target::Library(instruction.ip_rel_memory_address()));
    }

    fn add_with_displacement(&mut self, instruction: &[u8], target: Target) {
        self.add_referring(instruction, Field::ending(instruction), target);
    }
}

fn patches_for(windows: &Windows, window: Range<u64>, stub: Target) -> Vec<(Turn, Patch)> {
    let original = |address, length: u64| {
        let bytes = windows.code.source.bytes_at(address);
        bytes.get(..length as usize).unwrap_or(bytes)
    };
    let to_stub =
        |address, length| Patch::new(address, original(address, length), &JMP, Field::ending(&JMP), stub);
    let (start, length) = (window.start, window.end - window.start);
    if let Some(&hop) = windows.hops.get(&start).filter(|_| length < JUMP_BYTES) {
        let short =
            Patch::new(start, original(start, length), &SHORT_JMP, Field::Short, Target::Library(hop));
        return vec![(Turn::Hop, to_stub(hop, JUMP_BYTES)), (Turn::Short, short)];
    }
    let is_jumped_into = windows.code.jumps_to.range(start + 1..window.end).next().is_some();
    vec![(if is_jumped_into { Turn::JumpedInto } else { Turn::Closed }, to_stub(start, length))]
}

/// Code that passes its own number to `entry`. Both addresses are offsets in the recorder's image.
pub fn mark_thunk(number: usize, address: u64, entry: u64) -> Vec<u8> {
    let mut code = ENDBR64.to_vec();
    code.push(0xb9); // mov $number, %ecx
    code.extend((number as u32).to_le_bytes());
    code.push(JMP[0]);
    code.extend((entry.wrapping_sub(address + code.len() as u64 + 4) as u32).to_le_bytes());
    code.resize(MARK_BYTES, INT3);
    code
}
