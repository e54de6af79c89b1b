//! Where the program had got to, and which plugins ran, as far as a stack shows.

use ldtrace_model::words::file_name;
use ldtrace_probes::runtimes::{self, RUNTIMES};

use super::Draft;
use crate::logs::facts::Crash;
use crate::logs::frame::Frame;
use crate::rules::{avoidance, plugins_to_blame};

/// The innermost Python frame outside the import machinery and ctypes, as `file.py:12`.
pub fn python_place(frames: &[Frame]) -> Option<String> {
    let is_own =
        |file: &str| !file.starts_with("<frozen") && !pattern!(r"/(?:importlib|ctypes)/").is_match(file);
    let frame = frames.iter().find(|frame| frame.file.as_deref().is_some_and(is_own))?;
    Some(format!("{}:{}", file_name(frame.file.as_deref()?), frame.line?))
}

/// The loader call that these frames are inside, as in `dlsym("f")`.
pub fn loader_call(frames: &[Frame]) -> Option<(&'static str, Option<&str>)> {
    let names = [
        ("dlopen", "dl_open"),
        ("dlmopen", "dlmopen"),
        ("dlsym", "dl_sym"),
        ("dlvsym", "dl_vsym"),
        ("dlclose", "dl_close"),
    ];
    let call_of = |frame: &Frame| {
        names.iter().find(|name| [name.0, name.1].contains(&frame.plain_name())).map(|name| name.0)
    };
    let position = frames.iter().position(|frame| call_of(frame).is_some())?;
    let inner = frames[..position].iter().rev().take_while(|frame| frame.is_glibc());
    let outer = frames[position..].iter().take_while(|frame| frame.is_glibc());
    Some((call_of(&frames[position])?, outer.chain(inner).find_map(|frame| frame.subject.as_deref())))
}

/// Such as `in a constructor of libx.so`, `under dlopen` and `inside MPI_Init`.
pub fn whereabouts(crash: &Crash) -> Vec<String> {
    let frames = &crash.frames;
    let has =
        |names: &[&str]| frames.iter().any(|frame| frame.is_glibc() && names.contains(&frame.plain_name()));
    let exits = has(&["exit", "run_exit_handlers"]);
    let call = loader_call(frames);
    let mut places: Vec<_> = callback(frames, exits).into_iter().collect();
    match call {
        Some((call @ ("dlopen" | "dlmopen"), Some(path))) => {
            places.push(format!("under {call} of {}", file_name(path)))
        }
        Some((call @ ("dlopen" | "dlmopen"), None)) => places.push(format!("under {call}")),
        Some((call, Some(symbol))) => places.push(format!("inside {call}(\"{symbol}\")")),
        Some((call, None)) => places.push(format!("inside {call}")),
        None if has(&["dl_start_user"]) => places.push("before main".into()),
        None => {}
    }
    places.extend(has(&["nptl_deallocate_tsd"]).then(|| "as a thread ended".into()));
    places.extend(has(&["fork", "libc_fork"]).then(|| "inside fork".into()));
    places.extend(exits.then(|| "during exit".into()));
    places.extend(
        frames
            .iter()
            .rev()
            .find(|frame| is_runtime_call(frame))
            .map(|frame| format!("inside {}", frame.name())),
    );
    let loads_extension =
        crash.python.iter().take(2).any(|frame| ["create_module", "exec_module"].contains(&frame.name()))
            || frames.iter().any(|frame| {
                frame.name().starts_with("PyInit_") || frame.name().contains("LoadDynamicModule")
            });
    places.extend(loads_extension.then(|| "while Python imported an extension".into()));
    let in_ctypes = crash.python.first().is_some_and(|frame| {
        ["__init__", "_load_library"].contains(&frame.name())
            && frame.file.as_deref().is_some_and(|file| file.ends_with("ctypes/__init__.py"))
    });
    places.extend(in_ctypes.then(|| "while ctypes loaded a library".into()));
    places.extend(python_place(&crash.python).map(|place| format!("at {place}")));
    places
}

