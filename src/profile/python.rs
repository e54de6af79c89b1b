//! Python's imports, as far as the stacks of events show them.
//!
//! A module's body runs once, so all between two events that it is on the stack of is part of its import.

use ldtrace_model::Text;
use rustc_hash::FxHashMap;

use super::intervals::{Activity, Interval};
use crate::history::{Run, Stint};

const MODULE_BODY: &[u8] = b"<module>";

/// Of those that begin together, the outermost is the first.
pub fn imports(run: &Run, stint: &Stint, until_ns: u64) -> Vec<Interval> {
    let mut imports: Vec<Interval> = Vec::new();
    let mut places: FxHashMap<(&Text, u32), usize> = FxHashMap::default();
    for &row in stint.own_rows().iter().take_while(|&&row| run.time_of(row) <= until_ns) {
        let span = run.timeline.span(row);
        let frames = run.stack_at(row).into_iter().flat_map(|stack| stack.script.iter().rev());
        // Code from a string has no file, and may run many times.
        let bodies = frames
            .filter(|it| it.function.as_bytes() == MODULE_BODY && !it.file.as_bytes().starts_with(b"<"));
        for body in bodies {
            let place = *places.entry((&body.file, span.thread)).or_insert_with(|| {
                let name = module_name(&body.file.to_str());
                imports.push(Interval::new(Activity::Import, name, span.time_ns..span.end_ns, span.thread));
                imports.len() - 1
            });
            imports[place].times.end = imports[place].times.end.max(span.end_ns);
        }
    }
    imports
}

/// Outside Python's own folders the package is unknown, and a file is named as it is.
fn module_name(file: &str) -> String {
    let parts: Vec<_> = file.split('/').collect();
    let is_root = |part: &&str| part.ends_with("-packages") || part.starts_with("python3");
    let is_package = file.ends_with("/__init__.py");
    let Some(root) = parts[..parts.len() - 1].iter().rposition(is_root) else {
        return parts[parts.len() - 1 - usize::from(is_package)].to_owned();
    };
    let name = parts[root + 1..parts.len() - usize::from(is_package)].join(".");
    name.strip_suffix(".py").unwrap_or(&name).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modules_are_named_as_they_are_imported() {
        assert_eq!(module_name("/env/lib/python3.12/site-packages/torch/nn/__init__.py"), "torch.nn");
        assert_eq!(module_name("/usr/lib/python3.11/json/scanner.py"), "json.scanner");
        assert_eq!(module_name("/src/solver/__init__.py"), "solver");
        assert_eq!(module_name("train.py"), "train.py");
    }
}
