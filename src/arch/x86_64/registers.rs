//! x86-64's registers, by DWARF number.

pub(super) const REGISTER_NAMES: [&str; 17] = [
    "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12", "r13", "r14",
    "r15", "rip",
];
pub(super) const RAX: u16 = 0;
pub(super) const RBX: u16 = 3;
pub(super) const RBP: u16 = 6;
pub(super) const RSP: u16 = 7;

pub(super) fn dwarf_number(register: iced_x86::Register) -> Option<u16> {
    /// In the order of the instruction encoding.
    const NUMBERS: [u16; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
    register.is_gpr().then(|| NUMBERS[register.full_register().number()])
}
