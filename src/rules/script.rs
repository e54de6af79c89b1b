//! Shows Python's frames in place of the interpreter's.

use ldtrace_model::report;
use ldtrace_model::tables::{Library, ScriptFrame, Stack, Tables};

use crate::symbols::Names;

const INTERPRETER_LOOP: &str = "_PyEval_EvalFrameDefault";
/// They call native code on a script's behalf.
const BRIDGES: [&str; 6] =
    ["MPI.cpython", "MPI.abi3", "_ctypes.", "_cffi_backend.", "libffi", "_posixsubprocess."];
const LOADING_MODULES: [&str; 4] =
    ["/ctypes/__init__.py", "/importlib/__init__.py", "/cffi/api.py", "/ctypeslib.py"];

pub(super) fn is_machinery(library: &Library, names: &dyn Names) -> bool {
    BRIDGES.iter().any(|prefix| library.short_name().starts_with(prefix))
        || names.links(library).is_some_and(|links| links.is_python)
}

fn named(frame: &ScriptFrame) -> report::Frame {
    report::Frame {
        function: Some(frame.function.to_string()),
        file: Some(frame.file.to_string()),
        line: Some(frame.line),
        python: true,
        plumbing: LOADING_MODULES.iter().any(|end| frame.file.as_bytes().ends_with(end.as_bytes())),
        ..report::Frame::default()
    }
}

/// The import or `ctypes` line, as `app.py:3`.
pub(super) fn line(stack: &Stack) -> Option<String> {
    let is_standard = |file: &String| file.contains("/lib/python3") && !file.contains("-packages/");
    let mut frames = stack.script.iter().map(named).filter(|frame| !frame.plumbing);
    let own = frames.clone().find(|frame| !frame.file.as_ref().is_some_and(is_standard));
    own.or_else(|| frames.next())?.source()
}

pub(super) fn merge(
    native: Vec<report::Frame>,
    stack: &Stack,
    tables: &Tables,
    names: &dyn Names,
) -> Vec<report::Frame> {
    if stack.script.is_empty() {
        return native;
    }
    let mut libraries: Vec<_> = stack.frames.iter().filter_map(|frame| frame.location.library).collect();
    libraries.sort_unstable();
    libraries.dedup();
    let libraries = libraries.into_iter().map(|library| tables.library(library));
    let machinery: Vec<_> =
        libraries.filter(|library| is_machinery(library, names)).map(Library::short_name).collect();
    let is_inner =
        |frame: &report::Frame| frame.library.as_ref().is_some_and(|name| machinery.contains(name));
    let is_loop =
        |frame: &report::Frame| frame.function.as_deref() == Some(INTERPRETER_LOOP) && !frame.inlined;
    // The native stack may be cut short, and a stripped interpreter's cold code has no name.
    let last_loop = native
        .iter()
        .rposition(is_loop)
        .or(native.iter().position(is_inner))
        .unwrap_or(native.len().saturating_sub(1));

    let (mut merged, mut script, mut evaluation) = (Vec::new(), stack.script.iter().peekable(), 0);
    for (index, frame) in native.iter().enumerate() {
        let was_called_by_extension =
            native.get(index + 1).is_some_and(|caller| !is_inner(caller) && !caller.plumbing);
        let is_api =
            frame.function.as_ref().is_some_and(|name| name.starts_with("Py")) && was_called_by_extension;
        merged.push(report::Frame {
            plumbing: frame.plumbing || (is_inner(frame) && !is_api),
            ..frame.clone()
        });
        if is_loop(frame) || index == last_loop {
            let is_here = |frame: &&ScriptFrame| index == last_loop || frame.evaluation <= evaluation;
            merged.extend(std::iter::from_fn(|| script.next_if(is_here)).map(named));
            evaluation += 1;
        }
    }
    merged
}
