//! Puts the recorder into a process, and probes into its libraries.

mod bootstrap;
mod cache;
mod image;
mod installation;
mod leftover;
mod plan;
mod plans;
mod ring;
mod wishes;

pub use bootstrap::{Bootstrap, StartingProgram};
pub use image::RecorderImage;
pub use installation::{Installation, Probing, apply_edits};
pub use leftover::{Leftover, leftover};
pub use plan::{Plan, Site};
pub use plans::Plans;
pub use ring::{Batch, Record, Ring, Writer};
pub use wishes::{Until, UserProbe, Wishes};
