//! Chooses the instruction that makes way for a branch to each probe.
//!
//! A branch is as long as any other instruction, so a window is just one, and nothing can enter its middle.

use std::collections::BTreeMap;

use ldtrace_probes::probe::{Probe, ProbeKind};
use yaxpeax_arm::armv8::a64::Opcode;

use crate::arch::Disassembly;
use crate::arch::aarch64::LINK_REGISTER;
use crate::arch::aarch64::instructions::{WORD_BYTES, Word, words};
use crate::arch::instructions::{Control, Operand};

pub struct Windows<'a> {
    code: &'a Disassembly<'a>,
    pub(super) windows: BTreeMap<u64, Window>,
}

#[derive(Clone, Copy)]
pub(super) struct Window {
    pub word: Word,
    /// That of the instruction or of the next: the probe runs just before it.
    pub probed: u64,
    pub probe: Probe,
}

impl<'a> Windows<'a> {
    pub fn new(code: &'a Disassembly<'a>) -> Self {
        Self { code, windows: BTreeMap::new() }
    }

    /// Returns false, and changes nothing, if no probe fits there.
    pub fn place(&mut self, address: u64, probe: Probe) -> bool {
        let Some(word) = self.window_for(address, probe.kind) else { return false };
        let placed = self.windows.entry(word.address).or_insert(Window { word, probed: address, probe });
        (placed.probed, placed.probe) == (address, probe)
    }

    fn window_for(&self, address: u64, kind: ProbeKind) -> Option<Word> {
        let part = self.code.parts.iter().find(|part| part.contains(&address))?;
        let from = |start: u64| {
            words(self.code.source.bytes_at(start), start).take_while(|it| it.address < part.end)
        };
        let previous = address.checked_sub(WORD_BYTES).and_then(|previous| from(previous).next());
        match (kind, previous) {
            // Only a stub that makes the call itself can keep the first argument, which the result replaces.
            (ProbeKind::ExecFailed | ProbeKind::LoaderOutput, Some(call))
                if call.control() == Control::SystemCall =>
            {
                Some(call)
            }
            (_, Some(prefix)) if prefix.opcode() == Opcode::PACM => None,
            // A thread that blocks in the call is then in the library, where any unwinder finds its callers.
            (_, Some(lead))
                if address > part.start && from(address).next()?.control() == Control::SystemCall =>
            {
                (lead.control().is_plain() && can_move(&lead)).then_some(lead)
            }
            // Such a function may take or return scalable vectors, which any system call cuts short.
            (ProbeKind::User, _) if from(part.start).any(|word| word.scalable_extension().is_some()) => None,
            _ => from(address).next().filter(|word| address.is_multiple_of(WORD_BYTES) && can_move(word)),
        }
    }
}

fn can_move(word: &Word) -> bool {
    use Opcode::{ADR, ADRP, Invalid};
    match word.control() {
        Control::Next | Control::Return if word.target().is_some() => matches!(word.opcode(), ADR | ADRP),
        Control::Next => word.opcode() != Invalid,
        Control::CallThrough(callee) => callee != Operand::Register(LINK_REGISTER),
        Control::Padding
        | Control::Return
        | Control::Jump { .. }
        | Control::JumpThrough(_)
        | Control::Call(_) => true,
        Control::LandingPad | Control::SystemCall | Control::Trap => false,
    }
}
