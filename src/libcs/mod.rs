//! What ldtrace knows of each libc from the outside. To add one, describe it in a file here and list it in [`LIBCS`].
//!
//! Nothing here depends on a version number, which distributions' backports make meaningless.

pub mod glibc;
mod musl;

use ldtrace_model::tables::Library;
use ldtrace_probes::layout::Loader;
use ldtrace_probes::probe::ProbeKind;

use crate::arch::{self, CodeSource, Disassembly};
use crate::elf::Linkage;
use crate::inject::Site;
use crate::load_error::LoadError;
use crate::symbols::Names;

const LIBCS: [&Libc; 2] = [&glibc::GLIBC, &musl::MUSL];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Search {
    /// The RPATH of each library that led to the request, `LD_LIBRARY_PATH`, and the asker's RUNPATH.
    RpathFirst,
    /// `LD_LIBRARY_PATH`, then the RPATH or RUNPATH of each that led to it. For `dlopen` that is only the program.
    VariableFirst,
}

pub struct Libc {
    pub name: &'static str,
    /// Whether `dlclose` does.
    pub unloads: bool,
    pub search: Search,
    /// Where the search ends.
    pub default_folders: &'static str,
    /// For libraries that are opened after start-up.
    pub has_spare_static_tls: bool,
    /// Whether the call of a function that `RTLD_LAZY` left unbound ends in a message, rather than a wild jump.
    pub checks_lazy_calls: bool,
    /// Whether a file of this name is where the loader looks up those folders.
    is_own_list: fn(&str) -> bool,
    /// For messages that are worded unlike glibc's.
    parse_error: fn(&str) -> Option<LoadError<'_>>,
    /// These three take a file's name, as the loader or the process's mappings give it.
    is_loader_name: fn(&str) -> bool,
    is_libc_name: fn(&str) -> bool,
    is_own_library: fn(&str) -> bool,
    /// Beyond [`CALLS`] and [`ENTRIES`].
    own_entries: &'static Functions,
    lacks_unwind_tables: fn(&Linkage) -> bool,
    /// None in a file that is not one of its own.
    sites: fn(&Linkage, &dyn CodeSource, &Disassembly) -> Vec<Site>,
    /// `main` often has no symbol, but libc passes this place between the last constructor and it.
    before_main: fn(&Linkage) -> Option<Site>,
    /// If the file is its loader, and is laid out in a way that can be told for certain.
    loader: fn(&Linkage) -> Option<Loader>,
}

/// Every library of a libc that has probes defines one of these.
pub const TELLTALE_NAMES: [&str; 2] = ["dlopen", "sigaction"];

/// A loader cannot be followed without the probes of this name.
pub const LINK_MAP_HOOK: &str = "_dl_debug_state";
const BEFORE_MAIN: &str = "the call of main";
const SEARCH: &str = "the search for libraries";
const MESSAGES: &str = "the loader's messages";
const EXIT_HANDLERS: &str = "exit handlers";

type Functions = [(&'static str, ProbeKind)];

/// Of every libc. Their results are recorded too.
const CALLS: &Functions = &[
    ("fork", ProbeKind::Fork),
    ("dlopen", ProbeKind::Dlopen),
    ("dlmopen", ProbeKind::Dlmopen),
    ("dlsym", ProbeKind::Dlsym),
    ("dlvsym", ProbeKind::Dlvsym),
    ("dlclose", ProbeKind::Dlclose),
];

const ENTRIES: &Functions = &[
    ("raise", ProbeKind::Raise),
    ("write", ProbeKind::Write),
    ("setenv", ProbeKind::Setenv),
    ("unsetenv", ProbeKind::Unsetenv),
    ("putenv", ProbeKind::Putenv),
    ("pthread_create", ProbeKind::CreateThread),
    ("sigaction", ProbeKind::Sigaction),
    ("kill", ProbeKind::Kill),
    ("ptrace", ProbeKind::Ptrace),
    ("execve", ProbeKind::Exec),
    ("execveat", ProbeKind::ExecAt),
    ("fexecve", ProbeKind::ExecDescriptor),
    ("prctl", ProbeKind::Prctl),
    ("syscall", ProbeKind::SystemCall),
    ("exit", ProbeKind::Exit),
    ("_exit", ProbeKind::ImmediateExit),
    ("__cxa_atexit", ProbeKind::RegisterExitHandler),
];

/// The one that a file was linked against.
pub fn needed_by(library: &Library, names: &dyn Names) -> Option<&'static Libc> {
    let links = names.links(library)?;
    LIBCS.into_iter().find(|libc| links.needed.iter().any(|needed| (libc.is_libc_name)(needed)))
}

pub fn of_program(program: Option<&Library>, names: &dyn Names) -> &'static Libc {
    program.and_then(|program| needed_by(program, names)).unwrap_or(&glibc::GLIBC)
}

