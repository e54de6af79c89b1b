//! Works out where a file's probes go.

use ldtrace_probes::layout::{Loader, MAX_WATCHED_NAMES};
use ldtrace_probes::probe::{Probe, ProbeKind};
use ldtrace_probes::python::Layout;
use ldtrace_probes::{interfaces, runtimes};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::{Until, Wishes};
use crate::arch::{Disassembly, Exit, Stubs, Windows};
use crate::elf::{ElfFile, FileCode, Linkage};
use crate::inspect::python;
use crate::libcs;

/// LeakSanitizer attaches to its own process at exit, which it cannot do while ldtrace is attached.
const LEAK_CHECKER: &str = "__lsan_do_leak_check";

const NOWHERE: u64 = u64::MAX;

pub struct Site {
    /// How a report names it, if no probe fits.
    what: String,
    address: u64,
    probe: Probe,
    extent: Extent,
}

#[derive(PartialEq, Eq)]
enum Extent {
    Instruction,
    Entry,
    /// The process is let go if such a function succeeds.
    EntryAndExits {
        is_milestone: bool,
    },
}

impl Site {
    pub fn instruction(what: &str, address: u64, probe: Probe) -> Self {
        Self { what: what.to_owned(), address, probe, extent: Extent::Instruction }
    }

    pub fn entry(what: &str, address: u64, probe: Probe) -> Self {
        Self { what: what.to_owned(), address, probe, extent: Extent::Entry }
    }

    /// Those that were found, or else one that is reported as not placed.
    pub fn or_lost(what: &str, found: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut sites = Vec::from_iter(found);
        sites.extend(sites.is_empty().then(|| Self::instruction(what, NOWHERE, ProbeKind::TailJump.into())));
        sites
    }

