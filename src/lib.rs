//! ldtrace finds the root cause when a job dies while loading libraries.
//!
//! Data flows one way: [`supervisor`] → [`collect`] → trace events → [`replay`] → [`rules`] → report.
//! `docs/architecture.md` has the whole map.

pub mod arch;
pub mod cli;
pub mod cluster;
pub mod collect;
pub mod commands;
pub mod cores;
pub mod diff;
pub mod elf;
pub mod history;
pub mod inject;
pub mod inspect;
pub mod libcs;
pub mod load_error;
pub mod logs;
pub mod memory;
pub mod procfs;
pub mod profile;
pub mod replay;
pub mod rules;
pub mod search_path;
pub mod supervisor;
pub mod symbols;
pub mod sys;
pub mod unwind;
pub mod versions;
pub mod why;
