//! Says why a load or lookup failed, beyond the loader's own message.

use ldtrace_model::event::Call;
use ldtrace_model::report::{Confidence, Kind};
use ldtrace_model::tables::LibraryId;
use ldtrace_model::words::file_name;
use ldtrace_ui::shell_word;

use super::super::draft::Draft;
use super::super::scene::Scene;
use super::opened_path;
use super::search::Search;

use crate::libcs;
use crate::load_error::{LoadError, Refusal};
use crate::replay::LoaderFailure;

const MAX_CHAIN: usize = 16;

/// Each way to fail is a method, which adds notes and advice to the draft and returns the cause in words.
pub(super) struct Attempt<'a> {
    pub scene: &'a Scene<'a>,
    pub failure: &'a LoaderFailure,
    pub draft: Draft,
}

pub(super) fn explain(scene: &Scene, failure: &LoaderFailure, confidence: Confidence) -> Draft {
    let draft = Draft::error(Kind::LoadFailure, confidence, String::new());
    let mut attempt = Attempt { scene, failure, draft };
    let error = failure.error.to_str();
    let is_lookup = failure.call.as_ref().is_some_and(|call| matches!(call.call, Call::Dlsym { .. }));
    let parsed = LoadError::parse(&error);
    let foreign = if is_lookup { None } else { attempt.for_another_libc(parsed) };
    let cause = foreign.unwrap_or_else(|| match parsed {
        LoadError::UndefinedSymbol { referrer: "", symbol, .. } => {
            attempt.undefined(&attempt.looked_in(), symbol, None, is_lookup)
        }
        LoadError::Missing { library } => attempt.missing(library),
        LoadError::UndefinedSymbol { referrer, symbol, version } => {
            attempt.undefined(referrer, symbol, version, is_lookup)
        }
        LoadError::MissingVersion { provider, version, referrer } => {
            attempt.missing_version(provider, version, referrer)
        }
        LoadError::NoStaticTls { library } => attempt.no_static_tls(library),
        LoadError::Unusable { library, reason } => attempt.unusable(library, reason),
        LoadError::Refused { reason, cause, .. } => attempt.refused(reason, cause),
    });
    let mut draft = attempt.draft;
    let is_running = failure.at.within.is_some() || scene.own_frames(&failure.at).next().is_some();
    let (what, opening) = match &failure.call {
        Some(call) => {
            let path = opened_path(call).filter(|path| !cause.starts_with(file_name(path)));
            (
                scene.call_text(&call.call),
                path.map(|path| format!("{} could not be loaded: ", file_name(&path))),
            )
        }
        None if is_running => (
            "the loader".into(),
            Some(format!("A call from {} could not be bound: ", scene.actor_at(&failure.at))),
        ),
        None => ("before main".into(), Some(format!("{} could not start: ", scene.process.name()))),
    };
    draft.summary = opening.unwrap_or_default() + &cause;
    draft.clue("failed", format!("{what}: {error}"), &failure.at);
    if failure.call.is_none() && is_running {
        draft
            .note("Lazy binding put this off until the first call. LD_BIND_NOW=1 makes it fail at the load.");
    }
    draft
}

