//! Where the loader looks for a library and why, and where a copy is that it did not look for.

use std::path::{Path, PathBuf};

use ldtrace_model::tables::LibraryId;
use ldtrace_model::words;
use ldtrace_ui::shell_word;

use super::super::draft::Draft;
use super::super::scene::Scene;
use crate::replay::LoaderFailure;
use crate::search_path::{self, Source, is_variant, tidy};

const MAX_FOLDERS: usize = 6;

pub(super) struct Search<'a> {
    scene: &'a Scene<'a>,
    /// The library that asks, then those that led to it, then the program.
    askers: Vec<LibraryId>,
    sources: Vec<Source>,
    /// The caller of `dlopen`, if the loader takes no notice of its RUNPATH.
    pub unheeded: Option<LibraryId>,
}

fn listed(folders: &[PathBuf]) -> String {
    words::listed(folders.iter().map(|folder| folder.display()), MAX_FOLDERS)
}

impl<'a> Search<'a> {
    pub fn new(scene: &'a Scene<'a>, askers: impl IntoIterator<Item = LibraryId>) -> Self {
        let mut askers: Vec<_> =
            askers.into_iter().chain(scene.libraries().all().next().map(|program| program.id)).collect();
        askers.dedup();
        let libraries: Vec<_> = askers.iter().map(|&asker| scene.tables.library(asker)).collect();
        Self {
            scene,
            askers,
            unheeded: None,
            sources: search_path::sources(&scene.process.program, &libraries, scene.names),
        }
    }

    fn absolute(&self, path: &Path) -> PathBuf {
        search_path::absolute(&self.scene.process.program, path)
    }

    fn home(&self, library: LibraryId) -> &Path {
        search_path::home(self.scene.tables.library(library))
    }

    fn folders(&self, list: &str, owner: LibraryId) -> Vec<PathBuf> {
        search_path::folders(&self.scene.process.program, list, self.scene.tables.library(owner))
    }

    /// Those that the loader would search, then those where a user might expect it to.
    fn plausible_folders(&self) -> Vec<PathBuf> {
        let scene = self.scene;
        let searched = self.sources.iter().flat_map(|source| source.folders.clone());
        let of_others = (self.askers.iter().copied().chain(self.unheeded))
            .filter_map(|id| Some(self.folders(scene.linkage(id)?.runpath()?, id)))
            .flatten();
        let prefixes = ["CONDA_PREFIX", "VIRTUAL_ENV"]
            .iter()
            .filter_map(|name| Some(scene.process.program.variable(name)?.as_path()));
        let homes = self
            .askers
            .iter()
            .map(|&id| self.home(id))
            .chain([scene.process.program.directory.as_path()])
            .chain(prefixes);
        let near = homes
            .chain([Path::new("/usr/local")])
            .flat_map(|home| ["", "lib", "lib64", "../lib", "../lib64"].map(|it| tidy(&home.join(it))));
        let of_loaded = scene.libraries().all().map(|state| self.home(state.id).to_owned());
        let mut seen = rustc_hash::FxHashSet::default();
        searched
            .chain(of_others)
            .chain(near)
            .chain(of_loaded)
            .filter(|folder| seen.insert(folder.clone()))
            .collect()
    }

    /// The rule that proposes this file's folder.
    pub fn rule_for(&self, file: &Path) -> Option<&str> {
        let folder = self.absolute(file.parent()?);
        self.sources.iter().find(|source| source.folders.contains(&folder)).map(|source| &*source.rule)
    }

    pub fn copies_of(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        let paths = self.plausible_folders().into_iter().map(move |folder| folder.join(name));
        paths.filter(|path| self.scene.names.open(path).is_some())
    }

    pub fn explain(&self, name: &str, failure: &LoaderFailure, draft: &mut Draft) {
        let tried: Vec<_> = failure.searches.iter().filter(|(path, _)| path.file_name() == name).collect();
        if name.contains('/') {
            return draft.note(format!(
                "A name with a slash is not searched for. It means {}.",
                self.absolute(name.as_ref()).display()
            ));
        }
        self.sources.iter().for_each(|Source { rule, folders }| {
            draft.note(format!("Searched {rule}: {}.", listed(folders)))
        });
        let is_explained = |folder: &PathBuf| {
            self.sources.iter().flat_map(|source| &source.folders).any(|it| folder.starts_with(it))
        };
        let folders = tried.iter().filter_map(|(path, _)| Some(self.absolute(path.as_path().parent()?)));
        let defaults: Vec<_> =
            folders.filter(|folder| !is_variant(folder) && !is_explained(folder)).collect();
        draft.note(format!("Searched {}: {}.", self.scene.libc().default_folders, listed(&defaults)));
        for (path, errno) in tried.iter().filter(|(_, errno)| ![libc::ENOENT, libc::ENOTDIR].contains(errno))
        {
            draft.note(format!("{path} was passed over: {}.", search_path::refusal(*errno)));
        }

        let was_tried = |copy: &PathBuf| tried.iter().any(|(path, _)| self.absolute(path.as_path()) == *copy);
        match self.copies_of(name).find(|copy| !was_tried(copy)) {
            Some(copy) => self.explain_unsearched(&copy, draft),
            None => {
                let stem = name.split_inclusive(".so").next().unwrap_or(name);
                let files = self
                    .plausible_folders()
                    .into_iter()
                    .chain(defaults)
                    .flat_map(|folder| self.scene.names.list(&folder));
                let is_other_version = |path: &PathBuf| {
                    path.file_name().is_some_and(|it| it != name && it.to_string_lossy().starts_with(stem))
                };
                files
                    .into_iter()
                    .rfind(is_other_version)
                    .into_iter()
                    .for_each(|other| draft.note(format!("There is another version: {}.", other.display())));
                draft.advise(format!("Install {name}, or add its folder to LD_LIBRARY_PATH."));
            }
        }
    }

    fn explain_unsearched(&self, copy: &Path, draft: &mut Draft) {
        let (scene, folder) = (self.scene, copy.parent().unwrap_or(copy));
        draft.note(format!("{} exists, but its folder was not searched.", copy.display()));
        let has_it = |&&id: &&LibraryId| {
            scene
                .linkage(id)
                .and_then(|it| it.runpath())
                .is_some_and(|list| self.folders(list, id).iter().any(|it| it == folder))
        };
        if self.unheeded.iter().any(|caller| has_it(&caller)) {
            draft.note(format!(
                "For dlopen, {} searches the program's RPATH or RUNPATH, and never the caller's.",
                scene.libc().name
            ));
        } else if let Some(&owner) = self.askers.iter().skip(1).find(has_it) {
            draft.note(format!(
                "It is in the RUNPATH of {}, but a RUNPATH serves only its owner's direct dependencies.",
                scene.library_name(owner)
            ));
        }
        if scene.process.image.loader_errors.has_changed_search_path {
            draft.note(
                "The process changed LD_LIBRARY_PATH itself, but the loader reads it only at start-up.",
            );
        }
        let (folder, asker) =
            (shell_word(&folder.to_string_lossy()), self.askers.first().map(|&id| scene.library_name(id)));
        draft.advise(format!(
            "Add {folder} to LD_LIBRARY_PATH before the job starts, or link {} with -Wl,-rpath,{folder}",
            asker.unwrap_or_default()
        ));
    }
}
