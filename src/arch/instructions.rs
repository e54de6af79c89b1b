//! Machine code in terms that every instruction set shares. Registers go by DWARF number.

use std::ops::Range;

use super::Machine;
use super::tableless::Idioms;

/// A file's code, by the file's own addresses.
pub trait CodeSource {
    fn machine(&self) -> Option<&'static Machine>;
    fn bytes_at(&self, address: u64) -> &[u8];
    fn is_code(&self, address: u64) -> bool;
    fn function_at(&self, address: u64) -> Option<Range<u64>>;
    /// Whether callers enter here, rather than it being the start of a function's cold part.
    fn is_entry(&self, address: u64) -> bool;
    /// The file's own definition of the function in a GOT slot.
    fn own_function_behind(&self, slot: u64) -> Option<u64>;
}

/// Each function is given code, and the address at which that starts.
#[derive(Debug)]
pub(super) struct InstructionSet {
    /// Ends at the first bytes that are no instruction.
    pub decode: fn(&[u8], u64) -> Box<dyn Iterator<Item = Instruction> + '_>,
    /// Of the first instruction. They apply in order, and all read what was there before it.
    pub effects: fn(&[u8], u64) -> Vec<Effect>,
    /// The GOT slot that the code jumps through, if it is an entry of the PLT.
    pub slot_of_plt_entry: fn(&[u8], u64) -> Option<u64>,
    /// The ways to encode the instruction that chooses this system call.
    pub system_call_choices: fn(u32) -> Vec<Vec<u8>>,
    pub idioms: &'static Idioms,
    pub system_call_register: u16,
    pub result_register: u16,
    pub frame_pointer: u16,
}

#[derive(Clone, Copy)]
pub(super) struct Instruction {
    pub address: u64,
    pub next: u64,
    pub control: Control,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Control {
    Next,
    Padding,
    /// Where the processor requires an indirect call or jump to arrive.
    LandingPad,
    SystemCall,
    Trap,
    Return,
    Jump {
        target: u64,
        is_conditional: bool,
    },
    JumpThrough(Operand),
    Call(u64),
    CallThrough(Operand),
}

/// With no base register, the offset is an address in the file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Pointer {
    pub base: Option<u16>,
    pub offset: u64,
}

/// Only whole 64-bit values are told apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operand {
    Register(u16),
    WordAt(Pointer),
    Address(Pointer),
    Other,
}

#[derive(Clone, Copy)]
pub(super) enum Effect {
    Copy {
        to: Operand,
        from: Operand,
    },
    Clobber(u16),
    Overwrite {
        at: Pointer,
        bytes: u64,
    },
    Test(Operand),
    /// Reads or writes there, or completes that address.
    Refer(Pointer),
}

impl Control {
    pub fn is_call(self) -> bool {
        matches!(self, Self::Call(_) | Self::CallThrough(_))
    }

    /// Whether only the next instruction can follow, and at once.
    pub fn is_plain(self) -> bool {
        matches!(self, Self::Next | Self::Padding | Self::LandingPad)
    }
}

impl Instruction {
    /// Within its function.
    pub fn successors(self) -> impl Iterator<Item = u64> {
        match self.control {
            Control::Jump { target, is_conditional } => [is_conditional.then_some(self.next), Some(target)],
            Control::JumpThrough(_) | Control::Return | Control::Trap => [None; 2],
            _ => [Some(self.next), None],
        }
        .into_iter()
        .flatten()
    }
}

impl Operand {
    /// The variable or GOT slot that it names outright.
    pub fn slot(self) -> Option<u64> {
        match self {
            Self::WordAt(Pointer { base: None, offset }) => Some(offset),
            _ => None,
        }
    }
}

/// Reads one file's code.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub source: &'a dyn CodeSource,
    pub machine: &'static Machine,
    pub set: &'static InstructionSet,
}

impl<'a> Reader<'a> {
    pub fn new(source: &'a dyn CodeSource) -> Option<Self> {
        let machine = source.machine()?;
        Some(Self { source, machine, set: machine.instruction_set? })
    }

    pub fn decode(self, range: Range<u64>) -> impl Iterator<Item = Instruction> {
        (self.set.decode)(self.source.bytes_at(range.start), range.start)
            .take_while(move |instruction| instruction.next <= range.end)
    }

    /// The range of the function around the address, unless it is too long to be worth reading.
    pub fn function_at(self, address: u64) -> Option<Range<u64>> {
        const MAX_BYTES: u64 = 256 << 10;
        self.source.function_at(address).filter(|range| range.end.wrapping_sub(range.start) <= MAX_BYTES)
    }

    pub fn effects(self, address: u64) -> Vec<Effect> {
        (self.set.effects)(self.source.bytes_at(address), address)
    }

    pub fn slot_of_plt_entry(self, address: u64) -> Option<u64> {
        (self.set.slot_of_plt_entry)(self.source.bytes_at(address), address)
    }
}
