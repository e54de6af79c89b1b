//! What the user asks the recorder to do beyond its defaults.

use std::fmt;
use std::str::FromStr;

use ldtrace_model::words::file_name;
use object::{Object, ObjectSymbol, SymbolKind};

use crate::elf::ElfFile;
use crate::symbols::demangle;

const REGISTER_ARGUMENTS: usize = 6;

#[derive(Clone, Default)]
pub struct Wishes {
    pub probes: Vec<UserProbe>,
    pub quarantine: bool,
    pub until: Option<Until>,
}

/// Where a process is let go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Until {
    Main,
    MpiInit,
}

/// `LIB:FUNCTION`, or `LIB:FUNCTION/N` to record only the first arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UserProbe {
    library: String,
    pub function: String,
    pub argument_count: usize,
}

impl FromStr for UserProbe {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts =
            text.split_once(':').filter(|(library, function)| !library.is_empty() && !function.is_empty());
        let (library, function) = parts.ok_or("write it as LIB:FUNCTION, such as libfoo.so:init")?;
        let counted =
            function.rsplit_once('/').and_then(|(function, count)| Some((function, count.parse().ok()?)));
        let (function, argument_count) = counted.unwrap_or((function, REGISTER_ARGUMENTS));
        if argument_count > REGISTER_ARGUMENTS {
            return Err("only the six arguments that are passed in registers can be recorded");
        }
        let library = file_name(library).to_owned();
        Ok(Self { library, function: function.to_owned(), argument_count })
    }
}

impl fmt::Display for UserProbe {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.library, self.function)
    }
}

impl UserProbe {
    /// `libm` and `libm.so` both name `libm.so.6`.
    pub fn names(&self, file_name: &str) -> bool {
        file_name.strip_prefix(&self.library).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    pub fn is_in(&self, file: &ElfFile, soname: &str) -> bool {
        self.names(soname) || self.names(&file.path.file_name().unwrap_or_default().to_string_lossy())
    }

    /// Every function of this name, overloads and local ones included.
    pub fn addresses(&self, file: &ElfFile) -> Vec<u64> {
        let Some(sections) = file.sections() else { return Vec::new() };
        let symbols = sections.symbols().chain(sections.dynamic_symbols());
        // Compilers name the pieces of a function with a dot, and those are not entered by a call to it.
        let is_it =
            |name: &str| name == self.function || (!name.contains('.') && demangle(name) == self.function);
        let functions = symbols.filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.is_definition());
        let mut addresses: Vec<_> = functions
            .filter(|symbol| symbol.name().is_ok_and(is_it))
            .map(|symbol| symbol.address())
            .collect();
        addresses.sort_unstable();
        addresses.dedup();
        addresses
    }
}
