//! Reads what a diagnosis needs from a process that holds still: a stopped one, or a core.

pub mod arguments;
pub mod bindings;
pub mod interpreters;
pub mod python;
pub mod waits;
