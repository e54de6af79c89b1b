//! What readers take from a job's files. A self-contained trace carries it in their place.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::tables::FileIdentity;

/// One function at an address. Where code was inlined, several share the address.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceFrame {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Symbol {
    pub name: String,
    /// Its address in the file.
    pub start: u64,
}

/// How a file is tied to others.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Links {
    pub soname: Option<String>,
    pub needed: Vec<String>,
    pub rpath: Option<String>,
    pub runpath: Option<String>,
    pub is_python: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredFile {
    pub identity: FileIdentity,
    pub links: Arc<Links>,
    /// By address in the file.
    pub symbols: BTreeMap<u64, Option<Symbol>>,
    pub sources: BTreeMap<u64, Vec<SourceFrame>>,
}

impl StoredFile {
    /// One for each file, with all that any of these know of it.
    pub fn merged(files: impl Iterator<Item = Self>) -> Vec<Self> {
        let mut merged = rustc_hash::FxHashMap::<_, Self>::default();
        for mut file in files {
            if let Some(mut other) = merged.remove(&file.identity) {
                file.symbols.append(&mut other.symbols);
                file.sources.append(&mut other.sources);
            }
            merged.insert(file.identity, file);
        }
        merged.into_values().collect()
    }
}
