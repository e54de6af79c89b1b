//! End-to-end tests: the real binary, on real programs. `scripts/setup --tests` installs what they need.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod aarch64;
mod attach;
mod backtraces;
mod bad_input;
mod cores;
mod debug_info;
mod documentation;
mod elusive_files;
mod event_filters;
mod explain;
mod explain_formats;
mod explain_properties;
mod export;
mod fault_handlers;
mod fuzzing;
mod healthy_software;
mod inheritance;
mod job_control;
mod ld_debug;
mod leftovers;
mod libcs;
mod loader_calls;
mod long_jobs;
mod manual;
mod missing_interpreters;
mod per_rank;
mod pid_namespaces;
mod privacy;
mod processes;
mod python_frames;
mod questions;
mod ranks;
mod recorder;
mod refused_loads;
mod run_options;
mod running;
mod samples;
mod signals;
mod support;
mod timeline;
mod two_hosts;
mod unusual_programs;
mod view;
