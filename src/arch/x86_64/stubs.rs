//! Generates the code that a patched window jumps to.

use std::collections::BTreeMap;
use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Instruction};
use ldtrace_probes::layout::MARK_BYTES;
use ldtrace_probes::probe::Probe;
use ldtrace_probes::recorder::arch::RED_ZONE;

use super::code::is_direct_jump;
use super::windows::{JUMP_BYTES, SHORT_JUMP_BYTES, Windows, falls_through};
use crate::arch::{PC, Registers, SP};

/// How far apart a library and its stubs may be, with a margin for the stubs' own length.
pub const JUMP_REACH: u64 = (1 << 31) - (1 << 20);

const JMP: u8 = 0xe9;
const SHORT_JMP: u8 = 0xeb;
const PUSH_RAX: u8 = 0x50;
/// `lea displacement(%rip), %rax`.
const LEA_TO_RAX: [u8; 3] = [0x48, 0x8d, 0x05];
const INT3: u8 = 0xcc;
const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];

/// A 32-bit displacement that depends on where the stubs and the library are.
struct Displacement {
    offset: usize,
    /// It counts from the end of its instruction.
    relative_to: usize,
    target: Target,
}

#[derive(Clone, Copy)]
enum Target {
    /// An address in the library's file.
    Library(u64),
    /// The same, unless the instruction there has moved into a stub.
    Jump(u64),
}

pub struct Patch {
    /// In the library's file.
    pub address: u64,
    pub original: Vec<u8>,
    jump: Jump,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Jump {
    ToStub {
        offset: usize,
    },
    /// From the middle of another window, for a short jump to land on.
    Hop {
        offset: usize,
    },
    Short {
        to: u64,
    },
}

/// The stubs of one file, for any place in any process. They start with the trampoline's address.
pub struct Stubs {
    code: Vec<u8>,
    displacements: Vec<Displacement>,
    /// Where each moved instruction, or the probe before it, now starts.
    moved: BTreeMap<u64, usize>,
    /// From each offset on: the instruction that this stands for, and how far the stub has lowered the stack.
    origins: BTreeMap<usize, (u64, u64)>,
    /// In the order to write them, so that ldtrace may die after any one.
    pub patches: Vec<Patch>,
    /// A shadow stack would refuse the return from it.
    pub imitates_a_call: bool,
}

impl Stubs {
    pub fn generate(windows: &Windows) -> Self {
        let mut stubs = Self {
            code: vec![0; size_of::<u64>()],
            displacements: Vec::new(),
            moved: BTreeMap::new(),
            origins: BTreeMap::new(),
            patches: Vec::new(),
            imitates_a_call: false,
        };
        for (&start, &end) in &windows.ranges {
            stubs.add_window(windows, start..end);
        }
        let is_jumped_into = |patch: &Patch| {
            windows
                .code
                .jumps_to
                .range(patch.address + 1..patch.address + patch.original.len() as u64)
                .next()
                .is_some()
        };
        stubs.patches.sort_by_key(|patch| match patch.jump {
            Jump::ToStub { .. } => u8::from(is_jumped_into(patch)),
            Jump::Hop { .. } => 2,
            Jump::Short { .. } => 3,
        });
        stubs
    }

