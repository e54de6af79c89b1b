//! What a listing or a view has to ask of the job's files, and of its machine.

use ldtrace_model::report::Frame;
use ldtrace_model::tables::{Library, Location, StackId, Tables};

pub trait Lookup {
    fn tables(&self) -> &Tables;
    fn function(&self, location: Location) -> Option<String>;
    fn stack(&self, stack: StackId) -> Vec<Frame>;
    /// The file names of the libraries that it depends on. Empty if they can no longer be known.
    fn needed(&self, library: &Library) -> Vec<String>;
    /// Whether it is the loader or libc.
    fn is_plumbing(&self, library: &Library) -> bool;
    /// For a fault with this many registers.
    fn register_names(&self, count: usize) -> &'static [&'static str];
}