    pub fn call(what: &str, address: u64, probe: Probe) -> Self {
        Self { what: what.to_owned(), address, probe, extent: Extent::EntryAndExits { is_milestone: false } }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub stubs: Stubs,
    pub unprobed: Vec<String>,
    /// Only a loader that can be followed has one.
    #[serde(with = "as_bytes")]
    pub loader: Option<Loader>,
    pub has_leak_checker: bool,
    #[serde(with = "as_bytes")]
    pub python: Option<Layout>,
    /// Which of the runtimes that a process should have once it is.
    pub singleton: Option<usize>,
    /// The user's probes that name this file, but no function in it.
    pub missing: Vec<String>,
}

impl Plan {
    pub fn for_file(file: &ElfFile, wishes: &Wishes) -> Option<Self> {
        let (source, linkage) = (FileCode::of(file), Linkage::of(file)?);
        let soname = linkage.soname().unwrap_or_default();
        let mut code = Disassembly::new(&source);
        let mut sites = runtime_sites(&linkage, wishes.until);
        sites.extend(libcs::sites(&linkage, &source, &code));
        sites.extend(
            wishes.until.filter(|&until| until == Until::Main).and_then(|_| libcs::before_main(&linkage)),
        );
        let mut missing = Vec::new();
        for (probe, detail) in wishes.probes.iter().zip(0..).filter(|(probe, _)| probe.is_in(file, soname)) {
            let addresses = probe.addresses(file);
            missing.extend(addresses.is_empty().then(|| probe.function.clone()));
            let site =
                |address| Site::call(&probe.function, address, Probe { kind: ProbeKind::User, detail });
            sites.extend(addresses.into_iter().map(site));
        }
        // Of aliases, and of one function's versions, the first.
        let mut seen = FxHashSet::default();
        sites.retain(|site| {
            site.address == NOWHERE || seen.insert((site.address, site.extent == Extent::Instruction))
        });

        let (stubs, unprobed) = place(&sites, &mut code);
        let is_followed = !unprobed.iter().any(|what| what == libcs::LINK_MAP_HOOK);
        Some(Self {
            stubs,
            unprobed,
            loader: libcs::loader(&linkage).filter(|_| is_followed),
            has_leak_checker: has_leak_checker(&linkage),
            python: python::layout_of(&linkage),
            singleton: interfaces::SINGLETONS.into_iter().position(|name| linkage.defines(name)),
            missing,
        })
    }
}

/// Linked into a program, it exports only the functions of libc that it intercepts.
fn has_leak_checker(linkage: &Linkage) -> bool {
    let may_intercept = linkage.soname().is_none() && linkage.defines("sigaction");
    linkage.defines(LEAK_CHECKER)
        || (may_intercept && memchr::memmem::find(linkage.file.bytes(), b"LeakSanitizer").is_some())
}

fn runtime_sites(linkage: &Linkage, until: Option<Until>) -> Vec<Site> {
    let sites = runtimes::functions().zip(0..).filter_map(|(function, detail)| {
        let definition = linkage.definition(function.name).filter(|it| !it.is_data && !it.is_indirect)?;
        let kind = if function.role == runtimes::Role::Abort { ProbeKind::Abort } else { ProbeKind::Runtime };
        let site = Site::call(function.name, definition.address, Probe { kind, detail });
        let starts_mpi = function.role == runtimes::Role::Init && function.runtime.name == "MPI";
        let is_milestone = starts_mpi && until == Some(Until::MpiInit);
        Some(Site { extent: Extent::EntryAndExits { is_milestone }, ..site })
    });
    sites.collect()
}

fn place(sites: &[Site], code: &mut Disassembly) -> (Stubs, Vec<String>) {
    let exits: Vec<_> = sites.iter().map(|site| code.add_function(site.address)).collect();
    // Functions that end in the same tail call share its returns, and a return has room for one probe.
    let milestones: Vec<_> = (sites.iter().zip(&exits))
        .filter(|(site, _)| site.extent == Extent::EntryAndExits { is_milestone: true })
        .flat_map(|(_, exits)| exits.iter().flatten().copied())
        .collect();
    let returning =
        |at| Probe { kind: ProbeKind::Return, detail: milestones.contains(&Exit::Return(at)).into() };
    let mut windows = Windows::new(code);
    let mut unprobed = Vec::new();
    for (site, exits) in sites.iter().zip(exits) {
        let address = if site.extent == Extent::Instruction {
            site.address
        } else {
            code.first_instruction(site.address)
        };
        let Some(exits) = exits.filter(|_| windows.place(address, site.probe)) else {
            unprobed.push(site.what.clone());
            continue;
        };
        let Extent::EntryAndExits { .. } = site.extent else { continue };
        // A function that is nothing but a return or a jump has its entry probe there instead.
        let mut misses = |exit: &&Exit| match **exit {
            Exit::Return(at) => at != address && !windows.place(at, returning(at)),
            Exit::TailJump(at) => at != address && !windows.place(at, ProbeKind::TailJump.into()),
        };
        if exits.iter().filter(&mut misses).count() > 0 {
            unprobed.push(format!("the return of {}", site.what));
        }
    }
    unprobed.dedup();
    (Stubs::generate(&windows), unprobed)
}

/// The recorder asks for a stop only at objects that define one of these.
pub(super) fn watched_name_hashes() -> [u32; MAX_WATCHED_NAMES] {
    let names = runtimes::functions().map(|function| function.name).chain(libcs::TELLTALE_NAMES).chain([
        LEAK_CHECKER,
        python::TELLTALE_NAME,
        interfaces::OPENMP,
    ]);
    let mut hashes = [0; MAX_WATCHED_NAMES];
    for (index, name) in names.enumerate() {
        hashes[index] = object::elf::gnu_hash(name.as_bytes());
    }
    hashes
}

/// For the recorder's structures, which know nothing of serde.
mod as_bytes {
    use bytemuck::Pod;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<T: Pod, S: Serializer>(value: &Option<T>, output: S) -> Result<S::Ok, S::Error> {
        value.as_ref().map(bytemuck::bytes_of).serialize(output)
    }

    pub fn deserialize<'de, T: Pod, D: Deserializer<'de>>(input: D) -> Result<Option<T>, D::Error> {
        let bytes = Option::<&[u8]>::deserialize(input)?;
        bytes.map(bytemuck::try_pod_read_unaligned).transpose().map_err(D::Error::custom)
    }
}
