//! The facts of a traced job, the file that stores them, and the report that explains them.

pub mod answers;
pub mod builds;
pub mod cores;
pub mod event;
pub mod fate;
pub mod merger;
pub mod names;
pub mod report;
pub mod signal;
pub mod tables;
pub mod timeline;
pub mod trace;
mod values;
pub mod words;

pub use values::{Address, Pid, Text, Tid};
