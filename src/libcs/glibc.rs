//! glibc: where to probe it, and how to read it.

use ldtrace_model::Text;
use ldtrace_probes::layout::{Loader, LoaderFamily};
use ldtrace_probes::probe::{Probe, ProbeKind};

use super::{BEFORE_MAIN, EXIT_HANDLERS, Functions, LINK_MAP_HOOK, Libc, MESSAGES, SEARCH};
use crate::arch::{self, CodeSource, Disassembly};
use crate::elf::{ElfFile, Exports, Linkage};
use crate::inject::Site;
use crate::memory::Memory;

pub(super) const GLIBC: Libc =
    Libc { is_loader_name, is_libc_name, is_own_library, own_entries: ENTRIES, sites, before_main, loader };

const LIBC: &str = "libc.so.6";
/// Before 2.34 the probed functions are spread over these. Wrappers in other libraries lead here anyway.
const LIBRARIES: [&str; 3] = [LIBC, "libdl.so.2", "libpthread.so.0"];

const ENTRIES: &Functions = &[
    // A thread calls these once its routine is over; 2.17 has only the second.
    ("__call_tls_dtors", ProbeKind::RoutineEnd),
    ("__libc_thread_freeres", ProbeKind::RoutineEnd),
    ("pthread_key_create", ProbeKind::CreateThreadKey),
    ("pthread_key_delete", ProbeKind::DeleteThreadKey),
    ("__register_atfork", ProbeKind::RegisterForkHandlers),
    ("on_exit", ProbeKind::RegisterOnExit),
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

fn sites(linkage: &Linkage, source: &dyn CodeSource, code: &Disassembly) -> Vec<Site> {
    let soname = linkage.soname().unwrap_or_default();
    let is_loader = is_loader_name(soname);
    // Before 2.25 the loader keeps them to itself.
    let private = |name| is_loader.then(|| Exports::of(linkage.file)?.symbol(name)).flatten();
    let errors = ERRORS.iter().filter(|_| is_loader || soname == LIBC).filter_map(|&(name, kind)| {
        Some(Site::entry(name, linkage.address_of(name).or_else(|| private(name))?, kind.into()))
    });
    let mut sites: Vec<_> = errors.collect();
    if is_loader {
        sites.extend(loader_sites(linkage, source));
    } else if LIBRARIES.contains(&soname) {
        // Before 2.34 libpthread's `fork` only jumps to libc's.
        sites.extend(super::function_sites(linkage, ENTRIES, |name| name != b"fork" || soname == LIBC));
        let execve = linkage.address_of("execve").and_then(|address| source.function_at(address));
        let failures =
            execve.into_iter().flat_map(|code| arch::find_system_calls(source, code, libc::SYS_execve));
        sites.extend(failures.map(|after| Site::instruction("execve", after, ProbeKind::ExecFailed.into())));
        sites.extend(exit_handler_sites(linkage, code));
    }
    sites
}

fn before_main(linkage: &Linkage) -> Option<Site> {
    let address = linkage.address_of("_setjmp").filter(|_| linkage.soname() == Some(LIBC))?;
    Some(Site::entry(BEFORE_MAIN, address, ProbeKind::BeforeMain.into()))
}

/// glibc turns shadow stacks on only if a tunable says so.
pub fn asks_for_shadow_stack(environment: &[u8]) -> bool {
    let mut tunables =
        environment.split(|&byte| byte == 0).filter(|entry| entry.starts_with(b"GLIBC_TUNABLES="));
    tunables.any(|entry| memchr::memmem::find(&entry.to_ascii_lowercase(), b"shstk").is_some())
}

fn loader_sites(linkage: &Linkage, source: &dyn CodeSource) -> Vec<Site> {
    let opens = arch::OPEN_CALLS
        .iter()
        .map(|&(number, detail)| (SEARCH, number, Probe { kind: ProbeKind::Opened, detail }));
    let wanted = opens.chain([(MESSAGES, libc::SYS_writev, ProbeKind::LoaderOutput.into())]);
    let hook = linkage.address_of(LINK_MAP_HOOK);
    let text = linkage.file.segments.iter().filter(|segment| segment.is_executable);
    let system_calls = text.flat_map(|segment| {
        wanted.clone().flat_map(|(what, number, probe)| {
            let calls = arch::find_system_calls(source, segment.addresses.clone(), number);
            calls.into_iter().map(move |after| Site::instruction(what, after, probe))
        })
    });
    system_calls
        .chain(hook.map(|address| Site::entry(LINK_MAP_HOOK, address, ProbeKind::LinkMapChanged.into())))
        .collect()
}

/// Handlers are called through a register, by `__cxa_finalize` and by the unnamed function that `exit` calls.
fn exit_handler_sites(linkage: &Linkage, code: &Disassembly) -> Vec<Site> {
    let callers = [
        linkage.address_of("__cxa_finalize"),
        linkage.address_of("exit").and_then(|exit| code.first_callee(exit)),
    ];
    let calls = callers.into_iter().flatten().flat_map(|function| code.calls_through_registers(function));
    calls
        .flat_map(|call| {
            let before = Probe { kind: ProbeKind::ExitHandlerCall, detail: call.register };
            let after = ProbeKind::ExitHandlerReturn.into();
            [
                Site::instruction(EXIT_HANDLERS, call.address, before),
                Site::instruction(EXIT_HANDLERS, call.return_address, after),
            ]
        })
        .collect()
}

/// `_rtld_global` starts with sixteen namespaces, each led by its list, and then their count, which is
/// one in the file. The size of a namespace varies, so it is found from that.
fn loader(linkage: &Linkage) -> Option<Loader> {
    const COUNT: usize = 16;
    let first = linkage.address_of("_rtld_global")?;
    let (words, _) = linkage.file.bytes_at(first).as_chunks::<8>();
    let fits = |&stride: &usize| {
        words.get(COUNT * stride) == Some(&1u64.to_le_bytes())
            && words[stride..COUNT * stride].iter().all(|word| *word == [0; 8])
    };
    let stride = (8..64).find(fits)?;
    Some(Loader {
        family: LoaderFamily::Glibc as u64,
        first_namespace: first,
        namespace_stride: 8 * stride as u64,
        namespace_count: COUNT as u64,
        ..Loader::default()
    })
}

/// What `assert`, a fortified function or `malloc` printed before it aborted.
pub fn abort_message(libc: &ElfFile, bias: u64, memory: &dyn Memory) -> Option<Text> {
    const SIZE_FIELD_BYTES: u64 = 4;
    let variable = Linkage::of(libc)?.address_of("__abort_msg")?;
    let message = memory.word(bias.wrapping_add(variable)).filter(|&pointer| pointer != 0)?;
    Some(memory.text(message.wrapping_add(SIZE_FIELD_BYTES)).as_bytes().trim_ascii().into())
}

/// The text that `dlerror` gives.
pub fn error_text(object: &[u8], message: &[u8], errno: i32) -> Text {
    let reason = (errno != 0).then(|| nix::errno::Errno::from_raw(errno).desc().as_bytes());
    let parts = [object, message].into_iter().filter(|part| !part.is_empty()).chain(reason);
    parts.collect::<Vec<_>>().join(&b": "[..]).as_slice().into()
}
