//! A frame, with whichever facts its printer gave.

use std::sync::Arc;

use ldtrace_model::words::file_name;

use crate::libcs;
use crate::memory::PROCESS_REACH;
use crate::symbols::SourceFrame;

/// No library is larger.
const LIBRARY_REACH: u64 = 1 << 30;
/// The bits of an address that are the same wherever its library is loaded.
pub const PAGE_MASK: u64 = 0xfff;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    /// Demangled.
    pub function: Option<String>,
    pub path: Option<String>,
    /// In the process.
    pub address: Option<u64>,
    /// In the library's file.
    pub offset: Option<u64>,
    /// The dynamic symbol that glibc printed, and the distance from it.
    pub anchor: Option<(String, u64)>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub null_arguments: Vec<String>,
    /// The file or symbol that a function of the loader was given.
    pub subject: Option<String>,
    /// From a file on this machine.
    pub source: Arc<[SourceFrame]>,
    pub interrupted: bool,
    pub omitted_before: u32,
}

/// How well a frame's address suits those that a process is known to have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Near,
    Unknown,
    /// The process has that library elsewhere.
    Conflict,
}

impl Frame {
    pub fn library(&self) -> Option<&str> {
        self.path.as_deref().map(file_name)
    }

    pub fn name(&self) -> &str {
        self.function.as_deref().unwrap_or_default()
    }

    /// `dlopen` for `__dlopen_check`, and `exit` for `__GI_exit`.
    pub fn plain_name(&self) -> &str {
        let name = self.name().trim_start_matches('_');
        let name = name.trim_start_matches("GI_").trim_start_matches('_');
        ["_check", "_nocheck", "_doit", "_implementation"]
            .iter()
            .find_map(|end| name.strip_suffix(end))
            .unwrap_or(name)
    }

    /// Nothing but an address.
    pub fn is_nowhere(&self) -> bool {
        self.function.is_none() && self.path.is_none()
    }

    pub fn is_loader(&self) -> bool {
        self.library().is_some_and(libcs::glibc::is_loader_name)
            || self.plain_name().starts_with("dl_") && self.name().starts_with('_')
    }

    /// A printer that has debug information leaves the library out, so names and sources must tell.
    pub fn is_glibc(&self) -> bool {
        if let Some(library) = self.library() {
            return libcs::is_own_library(library) || pattern!(r"^lib(?:pthread|dl)-2\.").is_match(library);
        }
        let names = pattern!(concat!(
            r"^(?:_dl_|_dlerror_|__GI_|__libc_|__pthread_|__nptl_|__lll_|__futex_|_IO_|_int_|__assert_|__+dl",
            r"|__(?:mem|str)\w+_(?:sse|ssse|avx|evex|erms|asimd|power)|generic_start_main",
            r"|(?:dl(?:open|sym|close)(?:_doit|_implementation)?|dl_open_worker\w*|do_sym|do_lookup_x|call_init",
            r"|raise|abort|exit|malloc_printerr|__run_exit_handlers|__cxa_finalize|start_thread|_*clone3?|_start)$)"
        ));
        let sources =
            pattern!(r"/sysdeps/|^\./(?:elf|nptl|malloc|stdlib|libio|dlfcn|assert|debug)/|/glibc-[^/]+/");
        names.is_match(self.name()) || self.file.as_deref().is_some_and(|file| sources.is_match(file))
    }

    /// It aborts or faults on behalf of whoever called it.
    pub fn is_system(&self) -> bool {
        self.is_glibc()
            || self.library().is_some_and(libcs::is_language_runtime)
            || pattern!(r"^(?:__cxxabiv1::|__gnu_cxx::__verbose|std::terminate|__cxa_(?:re)?throw)")
                .is_match(self.name())
    }

    /// Whether the two are the same place in the code; `None` if they have nothing to compare.
    pub fn is_same_place(&self, other: &Self) -> Option<bool> {
        fn agree<T: PartialEq>(one: Option<T>, other: Option<T>) -> Option<bool> {
            Some(one? == other?)
        }
        let in_page = |frame: &Self| frame.address.or(frame.offset).map(|address| address & PAGE_MASK);
        let checks = [
            agree(self.function.as_ref(), other.function.as_ref()),
            agree(self.library(), other.library()),
            agree(self.offset, other.offset),
            agree(in_page(self), in_page(other)),
        ];
        checks.into_iter().flatten().reduce(|all, one| all && one)
    }

    /// Takes in what another printer said of the same place.
    pub fn learn_from(&mut self, other: &Self) {
        self.function = self.function.take().or_else(|| other.function.clone());
        self.path = self.path.take().or_else(|| other.path.clone());
        self.subject = self.subject.take().or_else(|| other.subject.clone());
        self.offset = self.offset.or(other.offset);
        if self.file.is_none() {
            (self.file, self.line) = (other.file.clone(), other.line);
        }
        if self.null_arguments.is_empty() {
            self.null_arguments.clone_from(&other.null_arguments);
        }
    }

    pub fn fit<'a>(&self, known: impl Iterator<Item = &'a Self>) -> Fit {
        let Some(address) = self.address else { return Fit::Unknown };
        let mut fit = Fit::Unknown;
        for (other, other_address) in known.filter_map(|other| Some((other, other.address?))) {
            let distance = address.abs_diff(other_address);
            let is_elsewhere = match self.offset.zip(other.offset) {
                Some((offset, other)) => address.wrapping_sub(offset) != other_address.wrapping_sub(other),
                None => distance > LIBRARY_REACH,
            };
            if is_elsewhere && self.path.is_some() && self.path == other.path {
                return Fit::Conflict;
            }
            if address > PROCESS_REACH && distance < PROCESS_REACH {
                fit = Fit::Near;
            }
        }
        fit
    }
}