pub fn parse_error(message: &str) -> Option<LoadError<'_>> {
    LIBCS.iter().find_map(|libc| (libc.parse_error)(message))
}

pub fn is_list_of_folders(file_name: &str) -> bool {
    LIBCS.iter().any(|libc| (libc.is_own_list)(file_name))
}

pub fn is_loader_name(file_name: &str) -> bool {
    LIBCS.iter().any(|libc| (libc.is_loader_name)(file_name))
}

pub fn is_libc_name(file_name: &str) -> bool {
    LIBCS.iter().any(|libc| (libc.is_libc_name)(file_name))
}

pub fn is_own_library(file_name: &str) -> bool {
    LIBCS.iter().any(|libc| (libc.is_own_library)(file_name))
}

/// Like libc, these abort or fault on behalf of whoever called them.
pub fn is_language_runtime(file_name: &str) -> bool {
    const PREFIXES: [&str; 7] =
        ["libstdc++", "libc++", "libgcc_s", "libunwind", "libgfortran", "libm.so", "linux-vdso"];
    PREFIXES.iter().any(|prefix| file_name.starts_with(prefix))
}

pub fn lacks_unwind_tables(linkage: &Linkage) -> bool {
    LIBCS.iter().any(|libc| (libc.lacks_unwind_tables)(linkage))
}

pub fn sites(linkage: &Linkage, source: &dyn CodeSource, code: &Disassembly) -> Vec<Site> {
    LIBCS.iter().flat_map(|libc| (libc.sites)(linkage, source, code)).collect()
}

pub fn before_main(linkage: &Linkage) -> Option<Site> {
    LIBCS.iter().find_map(|libc| (libc.before_main)(linkage))
}

pub fn loader(linkage: &Linkage) -> Option<Loader> {
    LIBCS.iter().find_map(|libc| (libc.loader)(linkage))
}

/// Whether a missing probe at this place may let a `dlopen` or `dlclose` go unseen.
pub fn affects_handle_counts(what: &str) -> bool {
    let mut entries = ENTRIES.iter().chain(LIBCS.iter().flat_map(|libc| libc.own_entries));
    !entries.any(|(name, _)| *name == what)
        && !["fork", "execve", BEFORE_MAIN].iter().any(|name| what.ends_with(name))
}

/// The probes of [`CALLS`], [`ENTRIES`] and a libc's `own_entries`, at each definition that `is_wanted`.
fn function_sites(
    linkage: &Linkage,
    own_entries: &Functions,
    is_wanted: impl Fn(&[u8]) -> bool,
) -> Vec<Site> {
    let mut sites = Vec::new();
    // A lookup by name would give only the newest version of each.
    for (name, definition) in linkage.definitions().filter(|(name, _)| is_wanted(name)) {
        let kind_in = |table: &Functions| table.iter().copied().find(|(known, _)| known.as_bytes() == name);
        let entry = kind_in(ENTRIES).or_else(|| kind_in(own_entries));
        sites.extend(kind_in(CALLS).map(|(name, kind)| Site::call(name, definition.address, kind.into())));
        sites.extend(entry.map(|(name, kind)| Site::entry(name, definition.address, kind.into())));
    }
    sites
}

fn failed_exec_sites(linkage: &Linkage, source: &dyn CodeSource) -> impl Iterator<Item = Site> {
    let execve = linkage.address_of("execve").and_then(|address| source.function_at(address));
    let failures =
        execve.into_iter().flat_map(|code| arch::find_system_calls(source, code, libc::SYS_execve));
    failures.map(|after| Site::instruction("execve", after, ProbeKind::ExecFailed.into()))
}
