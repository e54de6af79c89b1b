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
use crate::elf::Linkage;
use crate::libcs;
use crate::load_error::LoadError;
use crate::replay::LoaderFailure;
use crate::symbols::demangle;

const MAX_CHAIN: usize = 16;
const MAX_LISTED: usize = 4;

struct Attempt<'a> {
    scene: &'a Scene<'a>,
    failure: &'a LoaderFailure,
    draft: Draft,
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
    fn library_at(&self, path: &str) -> Option<LibraryId> {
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
    fn needers(&self, name: &str) -> Vec<LibraryId> {
        let needer = |name: &str| self.scene.needer_of(name, self.failure.call.as_ref());
        let mut chain: Vec<LibraryId> = Vec::new();
        let mut next = needer(file_name(name));
        while let Some(library) = next.filter(|library| !chain.contains(library) && chain.len() < MAX_CHAIN) {
            chain.push(library);
            next = needer(&self.scene.library_name(library));
        }
        chain
    }

    fn note_chain(&mut self, needers: &[LibraryId], last: &str) {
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

    fn undefined(&mut self, referrer: &str, symbol: &str, version: Option<&str>, is_lookup: bool) -> String {
        let (scene, name) = (self.scene, demangle(symbol));
        let wanted = version.map_or(name.clone(), |version| format!("{name} of version {version}"));
        let id = self.library_at(referrer);
        let mut start =
            format!("{} {} {wanted}", file_name(referrer), if is_lookup { "has no" } else { "needs" });
        if is_lookup {
            self.draft.note_provenance(scene, id);
        } else {
            self.note_chain(&self.needers(referrer), file_name(referrer));
        }
        let present = scene
            .libraries()
            .all()
            .filter(|it| it.unloaded.as_ref().is_none_or(|at| at.time_ns >= self.failure.at.time_ns));
        let present: Vec<_> =
            present.filter_map(|state| Some((state.id, scene.linkage(state.id)?))).collect();

        if let Some(&(definer, _)) =
            present.iter().find(|(_, linkage)| linkage.defines(symbol) && version.is_none())
        {
            let definer_name = scene.library_name(definer);
            self.draft.note_provenance(scene, [definer]);
            self.draft.advise(format!(
                "Link {} against {definer_name}, or open that with RTLD_GLOBAL.",
                file_name(referrer)
            ));
            return format!(
                "{start}; {definer_name} defines it, but was opened with RTLD_LOCAL, which hides it"
            );
        }
        if let Some(cause) = id.and_then(|id| self.older_copy(id, &|linkage| linkage.defines(symbol))) {
            return format!("{start}, {cause}");
        }
        let candidates = present.iter().filter(|(other, _)| !is_lookup || Some(*other) == id);
        if let Some((definer, other)) =
            candidates.into_iter().find_map(|(id, linkage)| Some((*id, namesake(linkage, symbol)?)))
        {
            return start + &self.mismatch(symbol, &other, definer);
        }
        let has_class = |class: &str, linkage: &Linkage| linkage.defines(&format!("_ZTV{class}"));
        if let Some((definer, _)) =
            symbol.strip_prefix("_ZTI").and_then(|class| present.iter().find(|(_, it)| has_class(class, it)))
        {
            self.draft.advise(format!("Build {} with -fno-rtti too.", file_name(referrer)));
            return format!(
                "{start}, but {} has that class without it, as -fno-rtti builds do",
                scene.library_name(*definer)
            );
        }
        if !is_lookup {
            start += ", which no loaded library defines";
            self.draft.advise(format!(
                "Link {} against the library that defines it, in the version that it was built for.",
                file_name(referrer)
            ));
        }
        start
    }

    fn mismatch(&mut self, wanted: &str, defined: &str, definer: LibraryId) -> String {
        let name = self.scene.library_name(definer);
        self.draft.note(format!("{name} defines {defined}."));
        self.draft.note_provenance(self.scene, [definer]);
        let (has_new_strings, is_cpp) =
            (|symbol: &str| symbol.contains("cxx11"), |symbol: &str| symbol.starts_with("_Z"));
        let (how, advice) = if is_cpp(wanted) != is_cpp(defined) {
            let language = if is_cpp(defined) { "C++" } else { "C" };
            (format!("with {language} linkage"), "Declare it extern \"C\" on both sides.".to_owned())
        } else if has_new_strings(wanted) != has_new_strings(defined) {
            let (age, flag) =
                if has_new_strings(defined) { ("new (cxx11)", 1) } else { ("old (pre-cxx11)", 0) };
            (
                format!("for the {age} C++ ABI"),
                format!("Build what uses {name} with -D_GLIBCXX_USE_CXX11_ABI={flag}."),
            )
        } else {
            (
                "with other parameter types".into(),
                format!("Build against the headers of this {name}, with the same C++ library."),
            )
        };
        self.draft.advise(advice);
        format!(", but {name} defines it {how}")
    }

    /// A dependency that was already loaded from elsewhere, while the referrer's own search would find one that serves.
    fn older_copy(&mut self, referrer: LibraryId, serves: &dyn Fn(&Linkage) -> bool) -> Option<String> {
        let scene = self.scene;
        let search = Search::new(scene, [referrer]);
        let (taken, better) = scene.linkage(referrer)?.needed().find_map(|name| {
            let taken = scene
                .libraries()
                .all()
                .find(|it| scene.linkage(it.id).is_some_and(|it| it.known_as() == Some(name)))?;
            let serves = |path: &std::path::PathBuf| {
                scene.names.open(path).and_then(Linkage::of).is_some_and(|it| serves(&it))
            };
            Some((taken.id, search.copies_of(name).find(serves)?))
        })?;
        let name = scene.library_name(taken);
        self.draft.note_provenance(scene, [taken]);
        let why =
            match (search.rule_for(scene.tables.library(taken).path.as_path()), search.rule_for(&better)) {
                (Some(first), Some(later)) if first != later => format!("{first} is searched before {later}"),
                (Some(first), _) => format!("the other was found first, through {first}"),
                (None, _) => "a process gets only one library of each soname".into(),
            };
        self.draft.note(format!("{} has it, but {why}.", better.display()));
        self.draft.advise(format!("Have that copy loaded first: change the order of loads or of the search path, or set LD_PRELOAD={}", shell_word(&better.to_string_lossy())));
        Some(format!("but an older copy of {name} that lacks it took that name first"))
    }

    fn missing_version(&mut self, provider: &str, version: &str, referrer: &str) -> String {
        let start = format!("{} needs version {version} of {}", file_name(referrer), file_name(provider));
        self.note_chain(&self.needers(referrer), file_name(referrer));
        if let Some(cause) = self
            .library_at(referrer)
            .and_then(|id| self.older_copy(id, &|linkage| linkage.defines_version(version)))
        {
            return format!("{start}, {cause}");
        }
        self.draft.note_provenance(self.scene, self.library_at(provider));
        self.draft.advise(format!(
            "Use a newer {}, or build {} against this one.",
            file_name(provider),
            file_name(referrer)
        ));
        format!("{start}, and the copy that was loaded is too old to have it")
    }

    fn no_static_tls(&mut self, library: &str) -> String {
        let (scene, name) = (self.scene, file_name(library));
        self.note_chain(&self.needers(library), name);
        if !scene.libc().has_spare_static_tls {
            let path = self.library_at(library).map(|id| scene.tables.library(id).path.to_string());
            self.draft.advise(preload(path.as_deref().unwrap_or(library)));
            self.draft.advise(format!("Or build {name} without -ftls-model=initial-exec."));
            return format!(
                "{name} needs static TLS, which {} gives only to what is loaded at start-up",
                scene.libc().name
            );
        }
        let bytes = |id| scene.linkage(id)?.static_tls_bytes();
        // What is loaded at start-up gets room of its own.
        let opened = scene
            .libraries()
            .all()
            .filter(|it| scene.loading_call(it).is_some() && scene.library_name(it.id) != name);
        let mut users: Vec<_> =
            opened.filter(|it| it.unloaded.is_none()).filter_map(|it| Some((bytes(it.id)?, it.id))).collect();
        users.sort_unstable_by(|one, other| other.cmp(one));
        let listed: Vec<_> = users
            .iter()
            .take(MAX_LISTED)
            .map(|&(bytes, id)| format!("{} ({bytes} bytes)", scene.library_name(id)))
            .collect();
        if !listed.is_empty() {
            self.draft.note(format!("The spare static TLS went to {}.", listed.join(", ")));
        }
        self.draft.note_provenance(scene, users.first().map(|&(_, id)| id));
        let largest = users.first().map(|&(_, id)| id).or(self.library_at(library));
        let path = largest.map_or(library.into(), |id| scene.tables.library(id).path.to_string());
        self.draft.advise(preload(&path));
        self.draft.advise("Or make room: GLIBC_TUNABLES=glibc.rtld.optional_static_tls=65536");
        let needs = self
            .library_at(library)
            .and_then(bytes)
            .map(|bytes| format!("{bytes} bytes of "))
            .unwrap_or_default();
        let rest = listed
            .first()
            .map_or("more than the process has to spare".into(), |user| format!("but {user} had used it up"));
        format!("{name} needs {needs}static TLS, {rest}")
    }
}

/// Another symbol for a function of the same name.
fn namesake(linkage: &Linkage, symbol: &str) -> Option<String> {
    let plain = |symbol: &str| demangle(symbol).replace("[abi:cxx11]", "").replace("__cxx11::", "");
    let name = plain(symbol);
    // Every mangling spells out the last part of the name, and looking for that is far quicker than demangling.
    let last = name.rsplit("::").next()?.split(['<', '~']).find(|part| !part.is_empty())?;
    let finder = memchr::memmem::Finder::new(last);
    let similar = linkage.definitions().filter(|(other, _)| finder.find(other).is_some());
    similar
        .map(|(other, _)| String::from_utf8_lossy(other).into_owned())
        .find(|other| other != symbol && plain(other) == name)
}

fn preload(path: &str) -> String {
    format!("Load {} at start-up, with LD_PRELOAD={}", file_name(path), shell_word(path))
}
