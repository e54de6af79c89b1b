//! musl, whose one file is both loader and libc.
//!
//! Distributions ship it stripped and without unwind tables, so its private functions are found by what its
//! exported ones call. Its functions are not padded, so an empty one is probed where it is called.

use ldtrace_probes::layout::{Loader, LoaderFamily, PRESERVED_REGISTERS};
use ldtrace_probes::probe::{Probe, ProbeKind};
use rustc_hash::FxHashSet;

use super::{BEFORE_MAIN, EXIT_HANDLERS, Functions, LINK_MAP_HOOK, Libc, MESSAGES, SEARCH, Search};
use crate::arch::{self, CodeSource, Disassembly, Flow, Move, Outline, Step};
use crate::elf::{FileCode, Linkage};
use crate::inject::Site;
use crate::load_error::LoadError;

pub(super) const MUSL: Libc = Libc {
    name: "musl",
    unloads: false,
    search: Search::VariableFirst,
    default_folders: "the system's folders",
    has_spare_static_tls: false,
    checks_lazy_calls: false,
    is_own_list: |file_name| file_name.starts_with("ld-musl-") && file_name.ends_with(".path"),
    parse_error,
    is_loader_name: is_own_library,
    is_libc_name: is_own_library,
    is_own_library,
    own_entries: ENTRIES,
    lacks_unwind_tables: is_musl,
    sites,
    before_main,
    loader,
};

/// The last stage of the loader's start-up, which it looks up by name.
const START_UP: &str = "__dls3";
/// `dlopen`, `load_library`, `path_open`, and one to spare.
const SEARCH_DEPTH: usize = 4;

/// Thread keys are left out: they matter only if a library can be unloaded.
const ENTRIES: &Functions = &[
    ("_Exit", ProbeKind::ImmediateExit),
    ("pthread_exit", ProbeKind::RoutineEnd),
    ("pthread_atfork", ProbeKind::RegisterUnownedForkHandlers),
];

/// The link is `ld-musl-ARCH.so.1`, and the file or its soname may be either of the others.
fn is_own_library(file_name: &str) -> bool {
    file_name.starts_with("ld-musl-") || file_name.starts_with("libc.musl-") || file_name == "libc.so"
}

fn is_musl(linkage: &Linkage) -> bool {
    linkage.defines(START_UP)
}

fn parse_error(message: &str) -> Option<LoadError<'_>> {
    if let Some(symbol) = message.strip_prefix("Symbol not found: ") {
        return Some(LoadError::UndefinedSymbol { referrer: "", symbol, version: None });
    }
    if let Some(library) =
        message.strip_prefix("Library ").and_then(|it| it.strip_suffix(" is not already loaded"))
    {
        return Some(LoadError::Missing { library });
    }
    if let Some(rest) = message.strip_prefix("Error loading shared library ") {
        let (library, reason) =
            rest.rsplit_once(" (needed by ").map_or(rest, |(own, _)| own).rsplit_once(": ")?;
        let is_missing = reason == "No such file or directory";
        return Some(if is_missing {
            LoadError::Missing { library }
        } else {
            LoadError::Unusable { library, reason }
        });
    }
    let (library, reason) = message.strip_prefix("Error relocating ")?.split_once(": ")?;
    if let Some((_, library)) = reason.split_once("initial-exec TLS resolves to dynamic definition in ") {
        return Some(LoadError::NoStaticTls { library });
    }
    Some(match reason.strip_suffix(": symbol not found") {
        Some(symbol) => LoadError::UndefinedSymbol { referrer: library, symbol, version: None },
        None => LoadError::Unusable { library, reason },
    })
}

struct Code<'a> {
    linkage: &'a Linkage<'a>,
    source: FileCode<'a>,
    outline: &'a Outline,
    exported: FxHashSet<u64>,
}

fn only<T>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut items = items.into_iter();
    items.next().filter(|_| items.next().is_none())
}

