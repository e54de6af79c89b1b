//! Who loaded a library, and who provides a symbol.

use serde::Serialize;

use super::Who;
use crate::report::Frame;

#[derive(Debug, Default, Serialize)]
pub struct Why {
    pub schema: u32,
    pub name: Option<String>,
    pub trees: Vec<Tree>,
    pub libraries: Vec<LibraryStory>,
    pub symbols: Vec<SymbolStory>,
    /// What else the name matches, beyond those that are answered.
    pub other_matches: Vec<String>,
    /// Given when nothing matches.
    pub near_names: Vec<String>,
    /// Files that are gone or have changed, so that what they need and define is unknown.
    pub unread_files: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Tree {
    #[serde(flatten)]
    pub who: Who,
    /// Depth first.
    pub nodes: Vec<Node>,
}

#[derive(Debug, Serialize)]
pub struct Node {
    pub depth: usize,
    #[serde(flatten)]
    pub link: Link,
    pub error: Option<String>,
    pub unloaded: bool,
    /// How often it was loaded or tried in this same way.
    pub count: u64,
}

/// One step from the program to a library.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Link {
    pub name: String,
    /// `None` if no file was found.
    pub path: Option<String>,
    pub how: How,
    /// The library that needs it, or the function or Python line that opened it.
    pub by: Option<String>,
    pub flags: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum How {
    Program,
    /// The loader and the vDSO.
    Kernel,
    Preloaded,
    Needed,
    Dlopen,
    /// As for NSS and iconv modules.
    Libc,
    /// It was only found among the process's mappings.
    Unseen,
}

#[derive(Debug, Serialize)]
pub struct LibraryStory {
    #[serde(flatten)]
    pub who: Who,
    pub name: String,
    pub path: Option<String>,
    pub time_ns: u64,
    /// Why the load that it was part of failed.
    pub error: Option<String>,
    /// From the program to it.
    pub chain: Vec<Link>,
    /// Of the call that loaded it.
    pub stack: Vec<Frame>,
    pub tried: Vec<Try>,
    pub shadowed: Vec<Shadowed>,
    pub also_needed_by: Vec<String>,
    /// Its symbols served every later load.
    pub global: bool,
    /// Its `dlopen` and `dlclose` calls, and its unloading.
    pub life: Vec<Happening>,
    pub count: u64,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Try {
    pub path: String,
    pub rule: String,
    pub won: bool,
    pub error: Option<String>,
    /// In a subfolder for one kind of processor.
    pub variant: bool,
}

#[derive(Debug, Serialize)]
pub struct Shadowed {
    pub path: String,
    pub rule: String,
    pub same_build: bool,
}

#[derive(Debug, Serialize)]
pub struct Happening {
    /// `dlopen`, `dlclose` or `unload`.
    pub event: &'static str,
    pub time_ns: u64,
    pub by: Option<String>,
    pub flags: Option<String>,
    pub stack: Vec<Frame>,
}

#[derive(Debug, Serialize)]
pub struct SymbolStory {
    #[serde(flatten)]
    pub who: Who,
    pub symbol: String,
    pub demangled: String,
    /// The global scope in its order, then the others as they were loaded.
    pub definers: Vec<Definer>,
    /// Derived from the order and flags of the loads.
    pub bindings: Vec<Bound>,
    pub lookups: Vec<Lookup>,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Definer {
    pub path: String,
    pub global: bool,
    pub weak: bool,
    pub data: bool,
    pub version: Option<String>,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Bound {
    pub referrer: String,
    /// `None` if nothing in its scope defines it.
    pub provider: Option<String>,
    /// What a lazy reference gets if it is first called after that library was made global.
    pub later_provider: Option<String>,
    /// Every load was seen, and no unread file comes before the provider.
    pub certain: bool,
}

#[derive(Debug, Serialize)]
pub struct Lookup {
    pub time_ns: u64,
    /// A library, `RTLD_DEFAULT` or `RTLD_NEXT`.
    pub handle: String,
    pub by: Option<String>,
    /// `None` if the call never returned.
    pub found: Option<bool>,
    pub provider: Option<String>,
    pub count: u64,
}
