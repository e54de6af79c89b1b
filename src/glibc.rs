//! What ldtrace knows of glibc from the outside: where to probe it, and how to read it.
//!
//! Nothing here depends on a version number, which distributions' backports make meaningless.

use ldtrace_model::Text;
use ldtrace_probes::probe::{Probe, ProbeKind};

use crate::arch::{self, CodeSource, Disassembly};
use crate::elf::{ElfFile, Exports};
use crate::inject::Site;
use crate::memory::Memory;

const LIBC: &str = "libc.so.6";
/// Before 2.34 the probed functions are spread over these. Wrappers in other libraries lead here anyway.
const LIBRARIES: [&str; 3] = [LIBC, "libdl.so.2", "libpthread.so.0"];
/// Each of [`LIBRARIES`] defines one of these.
pub const TELLTALE_NAMES: [&str; 2] = ["dlopen", "sigaction"];

const CALLS: [(&str, ProbeKind); 5] = [
    ("dlopen", ProbeKind::Dlopen),
    ("dlmopen", ProbeKind::Dlmopen),
    ("dlsym", ProbeKind::Dlsym),
    ("dlvsym", ProbeKind::Dlvsym),
    ("dlclose", ProbeKind::Dlclose),
];

const ENTRIES: [(&str, ProbeKind); 6] = [
    ("sigaction", ProbeKind::Sigaction),
    ("kill", ProbeKind::Kill),
    ("ptrace", ProbeKind::Ptrace),
    ("exit", ProbeKind::Exit),
    ("_exit", ProbeKind::ImmediateExit),
    ("__cxa_atexit", ProbeKind::RegisterExitHandler),
];

/// In the loader, and from 2.25 to 2.36 in libc too.
const ERRORS: [(&str, ProbeKind); 2] =
    [("_dl_signal_error", ProbeKind::LoaderError), ("_dl_signal_exception", ProbeKind::LoaderException)];

pub fn is_loader_name(file_name: &str) -> bool {
    file_name.starts_with("ld-linux") || file_name.starts_with("ld-2.") || file_name.starts_with("ld64.so")
}

/// A process's mappings give the name behind the link, which was `libc-2.28.so` until 2.34.
pub fn is_libc_name(file_name: &str) -> bool {
    file_name == LIBC || file_name.starts_with("libc-2.")
}

pub fn is_own_library(file_name: &str) -> bool {
    is_loader_name(file_name) || is_libc_name(file_name) || LIBRARIES.contains(&file_name)
}

pub fn sites(file: &ElfFile, exports: &Exports, source: &dyn CodeSource, code: &Disassembly) -> Vec<Site> {
    let mut sites = Vec::new();
    let is_loader = is_loader_name(exports.soname());
    if is_loader || exports.soname() == LIBC {
        let found = ERRORS.iter().filter_map(|&(name, kind)| Some((name, kind, exports.symbol(name)?)));
        sites.extend(found.map(|(name, kind, address)| Site::entry(name, address, kind.into())));
    }
    if is_loader {
        sites.extend(loader_sites(file, exports, source));
    } else if LIBRARIES.contains(&exports.soname()) {
        for (name, address) in exports.functions() {
            let kind_in =
                |table: &[(&'static str, ProbeKind)]| table.iter().copied().find(|(known, _)| *known == name);
            sites.extend(kind_in(&CALLS).map(|(name, kind)| Site::call(name, address, kind.into())));
            sites.extend(kind_in(&ENTRIES).map(|(name, kind)| Site::entry(name, address, kind.into())));
        }
        sites.extend(exit_handler_sites(exports, code));
    }
    sites
}

/// glibc turns shadow stacks on only if a tunable says so.
pub fn asks_for_shadow_stack(environment: &[u8]) -> bool {
    let mut tunables =
        environment.split(|&byte| byte == 0).filter(|entry| entry.starts_with(b"GLIBC_TUNABLES="));
    tunables.any(|entry| memchr::memmem::find(&entry.to_ascii_lowercase(), b"shstk").is_some())
}

pub const LINK_MAP_HOOK: &str = "_dl_debug_state";

fn loader_sites(file: &ElfFile, exports: &Exports, source: &dyn CodeSource) -> Vec<Site> {
    let hook = exports.exported(LINK_MAP_HOOK);
    let text = file.segments.iter().filter(|segment| segment.is_executable);
    let opens = text.flat_map(|segment| arch::find_open_calls(source, segment.addresses.start)).map(|call| {
        Site::instruction(
            "the search for libraries",
            call.after,
            Probe { kind: ProbeKind::Opened, detail: call.path_argument },
        )
    });
    opens
        .chain(hook.map(|address| Site::entry(LINK_MAP_HOOK, address, ProbeKind::LinkMapChanged.into())))
        .collect()
}

/// Handlers are called through a register, by `__cxa_finalize` and by the unnamed function that `exit` calls.
fn exit_handler_sites(exports: &Exports, code: &Disassembly) -> Vec<Site> {
    const WHAT: &str = "exit handlers";
    let callers = [
        exports.exported("__cxa_finalize"),
        exports.exported("exit").and_then(|exit| code.first_callee(exit)),
    ];
    let calls = callers.into_iter().flatten().flat_map(|function| code.calls_through_registers(function));
    calls
        .flat_map(|call| {
            let before = Probe { kind: ProbeKind::ExitHandlerCall, detail: call.register };
            let after = ProbeKind::ExitHandlerReturn.into();
            [
                Site::instruction(WHAT, call.address, before),
                Site::instruction(WHAT, call.return_address, after),
            ]
        })
        .collect()
}

/// Where the loader keeps each namespace's list of objects, as an address in its file.
#[derive(Clone, Copy, Debug)]
pub struct Namespaces {
    pub first: u64,
    pub stride: u64,
    pub count: u64,
}

/// `_rtld_global` starts with sixteen namespaces, each led by its list, and then their count, which is
/// one in the file. The size of a namespace varies, so it is found from that.
pub fn namespaces(file: &ElfFile, exports: &Exports) -> Option<Namespaces> {
    const COUNT: usize = 16;
    let first = exports.exported("_rtld_global")?;
    let (words, _) = file.bytes_at(first).as_chunks::<8>();
    let fits = |&stride: &usize| {
        words.get(COUNT * stride) == Some(&1u64.to_le_bytes())
            && words[stride..COUNT * stride].iter().all(|word| *word == [0; 8])
    };
    let stride = (8..64).find(fits)?;
    Some(Namespaces { first, stride: 8 * stride as u64, count: COUNT as u64 })
}

/// What `assert`, a fortified function or `malloc` printed before it aborted.
pub fn abort_message(libc: &ElfFile, bias: u64, memory: &dyn Memory) -> Option<Text> {
    const SIZE_FIELD_BYTES: u64 = 4;
    let variable = Exports::of(libc)?.exported("__abort_msg")?;
    let message = memory.word(bias.wrapping_add(variable)).filter(|&pointer| pointer != 0)?;
    Some(memory.text(message.wrapping_add(SIZE_FIELD_BYTES)).as_bytes().trim_ascii().into())
}

/// The text that `dlerror` gives.
pub fn error_text(object: &[u8], message: &[u8], errno: i32) -> Text {
    let reason = (errno != 0).then(|| nix::errno::Errno::from_raw(errno).desc().as_bytes());
    let parts = [object, message].into_iter().filter(|part| !part.is_empty()).chain(reason);
    parts.collect::<Vec<_>>().join(&b": "[..]).as_slice().into()
}
