//! The errors of glibc's and musl's loaders, wherever a program has quoted them.
//!
//! [`crate::load_error`] takes apart a whole message, as `dlerror` gave it. Here nothing marks where one starts or
//! ends, and it may have lost its quotes or its tail, so finding it is already parsing it.

use super::python::traceback;
use super::syntax::{group, tagged_origin};
use crate::logs::facts::{Consequence, FailedLoad, LoadProblem};
use crate::logs::lines::Line;

/// An error that no more lines than these follow is what the output ended with.
const LAST_LINES: usize = 3;

pub fn read(lines: &[Line]) -> Vec<FailedLoad> {
    let error_at = |(index, line): (usize, &Line)| {
        let (object, problem) = problem(&line.text)?;
        let consequence = consequence(&line.text, lines.len() - index <= LAST_LINES);
        let python =
            if consequence == Consequence::Exception { traceback(&lines[..=index]) } else { Vec::new() };
        Some(FailedLoad {
            origin: tagged_origin(line),
            text: line.text.to_string(),
            object,
            problem,
            consequence,
            python,
        })
    };
    lines.iter().enumerate().filter_map(error_at).collect()
}

fn problem(text: &str) -> Option<(String, LoadProblem)> {
    let glibc = pattern!(concat!(
        r#"(?<object>[^\s:'"`(]+): (?:cannot open shared object file(?:: (?<reason>Permission denied|Too many open files))?"#,
        r"|undefined symbol: (?<symbol>[\w.$]+)(?:, version (?<of>[\w.]+))?",
        r"|symbol (?<versioned>[\w.$]+),? version (?<lacking>[\w.]+) not defined in file",
        r"|version [`']?(?<version>[\w.]+)'? not found(?: \(required by (?<user>[^)]+)\))?",
        r"|(?<tls>cannot allocate memory in static TLS block|cannot load any more object with static TLS)",
        r"|(?<unusable>wrong ELF class: \w+|invalid ELF header|file too short|ELF file OS ABI invalid",
        r"|failed to map segment from shared object|cannot enable executable stack|ELF load command [\w/ -]+",
        r"|cannot dynamically load [\w -]*executable|cannot restore segment prot after reloc))"
    ));
    let musl = pattern!(
        r"Error (?:loading shared library|relocating) (?<object>[^\s:]+): (?:No such file|(?<symbol>[\w.$]+): symbol not found)"
    );
    let preload = pattern!(
        r"object '(?<object>[^']+)' from \S+ cannot be preloaded(?: \((?:cannot open[^)]*|(?<unusable>[^)]*))\))?"
    );
    let found = glibc.captures(text).or_else(|| musl.captures(text)).or_else(|| preload.captures(text))?;
    let owned = |name| group(&found, name).map(str::to_owned);
    let object = owned("object")?;
    let problem = if let Some(symbol) = owned("symbol").or_else(|| owned("versioned")) {
        // Linkers say "error: undefined symbol" too.
        if !object.contains(['/', '.']) && !text.contains("lookup error") {
            return None;
        }
        LoadProblem::Symbol {
            symbol,
            version: owned("of").or_else(|| owned("lacking")),
            is_needed: is_needed(text),
        }
    } else if let Some(version) = owned("version") {
        LoadProblem::Version { version, needed_by: owned("user") }
    } else if found.name("tls").is_some() {
        LoadProblem::StaticTls
    } else {
        owned("unusable").or_else(|| owned("reason")).map_or(LoadProblem::NotFound, LoadProblem::Unusable)
    };
    Some((object, problem))
}

/// Whether the words around an undefined symbol show that a load failed, or that a lookup did.
fn is_needed(text: &str) -> Option<bool> {
    let lookup = pattern!(r"AttributeError|dlsym|[Ll]oad(?:ing)? symbol|[Ff]ind (?:symbol|function)");
    let load = pattern!(r"lookup error|relocat|ImportError|OSError|dlopen|(?:[Oo]pen|[Ll]oad)(?:ing)?");
    if lookup.is_match(text) { Some(false) } else { load.is_match(text).then_some(true) }
}

fn consequence(text: &str, is_last: bool) -> Consequence {
    let ends_process = pattern!(
        r"error while loading shared libraries:|: (?:symbol lookup|relocation) error: |^\S+: \S*/\S+: version .* \(required by"
    );
    if pattern!(r"\(ignored\)|: ignored|Warning: |(?:^|[\s\[])(?:[Ww]arning|WARN|WARNING|W|DEBUG)[\s:\]]|[Ff]alling back").is_match(text) {
        Consequence::Ignored
    } else if pattern!(r"(?:^|\s)[\w.]+(?:Error|Exception): ").is_match(text) {
        Consequence::Exception
    } else if ends_process.is_match(text) {
        Consequence::LoaderEndedProcess
    } else if is_last || pattern!(r"[Ee]rror|ERROR|[Ff]atal|FATAL|what\(\)").is_match(text) {
        Consequence::LooksFatal
    } else {
        Consequence::Unknown
    }
}
