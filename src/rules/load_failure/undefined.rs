//! Why a symbol or a version was not found: it is hidden, has another name, or is only in a newer copy.

use ldtrace_model::tables::LibraryId;
use ldtrace_model::words::file_name;
use ldtrace_ui::shell_word;

use super::cause::Attempt;
use super::search::Search;
use crate::elf::Linkage;
use crate::symbols::demangle;

impl Attempt<'_> {
    pub fn undefined(
        &mut self,
        referrer: &str,
        symbol: &str,
        version: Option<&str>,
        is_lookup: bool,
    ) -> String {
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

    pub fn missing_version(&mut self, provider: &str, version: &str, referrer: &str) -> String {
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
