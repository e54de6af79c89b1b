mod fault;
mod frames;
mod idioms;
pub(super) mod instructions;
mod registers;

pub use registers::MACHINE;
