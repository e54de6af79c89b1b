//! Safe wrappers over the calls that `std` and `nix` lack. All of this package's `unsafe` is in here.

#![allow(unsafe_code)]

pub mod mapping;
#[cfg(target_env = "gnu")]
pub mod name_service;
pub mod process;
pub mod ptrace;
pub mod signals;
