//! Works out, once for each file, where its probes go.

use std::ops::Range;
use std::rc::Rc;

use ldtrace_model::tables::FileIdentity;
use ldtrace_probes::layout::MAX_WATCHED_NAMES;
use ldtrace_probes::probe::{Probe, ProbeKind};
use ldtrace_probes::runtimes;
use rustc_hash::FxHashMap;

use crate::arch::{CodeSource, Disassembly, Exit, Stubs, Windows};
use crate::elf::{ElfFile, Exports, FrameTables};
use crate::glibc;

/// LeakSanitizer attaches to its own process at exit, which it cannot do while ldtrace is attached.
const LEAK_CHECKER: &str = "__lsan_do_leak_check";

pub struct Site {
    /// How a report names it, if no probe fits.
    what: &'static str,
    address: u64,
    probe: Probe,
    extent: Extent,
}

#[derive(PartialEq, Eq)]
enum Extent {
    Instruction,
    Entry,
    EntryAndExits,
}

impl Site {
    pub fn instruction(what: &'static str, address: u64, probe: Probe) -> Self {
        Self { what, address, probe, extent: Extent::Instruction }
    }

    pub fn entry(what: &'static str, address: u64, probe: Probe) -> Self {
        Self { what, address, probe, extent: Extent::Entry }
    }

    pub fn call(what: &'static str, address: u64, probe: Probe) -> Self {
        Self { what, address, probe, extent: Extent::EntryAndExits }
    }
}

pub struct Plan {
    pub stubs: Stubs,
    pub unprobed: Vec<String>,
    /// Only a loader that can be followed has them.
    pub namespaces: Option<glibc::Namespaces>,
    pub has_leak_checker: bool,
}

impl Plan {
    pub fn for_file(file: &ElfFile) -> Option<Self> {
        let source = FileCode::of(file)?;
        let exports = &source.exports;
        let mut code = Disassembly::new(&source);
        let mut sites = glibc::sites(file, exports, &source, &code);
        sites.extend(runtime_sites(exports));
        let (stubs, unprobed) = place(&sites, &mut code);
        let is_followed = !unprobed.iter().any(|what| what == glibc::LINK_MAP_HOOK);
        Some(Self {
            stubs,
            unprobed,
            namespaces: glibc::namespaces(file, exports).filter(|_| is_followed),
            has_leak_checker: has_leak_checker(file, exports),
        })
    }
}

/// Linked into a program, it exports only the functions of libc that it intercepts.
fn has_leak_checker(file: &ElfFile, exports: &Exports) -> bool {
    let may_intercept = || exports.soname().is_empty() && exports.exported("sigaction").is_some();
    exports.exported(LEAK_CHECKER).is_some()
        || (may_intercept() && memchr::memmem::find(file.bytes(), b"LeakSanitizer").is_some())
}

/// Of aliases, the name that comes first in the runtime's table.
fn runtime_sites(exports: &Exports) -> Vec<Site> {
    let known: FxHashMap<_, _> =
        runtimes::functions().zip(0..).map(|(function, index)| (function.name, index)).collect();
    let mut sites: Vec<_> = exports
        .functions()
        .filter_map(|(name, address)| {
            let (name, &detail) = known.get_key_value(name)?;
            Some(Site::call(name, address, Probe { kind: ProbeKind::Runtime, detail }))
        })
        .collect();
    sites.sort_by_key(|site| (site.address, site.probe));
    sites.dedup_by_key(|site| site.address);
    sites
}

fn place(sites: &[Site], code: &mut Disassembly) -> (Stubs, Vec<String>) {
    let exits: Vec<_> = sites.iter().map(|site| code.add_function(site.address)).collect();
    let mut windows = Windows::new(code);
    let mut unprobed = Vec::new();
    for (site, exits) in sites.iter().zip(exits) {
        let address = if site.extent == Extent::Instruction {
            site.address
        } else {
            code.first_instruction(site.address)
        };
        let Some(exits) = exits.filter(|_| windows.place(address, site.probe)) else {
            unprobed.push(site.what.to_owned());
            continue;
        };
        // A function that is nothing but a return or a jump has its entry probe there instead.
        let mut misses = |exit: &&Exit| match **exit {
            Exit::Return(at) => at != address && !windows.place(at, ProbeKind::Return.into()),
            Exit::TailJump(at) => at != address && !windows.place(at, ProbeKind::TailJump.into()),
        };
        if site.extent == Extent::EntryAndExits && exits.iter().filter(&mut misses).count() > 0 {
            unprobed.push(format!("the return of {}", site.what));
        }
    }
    unprobed.dedup();
    (Stubs::generate(&windows), unprobed)
}

#[derive(Default)]
pub struct Plans(FxHashMap<FileIdentity, Option<Rc<Plan>>>);

impl Plans {
    pub fn for_file(&mut self, file: &ElfFile) -> Option<Rc<Plan>> {
        self.0.entry(file.identity).or_insert_with(|| Plan::for_file(file).map(Rc::new)).clone()
    }
}

/// The recorder asks for a stop only at objects that define one of these.
pub(super) fn watched_name_hashes() -> [u32; MAX_WATCHED_NAMES] {
    let names = runtimes::functions()
        .map(|function| function.name)
        .chain(glibc::TELLTALE_NAMES)
        .chain([LEAK_CHECKER]);
    let mut hashes = [0; MAX_WATCHED_NAMES];
    for (index, name) in names.enumerate() {
        hashes[index] = object::elf::gnu_hash(name.as_bytes());
    }
    hashes
}

pub struct FileCode<'a> {
    file: &'a ElfFile,
    exports: Exports<'a>,
    frames: Option<FrameTables<'a>>,
}

impl<'a> FileCode<'a> {
    pub fn of(file: &'a ElfFile) -> Option<Self> {
        Some(Self { file, exports: Exports::of(file)?, frames: FrameTables::of(file) })
    }
}

impl CodeSource for FileCode<'_> {
    fn bytes_at(&self, address: u64) -> &[u8] {
        self.file.bytes_at(address)
    }

    fn is_code(&self, address: u64) -> bool {
        self.file.segment_at(address).is_some_and(|segment| segment.is_executable)
    }

    fn function_at(&self, address: u64) -> Option<Range<u64>> {
        self.frames.as_ref()?.function_at(address)
    }

    fn own_function_behind(&self, slot: u64) -> Option<u64> {
        self.exports.own_function_behind(slot)
    }
}
