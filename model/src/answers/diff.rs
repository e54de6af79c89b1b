//! What differs between two runs, or two ranks.

use serde::Serialize;

use super::Who;
use crate::event::Ending;

#[derive(Debug, Serialize)]
pub struct Diff {
    pub schema: u32,
    pub same: bool,
    pub good: Side,
    pub bad: Side,
    pub parting: Option<Parting>,
    /// What is likeliest to matter comes first.
    pub differences: Vec<Difference>,
    /// What may explain a difference but is not counted as one, and what could not be compared.
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Side {
    pub trace: String,
    pub rank: Option<u32>,
    pub ending: Option<Ending>,
    /// The summaries of its errors and warnings that the other side lacks.
    pub findings: Vec<String>,
}

/// The first thing that each side did and the other never did.
#[derive(Debug, Serialize)]
pub struct Parting {
    #[serde(flatten)]
    pub who: Who,
    /// The last thing before that which both did.
    pub after: Option<String>,
    pub good: Option<Step>,
    pub bad: Option<Step>,
}

#[derive(Debug, Serialize)]
pub struct Step {
    pub text: String,
    pub time_ns: u64,
    pub by: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Difference {
    pub kind: Kind,
    pub subject: String,
    /// `None` on the side that lacks it.
    pub good: Option<String>,
    pub bad: Option<String>,
    /// The libraries or symbols that it stands for, if they are several.
    pub members: Vec<String>,
    /// A finding of the bad side names it.
    pub suspect: bool,
    #[serde(flatten)]
    pub who: Who,
}

/// From the likeliest to matter to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Environment,
    /// Another file at the same path.
    Build,
    Path,
    Binding,
    Plugin,
    Library,
    Dlopen,
    Dlsym,
    Process,
    Ending,
    /// What one side loaded after the point at which the other had failed.
    Unreached,
}

impl Kind {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}
