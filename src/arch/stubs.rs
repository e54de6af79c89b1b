//! The code that patches jump to, in a form that fits any place in any process.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::host::Field;
use super::{PC, Registers, SP};

/// Bits of an instruction that depend on where the stubs and the library are.
#[derive(Serialize, Deserialize)]
struct Reference {
    /// Of the instruction, in its stubs or its patch.
    offset: usize,
    field: Field,
    target: Target,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Target {
    /// An address in the library's file.
    Library(u64),
    /// The same, unless the instruction there has moved into a stub.
    Jump(u64),
    /// An offset in the stubs.
    Stub(usize),
}

/// What a place in a stub stands for.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Origin {
    pub address: u64,
    /// How far the stub has lowered the stack.
    pub depth: u64,
    /// Where it keeps the link register's value meanwhile.
    pub link_in: Option<u16>,
}

impl Origin {
    pub fn at(address: u64, depth: u64) -> Self {
        Self { address, depth, link_in: None }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Patch {
    /// In the library's file.
    pub address: u64,
    /// The jump may be shorter. The bytes after it stay, though nothing runs them.
    pub original: Vec<u8>,
    jump: Vec<u8>,
    reference: Reference,
}

/// The stubs of one file. They start with the trampoline's address.
#[derive(Serialize, Deserialize)]
pub struct Stubs {
    pub(super) code: Vec<u8>,
    references: Vec<Reference>,
    /// Where each moved instruction, or the probe before it, now starts.
    pub(super) moved: BTreeMap<u64, usize>,
    /// Each holds from its offset on.
    origins: BTreeMap<usize, Origin>,
    /// In the order to write them, so that ldtrace may die after any one.
    pub patches: Vec<Patch>,
    /// A shadow stack would refuse the return from it.
    pub imitates_a_call: bool,
}

impl Stubs {
    pub(super) fn new() -> Self {
        Self {
            code: vec![0; size_of::<u64>()],
            references: Vec::new(),
            moved: BTreeMap::new(),
            origins: BTreeMap::new(),
            patches: Vec::new(),
            imitates_a_call: false,
        }
    }

    pub(super) fn add_referring(&mut self, instruction: &[u8], field: Field, target: Target) {
        self.references.push(Reference { offset: self.code.len(), field, target });
        self.code.extend(instruction);
    }

    pub(super) fn stand_for(&mut self, origin: Origin) {
        self.origins.insert(self.code.len(), origin);
    }

    pub fn size(&self) -> u64 {
        self.code.len() as u64
    }

    /// The bytes to write at `place`, or `None` if the library is out of reach from there.
    pub fn link(&self, place: u64, bias: u64, trampoline: u64) -> Option<Vec<u8>> {
        let mut code = self.code.clone();
        *code.first_chunk_mut()? = trampoline.to_le_bytes();
        for reference in &self.references {
            let target = match reference.target {
                Target::Jump(address) if self.moved.contains_key(&address) => {
                    Target::Stub(self.moved[&address])
                }
                target => target,
            };
            reference.fill(&mut code, place, target.address(place, bias))?;
        }
        Some(code)
    }

    /// For a thread that stopped inside these stubs, the registers that it would have had unpatched.
    pub fn undo(&self, registers: &mut Registers, place: u64, bias: u64) {
        let offset = registers.pc().map(|pc| pc.wrapping_sub(place)).filter(|&offset| offset < self.size());
        let origin = offset.and_then(|offset| self.origins.range(..=offset as usize).next_back());
        let Some((_, origin)) = origin else { return };
        registers.set(PC, Some(bias.wrapping_add(origin.address)));
        registers.set(SP, registers.sp().map(|sp| sp.wrapping_add(origin.depth)));
        if let Some((link, keeper)) = registers.machine().link_register.zip(origin.link_in) {
            registers.set(link, registers.get(keeper));
        }
    }
}

impl Patch {
    pub(super) fn new(address: u64, original: &[u8], jump: &[u8], field: Field, target: Target) -> Self {
        let reference = Reference { offset: 0, field, target };
        Self { address, original: original.to_vec(), jump: jump.to_vec(), reference }
    }

    /// The bytes to write, or `None` if stubs at `place` are out of reach.
    pub fn link(&self, place: u64, bias: u64) -> Option<Vec<u8>> {
        let mut jump = self.jump.clone();
        let target = self.reference.target.address(place, bias);
        self.reference.fill(&mut jump, bias.wrapping_add(self.address), target).map(|()| jump)
    }
}

impl Target {
    pub const TRAMPOLINE_SLOT: Self = Self::Stub(0);

    fn address(self, place: u64, bias: u64) -> u64 {
        match self {
            Self::Library(address) | Self::Jump(address) => bias.wrapping_add(address),
            Self::Stub(offset) => place.wrapping_add(offset as u64),
        }
    }
}

impl Reference {
    fn fill(&self, code: &mut [u8], start: u64, target: u64) -> Option<()> {
        self.field.fill(code.get_mut(self.offset..)?, start.wrapping_add(self.offset as u64), target)
    }
}
