//! The output of `LD_DEBUG`.

use ldtrace_model::Pid;
use ldtrace_model::words::file_name;
use rustc_hash::FxHashMap;

use super::syntax::{group, hex};
use crate::logs::facts::{Histories, History, Object, Origin};
use crate::logs::lines::Line;

macro_rules! openings {
    () => {
        concat!(
            r"(?:calling (?:init|fini|preinit):|(?:opening |closing |trying )?file=|binding file |symbol=|find library=",
            r"|search (?:path|cache)=|dynamic: 0x|entry: 0x|relocation processing:|checking for version |initialize program:",
            r"|transferring control:|object=|scope [0-9]+:|activating NODELETE|add \S+ \[[0-9]+\] to global|\S+: error: )"
        )
    };
}

/// Whether this is what follows the pid.
pub fn is_loader_debug_text(text: &str) -> bool {
    pattern!(concat!("^", openings!())).is_match(text)
}

#[derive(Default)]
struct Reader {
    history: History,
    /// The object whose addresses come next.
    mapping: String,
    /// The last line was a fini.
    is_closing: bool,
}

pub fn read(lines: &mut Vec<Line>) -> Histories {
    let opening = pattern!(concat!(r"[0-9]+:\s+", openings!()));
    let mut readers: FxHashMap<(Option<u32>, Pid), Reader> = FxHashMap::default();
    lines.retain_mut(|line| {
        let Some(start) = opening.find(&line.text).map(|found| found.start()) else {
            return !pattern!(r"^[0-9]+:$").is_match(&line.text);
        };
        let (before, debug) = line.text.split_at(start);
        let Some((Ok(pid), text)) = debug.split_once(':').map(|(pid, text)| (pid.parse(), text.trim()))
        else {
            return true;
        };
        // Compilers' and programs' errors can look the same, but do not name a loader's occasion.
        if text.contains(": error: ") && !text.ends_with("(fatal)") && !text.ends_with("(continued)") {
            return true;
        }
        let reader = readers.entry((line.rank, pid)).or_default();
        reader.history.origin = Origin { pid: Some(pid), ..Origin::of(line) };
        reader.take(line.number, text);
        line.text = before.trim_end().to_owned().into();
        !line.text.is_empty()
    });
    Histories::new(readers.into_values().map(|reader| reader.history).collect())
}

impl Reader {
    fn take(&mut self, line: usize, text: &str) {
        // A destructor's own lookups come between the finis of one dlclose.
        if text.starts_with("symbol=") || text.starts_with("binding file") && text.contains("__cxa_finalize")
        {
            return;
        }
        let was_closing = std::mem::take(&mut self.is_closing);
        if let Some(path) = text.strip_prefix("calling init:").map(str::trim) {
            let object = self.object(path);
            (object.path, object.initialized) = (path.into(), Some(line));
            (object.finalized, object.unmapped) = (None, None);
        } else if let Some(rest) = text.strip_prefix("calling fini:") {
            self.is_closing = true;
            let path = rest.rsplit_once('[').map_or(rest, |(path, _)| path).trim();
            // The program has no name, and only exit finalizes it.
            if path.is_empty() {
                self.history.exit_line = Some(line);
                return;
            }
            let object = self.object(path);
            // A second fini without an init is a quotation of the first.
            if object.finalized.is_none() {
                (object.finalized, object.followed_another) = (Some(line), was_closing);
            }
        } else if text.starts_with("dynamic:") {
            return self.take_addresses(text);
        } else if !text.starts_with("file=") || !self.take_file_event(line, text) {
            return;
        }
        self.history.last_event = Some((line, text.to_owned()));
    }

    fn take_file_event(&mut self, line: usize, text: &str) -> bool {
        let event = pattern!(
            r"^file=(?<path>.+?) \[[0-9]+\];\s+(?:dynamically loaded by (?<opener>.+?) \[|(?<deed>generating|destroying) link map)"
        );
        let Some(found) = event.captures(text) else { return false };
        let object = self.object(&found["path"]);
        match group(&found, "deed") {
            Some("destroying") => object.unmapped = Some(line),
            Some(_) => {
                (object.finalized, object.unmapped) = (None, None);
                found["path"].clone_into(&mut self.mapping);
            }
            None => object.opened_by = Some((line, file_name(&found["opener"]).to_owned())),
        }
        true
    }

    fn take_addresses(&mut self, text: &str) {
        let Some(found) = pattern!(r"base: (0x[0-9a-f]+)\s+size: (0x[0-9a-f]+)").captures(text) else {
            return;
        };
        let path = std::mem::take(&mut self.mapping);
        if let Some((base, size)) = hex(&found[1]).zip(hex(&found[2])).filter(|_| !path.is_empty()) {
            self.object(&path).range = base..base.saturating_add(size);
        }
    }

    fn object(&mut self, path: &str) -> &mut Object {
        let new = || Object { path: path.into(), ..Object::default() };
        self.history.objects.entry(file_name(path).to_owned()).or_insert_with(new)
    }
}
