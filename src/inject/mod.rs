//! Puts the recorder into a process, and probes into its libraries.

mod bootstrap;
mod image;
mod installation;
mod plan;
mod ring;

pub use bootstrap::{Bootstrap, StartingProgram};
pub use image::RecorderImage;
pub use installation::{Installation, Probing};
pub use plan::{FileCode, Plan, Plans, Site};
pub use ring::{Batch, Record, Ring, Writer};
