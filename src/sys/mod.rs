//! Safe wrappers over the calls that `std` and `nix` lack. All of this package's `unsafe` is in here.

#![allow(unsafe_code)]

pub mod mapping;
pub mod process;
pub mod ptrace;
pub mod signals;
