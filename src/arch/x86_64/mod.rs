mod fault;
mod frames;
pub(super) mod instructions;
mod registers;

pub use registers::MACHINE;
