//! Pieces of syntax that several printers share.

use ldtrace_model::signal::Signal;
use ldtrace_probes::runtimes;
use regex::Captures;

use crate::logs::facts::Origin;
use crate::logs::frame::Frame;
use crate::logs::lines::Line;
use crate::memory::PROCESS_REACH;
use crate::symbols::demangle;

pub fn hex(text: &str) -> Option<u64> {
    if text == "(nil)" { Some(0) } else { u64::from_str_radix(text.trim_start_matches("0x"), 16).ok() }
}

pub fn group<'t>(found: &Captures<'t>, name: &str) -> Option<&'t str> {
    found.name(name).map(|group| group.as_str()).filter(|text| !text.is_empty())
}

pub fn number<T: std::str::FromStr>(found: &Captures, name: &str) -> Option<T> {
    group(found, name)?.parse().ok()
}

/// From its number, its name, or what `strsignal` calls it.
pub fn signal(text: &str) -> Option<Signal> {
    const DESCRIPTIONS: [(&str, Signal); 7] = [
        ("Segmentation fault", Signal::SEGV),
        ("Abort", Signal::ABRT),
        ("Bus error", Signal::BUS),
        ("Illegal instruction", Signal::ILL),
        ("Floating", Signal::FPE),
        ("Killed", Signal::KILL),
        ("Out Of Memory", Signal::KILL),
    ];
    let named = || text.parse::<nix::sys::signal::Signal>().ok().map(|signal| Signal(signal as i32));
    let described = || DESCRIPTIONS.iter().find(|(start, _)| text.starts_with(start)).map(|known| known.1);
    text.parse().ok().map(Signal).or_else(named).or_else(described)
}

/// With the host and pid of the line's `[host:pid]`, if it has one.
pub fn tagged_origin(line: &Line) -> Origin {
    let tag = pattern!(r"\[(?<host>[\w.-]+):(?<pid>[0-9]+)[\] :]").captures(&line.text);
    let host = tag.as_ref().map(|tag| tag["host"].to_owned());
    Origin { host, pid: tag.and_then(|tag| number(&tag, "pid")), ..Origin::of(line) }
}

/// The name that a trace would give: demangled, and without parameters.
pub fn function(printed: &str) -> Option<String> {
    let name = printed.trim();
    if name.is_empty() || name.starts_with('?') || ["Unknown", "(unknown)", "n/a"].contains(&name) {
        return None;
    }
    let opens_parameters =
        |&at: &usize| !name[at..].starts_with("(anonymous") && !name[..at].ends_with("operator");
    let end = outermost(name, '(').find(opens_parameters).unwrap_or(name.len());
    Some(runtimes::public_name(&demangle(&name[..end])).to_owned())
}

/// Where `wanted` stands outside all brackets.
pub fn outermost(text: &str, wanted: char) -> impl Iterator<Item = usize> {
    let mut depth = 0usize;
    text.char_indices().filter_map(move |(at, character)| {
        let is_wanted = character == wanted && depth == 0;
        match character {
            '<' if text[..at].trim_end_matches('<').ends_with("operator") => {}
            '(' | '<' | '{' => depth += 1,
            ')' | '>' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        is_wanted.then_some(at)
    })
}

/// `path(symbol+0x12) [0x34]` as glibc prints it, and the text before it.
pub fn glibc_frame(text: &str) -> Option<(&str, Frame)> {
    let syntax = pattern!(
        r"(?<path>[^\s()\[\]]*)(?:\((?<symbol>[^\[\]]*?)(?:\+(?<offset>0x[0-9a-f]+|0))?\))? ?\[(?<address>0x[0-9a-f]{3,16})\]"
    );
    let found = text.contains("[0x").then(|| syntax.captures(text))??;
    Some((&text[..found.get_match().start()], frame_of(&found)))
}

/// From the groups `path`, `symbol`, `offset` and `address`. Without a symbol, the offset is the file's.
pub fn frame_of(found: &Captures) -> Frame {
    let (symbol, offset) = (group(found, "symbol"), group(found, "offset").and_then(hex));
    let (path, address) = (group(found, "path"), group(found, "address").and_then(hex));
    // glibc gives no offset in a program that is not relocated.
    let unmoved =
        address.filter(|&address| address < PROCESS_REACH && path.is_some_and(|path| !path.contains(".so")));
    Frame {
        function: symbol.and_then(function),
        path: path.map(Into::into),
        address,
        offset: offset.or(unmoved).filter(|_| symbol.is_none()),
        anchor: symbol.map(Into::into).zip(offset),
        ..Frame::default()
    }
}

/// Takes the groups `file` and `line`, unless they are a printer's way of saying that it has none.
pub fn with_source(frame: Frame, found: &Captures) -> Frame {
    let line = number(found, "line").filter(|&line: &u32| line > 0);
    Frame { file: group(found, "file").filter(|_| line.is_some()).map(Into::into), line, ..frame }
}