impl Attempt<'_> {
    pub fn library_at(&self, path: &str) -> Option<LibraryId> {
        let libraries = || self.scene.libraries().all().rev().map(|state| state.id);
        let exact = libraries().find(|&id| self.scene.tables.library(id).name.to_str() == path);
        exact
            .or_else(|| libraries().find(|&id| self.scene.library_name(id) == file_name(path)))
            .or_else(|| libraries().next_back())
    }

    /// For a message about a lookup that does not say.
    fn looked_in(&self) -> String {
        let libraries = self.scene.libraries();
        let by_handle = self.failure.call.as_ref().and_then(|call| match call.call {
            Call::Dlsym { handle, .. } => libraries.by_handle(handle),
            _ => None,
        });
        let library = by_handle.or_else(|| Some(libraries.all().next()?.id));
        library.map(|id| self.scene.tables.library(id).name.to_string()).unwrap_or_default()
    }

    /// What such a library lacks is a part of its own libc, which no search path can supply.
    fn for_another_libc(&mut self, error: LoadError) -> Option<String> {
        let scene = self.scene;
        let (library, is_certain) = match error {
            LoadError::Missing { library } | LoadError::Unusable { library, .. }
                if libcs::is_own_library(file_name(library)) =>
            {
                (*self.needers(library).first()?, true)
            }
            // Those that only glibc has are its versioned ones.
            LoadError::UndefinedSymbol { referrer, symbol, .. } => {
                let id = self.library_at(referrer)?;
                (id, scene.linkage(id)?.references_to(symbol.as_bytes()).any(|it| it.symbol.is_of_glibc()))
            }
            _ => return None,
        };
        let (own, theirs) =
            (scene.libc().name, libcs::needed_by(scene.tables.library(library), scene.names)?.name);
        (is_certain && own != theirs).then(|| {
            let name = scene.library_name(library);
            self.draft.note_provenance(scene, [library]);
            self.draft.advise(format!("Use a build of {name} for {own}, or run the job on {theirs}."));
            format!(
                "{name} was built for {theirs}, and needs its {}, but the process runs on {own}",
                error.subject()
            )
        })
    }

    /// Who needs the name, who needs that, and so on out to what was opened.
    pub fn needers(&self, name: &str) -> Vec<LibraryId> {
        let needer = |name: &str| self.scene.needer_of(name, self.failure.call.as_ref());
        let mut chain: Vec<LibraryId> = Vec::new();
        let mut next = needer(file_name(name));
        while let Some(library) = next.filter(|library| !chain.contains(library) && chain.len() < MAX_CHAIN) {
            chain.push(library);
            next = needer(&self.scene.library_name(library));
        }
        chain
    }

    pub fn note_chain(&mut self, needers: &[LibraryId], last: &str) {
        let names: Vec<_> = needers
            .iter()
            .rev()
            .map(|&library| self.scene.library_name(library))
            .chain([last.to_owned()])
            .collect();
        if let [first, rest @ ..] = &names[..]
            && rest.len() > 1
        {
            self.draft.note(format!("{first} needs {}.", rest.join(", which needs ")));
        }
    }

    fn missing(&mut self, library: &str) -> String {
        let needers = self.needers(library);
        self.note_chain(&needers, library);
        let caller = self.failure.call.as_ref().and_then(|call| self.scene.caller_of(call)?.location.library);
        let is_heeded = self.scene.libc().search == libcs::Search::RpathFirst;
        let mut search = Search::new(self.scene, needers.iter().copied().chain(caller.filter(|_| is_heeded)));
        search.unheeded = caller.filter(|_| !is_heeded);
        search.explain(library, self.failure, &mut self.draft);
        match needers.first() {
            Some(&needer) => {
                format!("{} needs {library}, which was not found", self.scene.library_name(needer))
            }
            None => format!("{} was not found", file_name(library)),
        }
    }

    fn refused(&mut self, reason: &str, cause: Refusal) -> String {
        let (lack, advice) = match cause {
            Refusal::Memory => ("memory", "Find what used it up, or raise the limit: see `ulimit -v`."),
            Refusal::Descriptors => ("file descriptors", "Find what leaks them, or raise `ulimit -n`."),
            Refusal::Namespaces => {
                ("namespaces", "glibc has 16. Load into one that exists, or close one first.")
            }
            Refusal::Other => {
                self.draft.advise("Check the call's arguments. The flags need RTLD_LAZY or RTLD_NOW.");
                return format!("the loader refused the call: {reason}");
            }
        };
        self.draft.advise(advice);
        format!("the process ran out of {lack}")
    }

    fn unusable(&mut self, library: &str, reason: &str) -> String {
        let (name, needers) = (file_name(library), self.needers(library));
        self.note_chain(&needers, name);
        let found =
            self.failure.searches.iter().rfind(|(path, errno)| *errno == 0 && path.file_name() == name);
        let path = found.map_or(library.to_owned(), |(path, _)| path.to_string());
        self.draft.note(format!("The file is {path}."));
        self.draft.advise(match reason {
            _ if reason.contains("ELF class") => {
                format!("Install the 64-bit {name}, or take that folder out of the search path.")
            }
            _ if reason.contains("failed to map") => {
                "Check that the file system is not mounted noexec, and the limit on address space.".into()
            }
            _ if reason.contains("ELF header") || reason.contains("Exec format") || reason.contains("too short") => {
                format!("Run `file {}`. If it is a linker script, open the library that it names; if a Git LFS pointer, fetch it.", shell_word(&path))
            }
            _ => format!("See what it is, with `file {}`, and install it again.", shell_word(&path)),
        });
        format!("{name} cannot be used: {reason}")
    }
}
