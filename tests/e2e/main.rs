//! End-to-end tests: the real binary, on real programs. `scripts/setup --tests` installs what they need.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod samples;
mod support;
