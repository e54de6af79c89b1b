use ldtrace_probes::layout::PRESERVED_REGISTERS;

/// By DWARF number.
pub const REGISTER_NAMES: [&str; 17] = [
    "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12", "r13", "r14",
    "r15", "rip",
];
pub(super) const FRAME_POINTER: u16 = 6;
pub const SP: u16 = 7;
pub const PC: u16 = 16;

/// The registers of one frame, by DWARF number, as far as they are known.
#[derive(Clone, Copy, Debug, Default)]
pub struct Registers {
    values: [u64; REGISTER_NAMES.len()],
    known: u32,
}

impl Registers {
    pub fn at(pc: u64, sp: u64) -> Self {
        let mut registers = Self::default();
        registers.set(PC, Some(pc));
        registers.set(SP, Some(sp));
        registers
    }

    pub(super) fn all(values: [u64; REGISTER_NAMES.len()]) -> Self {
        Self { values, known: u32::MAX }
    }

    pub fn get(&self, number: u16) -> Option<u64> {
        self.values.get(usize::from(number)).copied().filter(|_| self.known & (1 << number) != 0)
    }

    pub fn set(&mut self, number: u16, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(number)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << number) | u32::from(value.is_some()) << number;
        }
    }

    /// Those that the caller has too, unless the frame's rules say otherwise.
    pub fn preserved(&self) -> Self {
        let mask = PRESERVED_REGISTERS.iter().fold(0, |mask, number| mask | 1 << number);
        Self { known: self.known & mask, ..*self }
    }

    pub fn values(&self) -> &[u64] {
        &self.values
    }
}

pub(super) fn dwarf_number(register: iced_x86::Register) -> Option<u16> {
    /// In the order of the instruction encoding.
    const NUMBERS: [u16; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
    register.is_gpr().then(|| NUMBERS[register.full_register().number()])
}