impl<'a> Code<'a> {
    fn of(linkage: &'a Linkage) -> Option<Self> {
        let outline = is_musl(linkage).then(|| linkage.file.outline())??;
        let exported = linkage.definitions().map(|(_, definition)| definition.address).collect();
        Some(Self { linkage, source: FileCode::of(linkage.file), outline, exported })
    }

    fn steps(&self, function: u64) -> Vec<Step> {
        self.outline.steps(&self.source, function)
    }

    fn steps_of(&self, name: &str) -> Vec<Step> {
        self.linkage.address_of(name).map(|function| self.steps(function)).unwrap_or_default()
    }

    fn calls(&self, steps: Vec<Step>, callee: &str) -> impl Iterator<Item = Step> + use<> {
        let callee = self.linkage.address_of(callee);
        steps.into_iter().filter(move |step| callee.is_some() && step.callee == callee)
    }

    /// The one function whose address this one takes.
    fn passed_by(&self, name: &str) -> Option<u64> {
        let is_function =
            |&address: &u64| self.outline.function_at(address).is_some_and(|it| it.start == address);
        only(Flow::new(&self.source, self.linkage.address_of(name)?)?.slots_used().filter(is_function))
    }

    fn variables_read_by(&self, function: u64) -> Option<FxHashSet<u64>> {
        Some(Flow::new(&self.source, function)?.variables_read().collect())
    }

    fn link_map_sites(&self) -> Option<Vec<Site>> {
        let mut sites = Vec::new();
        // The detail tells start-up, which has no call to say that a change begins.
        for (function, detail) in [("dlopen", 0), (START_UP, 1)] {
            let mut calls = self.calls(self.steps_of(function), LINK_MAP_HOOK).peekable();
            calls.peek()?;
            let probe = Probe { kind: ProbeKind::LinkMapChanged, detail };
            sites.extend(calls.map(|call| Site::instruction(LINK_MAP_HOOK, call.address, probe)));
        }
        Some(sites)
    }

    /// Around each call of `open` in the private functions below `dlopen`.
    fn search_sites(&self) -> Vec<Site> {
        let mut functions = Vec::from_iter(self.linkage.address_of("dlopen"));
        for _ in 1..SEARCH_DEPTH {
            let callees =
                functions.iter().flat_map(|&function| self.steps(function)).filter_map(|step| step.callee);
            functions.extend(callees.filter(|callee| !self.exported.contains(callee)).collect::<Vec<_>>());
            functions.sort_unstable();
            functions.dedup();
        }
        let calls = functions.iter().flat_map(|&function| self.calls(self.steps(function), "open"));
        let sites = calls.flat_map(|call| {
            [(call.address, ProbeKind::Opening), (call.next, ProbeKind::OpenReturned)]
                .map(|(address, kind)| Site::instruction(SEARCH, address, kind.into()))
        });
        sites.collect()
    }

    /// An error is measured and then printed, by the only private function that does so. That stores it in the
    /// thread's control block, in the one field that `dlerror` loads.
    fn error_site(&self) -> Option<Site> {
        let callers: Vec<_> = self.outline.callers_of(self.linkage.address_of("vsnprintf")?).collect();
        let twice = callers.chunk_by(u64::eq).filter(|calls| calls.len() == 2).map(|calls| calls[0]);
        let function = only(twice.filter(|function| !self.exported.contains(function)))?;
        let moves =
            |steps: Vec<Step>| steps.into_iter().filter_map(|it| Some((it.address, it.moves(&self.source)?)));
        let loads = moves(self.steps_of("dlerror")).filter(|(_, it)| matches!(it, Move::LoadField(_)));
        let (_, load) = only(loads)?;
        only(moves(self.steps(function)).filter_map(|(address, it)| match it {
            Move::StoreField(field, detail) if load == Move::LoadField(field) => {
                Some(Site::instruction(MESSAGES, address, Probe { kind: ProbeKind::ErrorPrinted, detail }))
            }
            _ => None,
        }))
    }