/// The only functions that the loader calls in other libraries are constructors and destructors.
fn callback(frames: &[Frame], exits: bool) -> Option<String> {
    let runs_callbacks = |frame: &Frame| match frame.plain_name() {
        "call_init" | "dl_init" | "dl_init_internal" => Some("constructor"),
        "dl_call_fini" | "dl_fini" | "cxa_finalize" | "call_destructors" => Some("destructor"),
        _ => None,
    };
    if let Some(kind) = frames.first().and_then(runs_callbacks) {
        return Some(format!("as the loader ran {kind}s"));
    }
    let position = frames.windows(2).position(|pair| {
        !pair[0].is_glibc()
            && (runs_callbacks(&pair[1]).is_some() || pair[1].is_loader() && pair[1].function.is_none())
    })?;
    let outer = &frames[position + 1..];
    let kind = runs_callbacks(&outer[0]).or(match loader_call(outer) {
        Some(("dlclose", _)) => Some("destructor"),
        Some(("dlopen" | "dlmopen", _)) => Some("constructor"),
        None if exits => Some("destructor"),
        None if outer.iter().all(Frame::is_loader) => Some("constructor"),
        _ => None,
    })?;
    // The loader also calls malloc, which a library may replace.
    let callee = Some(&frames[position])
        .filter(|callee| !callee.name().ends_with("alloc") && callee.name() != "free")?;
    Some(callee.library().map_or(format!("in a {kind}"), |library| format!("in a {kind} of {library}")))
}

/// A program's own `mpi_setup` is not MPI's, though Fortran's `mpi_init_` is.
fn is_runtime_call(frame: &Frame) -> bool {
    let name = if frame.library().is_some_and(|library| library.starts_with("libmpi"))
        && frame.name().ends_with('_')
    {
        frame.name().to_uppercase()
    } else {
        frame.name().to_owned()
    };
    let mut prefixes =
        RUNTIMES.iter().filter(|runtime| runtime.makes_a_rank).flat_map(|runtime| runtime.api_prefixes);
    prefixes.any(|prefix| name.starts_with(prefix))
}

/// The file that the frame's plugin has, or would have if it were not built into its runtime.
fn plugin_file(frame: &Frame) -> Option<String> {
    if let Some(library) = frame.library().filter(|library| runtimes::plugin(library).is_some()) {
        return Some(library.to_owned());
    }
    let function = pattern!(r"^(?:mca|ompi|opal)_(btl|mtl|pml|osc|coll|io|spml|fcoll)_([a-z0-9]+)_")
        .captures(frame.name());
    let found = function
        .or_else(|| pattern!(r"/mca/([a-z]+)/([a-z0-9_]+)/[^/]+$").captures(frame.file.as_deref()?))?;
    (&found[2] != "base").then(|| format!("mca_{}_{}.so", &found[1], &found[2]))
}

/// Names the plugins that were running, and the settings that avoid them.
pub fn blame_plugins(frames: &[Frame], draft: &mut Draft) {
    let files: Vec<_> = frames.iter().filter_map(plugin_file).collect();
    for (_, plugin) in plugins_to_blame(&files) {
        // The framework becomes part of a variable's name in a command to try.
        if plugin.framework.chars().all(|character| character.is_ascii_alphanumeric()) {
            let title = format!("{} {}", plugin.framework, plugin.name);
            draft.advise(avoidance(plugin, title.trim_start(), |_| None));
        }
    }
}

/// Such as `btl smcuda`.
pub fn transport(frames: &[Frame]) -> Option<String> {
    frames.iter().filter_map(plugin_file).find_map(|file| {
        let plugin =
            runtimes::plugin(&file).filter(|plugin| plugin.is_transport() && !plugin.framework.is_empty())?;
        Some(format!("{} {}", plugin.framework, plugin.name))
    })
}
