//! The registers of a frame, on any machine.

use super::Machine;
use crate::memory::Memory;

/// Stands for the program counter's number on any machine.
pub const PC: u16 = u16::MAX;
/// Stands for the stack pointer's number on any machine.
pub const SP: u16 = u16::MAX - 1;

const MAX_SLOTS: usize = 35;

/// The registers of one frame, by DWARF number, as far as they are known.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    machine: &'static Machine,
    values: [u64; MAX_SLOTS],
    known: u64,
}

impl Registers {
    pub fn unknown(machine: &'static Machine) -> Self {
        Self { machine, values: [0; MAX_SLOTS], known: 0 }
    }

    /// On the host's machine.
    pub fn at(pc: u64, sp: u64) -> Self {
        Self::unknown(&super::MACHINE).moved_to(pc, sp)
    }

    /// In the order of the machine's register names.
    pub fn all(machine: &'static Machine, values: &[u64]) -> Self {
        let mut registers = Self { known: u64::MAX, ..Self::unknown(machine) };
        registers.values.iter_mut().zip(values).for_each(|(slot, value)| *slot = *value);
        registers
    }

    /// From a register set at this address, laid out as ptrace and core files have it.
    pub fn of_kernel(machine: &'static Machine, memory: &dyn Memory, address: u64) -> Option<Self> {
        Self::gathered(machine, machine.kernel_order, memory, address)
    }

    /// `order` says which word at this address fills each slot.
    pub(super) fn gathered(
        machine: &'static Machine,
        order: &[usize],
        memory: &dyn Memory,
        address: u64,
    ) -> Option<Self> {
        let words = order.iter().map(|&index| memory.word(address.wrapping_add(8 * index as u64)));
        Some(Self::all(machine, &words.collect::<Option<Vec<_>>>()?))
    }

    pub fn machine(&self) -> &'static Machine {
        self.machine
    }

    pub fn pc(&self) -> Option<u64> {
        self.get(PC)
    }

    pub fn sp(&self) -> Option<u64> {
        self.get(SP)
    }

    pub fn get(&self, number: u16) -> Option<u64> {
        self.slot(number).filter(|slot| self.known & (1 << slot) != 0).map(|slot| self.values[slot])
    }

    pub fn set(&mut self, number: u16, value: Option<u64>) {
        if let Some(slot) = self.slot(number) {
            self.values[slot] = value.unwrap_or(0);
            self.known = self.known & !(1 << slot) | u64::from(value.is_some()) << slot;
        }
    }

    pub fn moved_to(mut self, pc: u64, sp: u64) -> Self {
        self.set(PC, Some(pc));
        self.set(SP, Some(sp));
        self
    }

    /// Those that the caller has too, unless the frame's rules say otherwise.
    pub fn preserved(&self) -> Self {
        Self { known: self.known & self.machine.preserved, ..*self }
    }

    /// In the order of the machine's register names.
    pub fn values(&self) -> &[u64] {
        &self.values[..self.machine.register_names.len()]
    }

    /// The same, with `None` for each that is not known.
    pub fn known(&self) -> impl Iterator<Item = Option<u64>> {
        self.values()
            .iter()
            .enumerate()
            .map(|(slot, &value)| (self.known & (1 << slot) != 0).then_some(value))
    }

    fn slot(&self, number: u16) -> Option<usize> {
        let Machine { register_names, stack_pointer, renumbered, .. } = self.machine;
        let general = register_names.len() - renumbered.len();
        match number {
            PC => Some(register_names.len() - 1),
            SP => Some(usize::from(*stack_pointer)),
            _ if usize::from(number) < general => Some(usize::from(number)),
            _ => renumbered.iter().find(|(dwarf, _)| *dwarf == number).map(|&(_, slot)| usize::from(slot)),
        }
    }
}