    /// Too few bytes lead from the unlocking of the list to the call of a handler, so the probe is before both,
    /// where the handler and its argument are in preserved registers.
    fn exit_handler_sites(&self, disassembly: &Disassembly) -> Option<[Site; 2]> {
        let function = disassembly.first_callee(self.linkage.address_of("exit")?)?;
        let call = only(disassembly.calls_through_registers(function))?;
        let steps = self.steps(function);
        let [.., unlock, copy] = steps[..steps.partition_point(|step| step.address < call.address)] else {
            return None;
        };
        let Move::Register { to, from: argument } = copy.moves(&self.source)? else { return None };
        let are_preserved = [call.register, argument].iter().all(|it| PRESERVED_REGISTERS.contains(it));
        unlock.callee.filter(|_| are_preserved && arch::MACHINE.arguments.first() == Some(&to))?;
        let before = Probe {
            kind: ProbeKind::ExitHandlerChosen,
            detail: u16::from_le_bytes([call.register as u8, argument as u8]),
        };
        let probes = [(unlock.address, before), (call.return_address, ProbeKind::ExitHandlerReturn.into())];
        Some(probes.map(|(address, probe)| Site::instruction(EXIT_HANDLERS, address, probe)))
    }

    /// Streams, and with them the loader at start-up, make the system call themselves.
    fn output_site(&self) -> Option<Site> {
        let steps = self.steps(self.passed_by("vdprintf")?);
        let call = only(steps.iter().filter(|step| step.is_system_call))?;
        Some(Site::instruction(MESSAGES, call.address, ProbeKind::StreamOutput.into()))
    }
}

fn sites(linkage: &Linkage, source: &dyn CodeSource, disassembly: &Disassembly) -> Vec<Site> {
    let Some(code) = Code::of(linkage) else { return Vec::new() };
    // `_exit` only calls `_Exit`, which `exit` does too.
    let mut sites = super::function_sites(linkage, ENTRIES, |name| name != b"_exit");
    sites.extend(super::failed_exec_sites(linkage, source));
    sites.extend(Site::or_lost(EXIT_HANDLERS, code.exit_handler_sites(disassembly).into_iter().flatten()));
    sites.extend(Site::or_lost(LINK_MAP_HOOK, code.link_map_sites().unwrap_or_default()));
    sites.extend(Site::or_lost(SEARCH, code.search_sites()));
    sites.extend(Site::or_lost(MESSAGES, code.error_site()));
    sites.extend(Site::or_lost(MESSAGES, code.output_site()));
    sites
}

/// The second stage of `__libc_start_main` makes one call for the constructors, and then calls `main`.
fn before_main(linkage: &Linkage) -> Option<Site> {
    let code = Code::of(linkage)?;
    let steps = code.steps(code.passed_by("__libc_start_main")?);
    let constructors = steps.iter().find(|step| step.callee.is_some())?;
    Some(Site::instruction(BEFORE_MAIN, constructors.next, Probe { kind: ProbeKind::BeforeMain, detail: 1 }))
}

/// The list that debuggers use is empty until start-up has succeeded. The head of the loader's own is the one
/// variable that both `dl_iterate_phdr` and the check of a handle read.
fn loader(linkage: &Linkage) -> Option<Loader> {
    let code = Code::of(linkage)?;
    let check = only(code.steps_of("dlclose").iter().filter_map(|step| step.jump_target.or(step.callee)))?;
    let read = code.variables_read_by(linkage.address_of("dl_iterate_phdr")?)?;
    let head = *only(read.intersection(&code.variables_read_by(check)?))?;
    Some(Loader {
        family: LoaderFamily::Musl as u64,
        bias: 0,
        first_namespace: head,
        namespace_stride: 0,
        namespace_count: 1,
        errno_location: linkage.address_of("__errno_location")?,
        exit_wrapper: code.passed_by("atexit")?,
    })
}
