//! The timeline view: its screens on traces that are built up here, and the real binary in tmux.

mod any_input;
mod behaviour;
mod jobs;
mod screens;
mod script;
mod stored_traces;
mod terminal;
mod tmux;
