//! What the loader's error messages say.

use ldtrace_model::words::file_name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadError<'a> {
    Missing {
        library: &'a str,
    },
    UndefinedSymbol {
        referrer: &'a str,
        symbol: &'a str,
        version: Option<&'a str>,
    },
    MissingVersion {
        provider: &'a str,
        version: &'a str,
        referrer: &'a str,
    },
    NoStaticTls {
        library: &'a str,
    },
    /// The file is there, but is damaged or for another machine, or cannot be mapped.
    Unusable {
        library: &'a str,
        reason: &'a str,
    },
    /// Through no fault of a file. The library is empty if the message names none.
    Refused {
        library: &'a str,
        reason: &'a str,
        cause: Refusal,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Memory,
    Descriptors,
    Namespaces,
    /// Bad flags or a bad namespace, for the most part.
    Other,
}

impl Refusal {
    fn of(reason: &str) -> Option<Self> {
        // The texts of an errno differ between libcs.
        const WORDS: [(&str, Refusal); 10] = [
            ("out of memory", Refusal::Memory),
            ("cannot allocate", Refusal::Memory),
            ("too many open files", Refusal::Descriptors),
            ("file table overflow", Refusal::Descriptors),
            ("no file descriptors", Refusal::Descriptors),
            ("no more namespaces", Refusal::Namespaces),
            ("invalid mode", Refusal::Other),
            ("invalid namespace", Refusal::Other),
            ("invalid target namespace", Refusal::Other),
            ("shared object not open", Refusal::Other),
        ];
        let reason = reason.to_ascii_lowercase();
        WORDS.iter().find(|(words, _)| reason.contains(words)).map(|&(_, cause)| cause)
    }
}

/// glibc's messages are `[object: ]text[: errno]`. Only an errno's words start as a sentence does.
fn object_and_reason(message: &str) -> (&str, &str) {
    let is_errno =
        |text: &str| matches!(text.as_bytes(), [b'A'..=b'Z', b'a'..=b'z', ..]) && !text.contains(": ");
    message.split_once(": ").filter(|(_, rest)| !is_errno(rest)).unwrap_or(("", message))
}

impl<'a> LoadError<'a> {
    pub fn parse(message: &'a str) -> Self {
        match crate::libcs::parse_error(message).unwrap_or_else(|| Self::in_glibcs_words(message)) {
            unusable @ Self::Unusable { library, reason } => Refusal::of(reason)
                .or(library.is_empty().then_some(Refusal::Other))
                .map_or(unusable, |cause| Self::Refused { library, reason, cause }),
            error => error,
        }
    }

    fn in_glibcs_words(message: &'a str) -> Self {
        let (library, reason) = object_and_reason(message);
        let undefined = || {
            let rest = reason.strip_prefix("undefined symbol: ")?;
            let (symbol, version) = rest
                .split_once(", version ")
                .map_or((rest, None), |(symbol, version)| (symbol, Some(version)));
            Some(Self::UndefinedSymbol { referrer: library, symbol, version })
        };
        let not_in_version = || {
            let (symbol, rest) = reason.strip_prefix("symbol ")?.split_once(" version ")?;
            let version = Some(rest.split_once(" not defined")?.0);
            Some(Self::UndefinedSymbol { referrer: library, symbol: symbol.trim_end_matches(','), version })
        };
        let missing_version = || {
            let (version, rest) =
                reason.strip_prefix("version `")?.split_once("' not found (required by ")?;
            Some(Self::MissingVersion { provider: library, version, referrer: rest.strip_suffix(')')? })
        };
        undefined().or_else(not_in_version).or_else(missing_version).unwrap_or(match reason {
            "cannot open shared object file: No such file or directory" => Self::Missing { library },
            _ if reason.contains("static TLS") => Self::NoStaticTls { library },
            _ => Self::Unusable { library, reason },
        })
    }

    /// The word by which a program would name it in a message of its own.
    pub fn subject(self) -> &'a str {
        match self {
            Self::UndefinedSymbol { symbol, .. } => symbol,
            Self::MissingVersion { version, .. } => version,
            Self::Missing { library }
            | Self::NoStaticTls { library }
            | Self::Unusable { library, .. }
            | Self::Refused { library, .. } => file_name(library),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_message_is_taken_apart() {
        for (message, error) in [
            (
                "liba.so: cannot open shared object file: No such file or directory",
                LoadError::Missing { library: "liba.so" },
            ),
            (
                "./a b.so: undefined symbol: f, version V1",
                LoadError::UndefinedSymbol { referrer: "./a b.so", symbol: "f", version: Some("V1") },
            ),
            (
                "./app: symbol f, version V2 not defined in file liba.so with link time reference",
                LoadError::UndefinedSymbol { referrer: "./app", symbol: "f", version: Some("V2") },
            ),
            (
                "/l/b.so: version `V2' not found (required by ./a)",
                LoadError::MissingVersion { provider: "/l/b.so", version: "V2", referrer: "./a" },
            ),
            (
                "Error loading shared library a.so: No such file or directory (needed by ./b: c.so)",
                LoadError::Missing { library: "a.so" },
            ),
            (
                "Error relocating ./a.so: f: symbol not found",
                LoadError::UndefinedSymbol { referrer: "./a.so", symbol: "f", version: None },
            ),
            (
                "Error loading shared library ./a.so: Exec format error",
                LoadError::Unusable { library: "./a.so", reason: "Exec format error" },
            ),
            (
                "a.so: wrong ELF class: ELFCLASS32",
                LoadError::Unusable { library: "a.so", reason: "wrong ELF class: ELFCLASS32" },
            ),
        ] {
            assert_eq!(LoadError::parse(message), error);
        }
    }

    #[test]
    fn a_refusal_is_not_blamed_on_a_file() {
        for (library, reason, cause) in [
            ("", "out of memory", Refusal::Memory),
            ("", "out of memory: No such file or directory", Refusal::Memory),
            ("", "cannot create search path array: Cannot allocate memory", Refusal::Memory),
            ("", "invalid namespace: Invalid argument", Refusal::Other),
            ("", "RTLD_NEXT used in code not dynamically loaded", Refusal::Other),
            ("a.so", "cannot create shared object descriptor: Cannot allocate memory", Refusal::Memory),
            ("a.so", "cannot open shared object file: Too many open files", Refusal::Descriptors),
            ("a.so", "no more namespaces available for dlmopen(): Invalid argument", Refusal::Namespaces),
            ("a.so", "invalid mode for dlopen(): Invalid argument", Refusal::Other),
        ] {
            let message = format!("{library}: {reason}");
            let parsed = LoadError::parse(message.trim_start_matches(": "));
            assert_eq!(parsed, LoadError::Refused { library, reason, cause });
        }
    }
}