    fn add_window(&mut self, windows: &Windows, window: Range<u64>) {
        let source = windows.code.source;
        let patch = |address: u64, bytes: u64, jump| Patch {
            address,
            original: source.bytes_at(address).iter().take(bytes as usize).copied().collect(),
            jump,
        };
        let (bytes, offset) = (window.end - window.start, self.code.len());
        match windows.hops.get(&window.start).filter(|_| bytes < JUMP_BYTES) {
            Some(&to) => self.patches.extend([
                patch(to, JUMP_BYTES, Jump::Hop { offset }),
                patch(window.start, bytes, Jump::Short { to }),
            ]),
            None => self.patches.push(patch(window.start, bytes, Jump::ToStub { offset })),
        }
        for (&address, instruction) in windows.code.instructions.range(window.clone()) {
            self.moved.insert(address, self.code.len());
            if let Some(&probe) = windows.probes.get(&address) {
                self.add_probe(address, probe);
            }
            if instruction.is_call_near() {
                return self.add_call(instruction);
            }
            self.add_moved(instruction, source.bytes_at(address));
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
        self.stand_for(window.end, 0);
        self.add_with_displacement(&[JMP], Target::Library(window.end));
    }

    /// Pushes the return address that the call has in the library.
    fn add_call(&mut self, call: &Instruction) {
        self.imitates_a_call = true;
        self.stand_for(call.ip(), 0);
        self.code.push(PUSH_RAX);
        self.stand_for(call.ip(), 8);
        self.add_with_displacement(&LEA_TO_RAX, Target::Library(call.next_ip()));
        self.code.extend([0x48, 0x87, 0x04, 0x24]); // xchg %rax, (%rsp)
        self.add_with_displacement(&[JMP], Target::Library(call.near_branch_target()));
    }

    /// Leaves the flags alone, so it uses `lea`.
    fn add_probe(&mut self, address: u64, probe: Probe) {
        let red_zone = RED_ZONE as u64;
        self.stand_for(address, 0);
        self.add_stack_adjustment(-RED_ZONE);
        self.stand_for(address, red_zone);
        self.code.push(PUSH_RAX);
        self.stand_for(address, red_zone + 8);
        self.add_with_displacement(&LEA_TO_RAX, Target::Library(address));
        self.code.push(0x68); // push $word
        self.code.extend(probe.to_word().to_le_bytes());
        self.stand_for(address, red_zone + 16);
        self.code.extend([0xff, 0x15]); // call *trampoline(%rip)
        self.code.extend((-(self.code.len() as i32 + 4)).to_le_bytes());
        self.code.extend([0x48, 0x8b, 0x44, 0x24, 0x08]); // mov 8(%rsp), %rax
        self.add_stack_adjustment(RED_ZONE + 16);
    }

    fn add_stack_adjustment(&mut self, bytes: i32) {
        self.code.extend([0x48, 0x8d, 0xa4, 0x24]); // lea bytes(%rsp), %rsp
        self.code.extend(bytes.to_le_bytes());
    }

    fn add_moved(&mut self, instruction: &Instruction, bytes: &[u8]) {
        self.stand_for(instruction.ip(), 0);
        if is_direct_jump(instruction) {
            let target = Target::Jump(instruction.near_branch_target());
            // The condition codes are numbered as they are encoded, from one; zero is "always".
            return match (instruction.condition_code() as u8).checked_sub(1) {
                Some(condition) => self.add_with_displacement(&[0x0f, 0x80 | condition], target),
                None => self.add_with_displacement(&[JMP], target),
            };
        }
        let start = self.code.len();
        self.code.extend(bytes.iter().take(instruction.len()));
        if instruction.is_ip_rel_memory_operand() {
            let mut decoder = Decoder::new(64, bytes, DecoderOptions::NONE);
            let decoded = decoder.decode();
            self.displacements.push(Displacement {
                offset: start + decoder.get_constant_offsets(&decoded).displacement_offset(),
                relative_to: self.code.len(),
                target: Target::Library(instruction.ip_rel_memory_address()),
            });
        }
    }

    fn add_with_displacement(&mut self, opcode: &[u8], target: Target) {
        self.code.extend(opcode);
        let offset = self.code.len();
        self.code.extend([0; 4]);
        self.displacements.push(Displacement { offset, relative_to: self.code.len(), target });
    }

    fn stand_for(&mut self, address: u64, stack_depth: u64) {
        self.origins.insert(self.code.len(), (address, stack_depth));
    }

    pub fn size(&self) -> u64 {
        self.code.len() as u64
    }

    /// The bytes to write at `place`, or `None` if the library is out of reach from there.
    pub fn link(&self, place: u64, bias: u64, trampoline: u64) -> Option<Vec<u8>> {
        let mut code = self.code.clone();
        code[..size_of::<u64>()].copy_from_slice(&trampoline.to_le_bytes());
        for displacement in &self.displacements {
            let target = match displacement.target {
                Target::Jump(address) if self.moved.contains_key(&address) => {
                    place + self.moved[&address] as u64
                }
                Target::Jump(address) | Target::Library(address) => bias.wrapping_add(address),
            };
            let value = distance(place + displacement.relative_to as u64, target)?;
            code.get_mut(displacement.offset..displacement.offset + 4)?.copy_from_slice(&value);
        }
        Some(code)
    }

    /// For a thread that stopped inside these stubs, the registers that it would have had unpatched.
    pub fn undo(&self, registers: &mut Registers, place: u64, bias: u64) {
        let offset =
            registers.get(PC).map(|pc| pc.wrapping_sub(place)).filter(|&offset| offset < self.size());
        if let Some((_, &(address, depth))) =
            offset.and_then(|offset| self.origins.range(..=offset as usize).next_back())
        {
            registers.set(PC, Some(bias.wrapping_add(address)));
            registers.set(SP, registers.get(SP).map(|sp| sp.wrapping_add(depth)));
        }
    }
}

impl Patch {
    /// The jump that replaces the window. The bytes after it stay, though nothing runs them.
    pub fn link(&self, place: u64, bias: u64) -> Option<Vec<u8>> {
        let from = bias.wrapping_add(self.address).wrapping_add(JUMP_BYTES);
        match self.jump {
            Jump::ToStub { offset } | Jump::Hop { offset } => {
                Some([&[JMP][..], &distance(from, place + offset as u64)?].concat())
            }
            Jump::Short { to } => Some(vec![
                SHORT_JMP,
                i8::try_from(to.wrapping_sub(self.address + SHORT_JUMP_BYTES) as i64).ok()? as u8,
            ]),
        }
    }
}

fn distance(from: u64, to: u64) -> Option<[u8; 4]> {
    i32::try_from(to.wrapping_sub(from) as i64).ok().map(i32::to_le_bytes)
}

/// Thunks that pass their own number to `entry`. Both addresses are offsets in the recorder's image.
pub fn mark_thunks(numbers: Range<usize>, first_thunk: u64, entry: u64) -> Vec<u8> {
    let mut code = Vec::new();
    for number in numbers {
        let end = code.len() + MARK_BYTES;
        code.extend(ENDBR64);
        code.push(0xb9); // mov $number, %ecx
        code.extend((number as u32).to_le_bytes());
        code.push(JMP);
        let after_jump = first_thunk + (number * MARK_BYTES + code.len() % MARK_BYTES + 4) as u64;
        code.extend((entry.wrapping_sub(after_jump) as u32).to_le_bytes());
        code.resize(end, INT3);
    }
    code
}
