//! glibc: where to probe it, and how to read it.

use ldtrace_model::Text;
use ldtrace_probes::layout::{Loader, LoaderFamily};
use ldtrace_probes::probe::{Probe, ProbeKind};

use super::{BEFORE_MAIN, EXIT_HANDLERS, Functions, LINK_MAP_HOOK, Libc, MESSAGES, SEARCH, Search};
use crate::arch::{self, CodeSource, Disassembly};
use crate::elf::{ElfFile, Exports, Linkage};
use crate::inject::Site;
use crate::memory::Memory;

pub(super) const GLIBC: Libc = Libc {
    name: "glibc",
    unloads: true,
    search: Search::RpathFirst,
    default_folders: "ld.so.cache and the system's folders",
    has_spare_static_tls: true,
    checks_lazy_calls: true,
    is_own_list: |file_name| file_name == "ld.so.cache",
    parse_error: |_| None,
    is_loader_name,
    is_libc_name,
    is_own_library,
    own_entries: ENTRIES,
    lacks_unwind_tables: |_| false,
    sites,
    before_main,
    loader,
};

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

fn is_own_library(file_name: &str) -> bool {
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
    if is_loader {
        return Site::or_lost(MESSAGES, errors).into_iter().chain(loader_sites(linkage, source)).collect();
    }
    let mut sites: Vec<_> = errors.collect();
    if LIBRARIES.contains(&soname) {
        // Before 2.34 libpthread's `fork` only jumps to libc's.
        sites.extend(super::function_sites(linkage, ENTRIES, |name| name != b"fork" || soname == LIBC));
    }
    if soname == LIBC {
        sites.extend(super::failed_exec_sites(linkage, source).chain(exit_handler_sites(linkage, code)));
    }
    sites
}

fn before_main(linkage: &Linkage) -> Option<Site> {
    let address = linkage.address_of("_setjmp").filter(|_| linkage.soname() == Some(LIBC))?;
    Some(Site::entry(BEFORE_MAIN, address, ProbeKind::BeforeMain.into()))
}

/// The function that a program called, if this one waits for it with no timeout. A tail call leaves no frame of it.
pub fn public_name_of_wait(function: &str) -> &str {
    match function {
        "__pthread_clockjoin_ex" | "__pthread_timedjoin_ex" => "pthread_join",
        "__pthread_mutex_lock_full" => "pthread_mutex_lock",
        "__pthread_once_slow" => "pthread_once",
        "__new_sem_wait_slow" | "__new_sem_wait_slow64" => "sem_wait",
        _ => function,
    }
}

/// glibc turns shadow stacks on only if a tunable says so.
pub fn asks_for_shadow_stack(environment: &[u8]) -> bool {
    let mut tunables =
        environment.split(|&byte| byte == 0).filter(|entry| entry.starts_with(b"GLIBC_TUNABLES="));
    tunables.any(|entry| memchr::memmem::find(&entry.to_ascii_lowercase(), b"shstk").is_some())
}

fn loader_sites(linkage: &Linkage, source: &dyn CodeSource) -> impl Iterator<Item = Site> {
    let after_calls = |what: &'static str, number, probe| {
        let text = linkage.file.segments.iter().filter(|segment| segment.is_executable);
        let calls =
            text.flat_map(move |segment| arch::find_system_calls(source, segment.addresses.clone(), number));
        calls.map(move |after| Site::instruction(what, after, probe))
    };
    let opens = (arch::OPEN_CALLS.iter())
        .flat_map(|&(number, detail)| after_calls(SEARCH, number, Probe { kind: ProbeKind::Opened, detail }));
    let hook = linkage.address_of(LINK_MAP_HOOK);
    let hook = hook.map(|address| Site::entry(LINK_MAP_HOOK, address, ProbeKind::LinkMapChanged.into()));
    let output = after_calls(MESSAGES, libc::SYS_writev, ProbeKind::LoaderOutput.into());
    [Site::or_lost(SEARCH, opens), Site::or_lost(MESSAGES, output), Site::or_lost(LINK_MAP_HOOK, hook)]
        .into_iter()
        .flatten()
}

/// Handlers are called through a register, by `__cxa_finalize` and by the unnamed function that `exit` calls first.
fn exit_handler_sites(linkage: &Linkage, code: &Disassembly) -> Vec<Site> {
    let callers = [
        linkage.address_of("__cxa_finalize"),
        linkage.address_of("exit").and_then(|exit| code.first_callee(exit)),
    ];
    let calls = callers.into_iter().flatten().flat_map(|function| code.calls_through_registers(function));
    let sites = calls.flat_map(|call| {
        let before = Probe { kind: ProbeKind::ExitHandlerCall, detail: call.register };
        [(call.address, before), (call.return_address, ProbeKind::ExitHandlerReturn.into())]
    });
    Site::or_lost(
        EXIT_HANDLERS,
        sites.map(|(address, probe)| Site::instruction(EXIT_HANDLERS, address, probe)),
    )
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
    // The standard library has `strerror`'s words, and adds the number to them.
    let described = (errno != 0).then(|| std::io::Error::from_raw_os_error(errno).to_string());
    let reason = described.as_ref().and_then(|text| text.split(" (os error").next()).map(str::as_bytes);
    let parts = [object, message].into_iter().filter(|part| !part.is_empty()).chain(reason);
    parts.collect::<Vec<_>>().join(&b": "[..]).as_slice().into()
}
