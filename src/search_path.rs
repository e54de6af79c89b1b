//! The folders in which the loader looks for a library, each with the rule that proposes it.

use std::path::{Component, Path, PathBuf};

use ldtrace_model::event::Program;
use ldtrace_model::tables::Library;

use crate::libcs::{self, Search};
use crate::symbols::Names;

/// The loader tries these inside every folder, for builds that suit the processor.
const VARIANT_FOLDERS: [&str; 8] =
    ["glibc-hwcaps", "tls", "haswell", "xeon_phi", "avx512_1", "x86_64", "aarch64", "atomics"];

#[derive(Clone)]
pub struct Source {
    pub rule: String,
    pub folders: Vec<PathBuf>,
}

/// In the loader's order, up to its cache. `askers` is the library that asks, those that led to it, and the program.
pub fn sources(program: &Program, askers: &[&Library], names: &dyn Names) -> Vec<Source> {
    let source = |tag: &str, owner: &Library, list: &str| Source {
        rule: format!("the {tag} of {}", owner.short_name()),
        folders: folders(program, list, owner),
    };
    let variable = program.variable("LD_LIBRARY_PATH").filter(|value| !value.is_empty());
    let variable = variable.zip(askers.last()).map(|(value, owner)| Source {
        rule: "LD_LIBRARY_PATH".into(),
        folders: folders(program, &value.to_str(), owner),
    });
    if libcs::of_program(askers.last().copied(), names).search == Search::VariableFirst {
        let lists = askers.iter().filter_map(|asker| {
            let links = names.links(asker)?;
            let runpath = links.runpath.as_ref().map(|list| source("RUNPATH", asker, list));
            runpath.or_else(|| Some(source("RPATH", asker, links.rpath.as_ref()?)))
        });
        return variable.into_iter().chain(lists).collect();
    }
    let runpath = askers
        .first()
        .and_then(|asker| Some(source("RUNPATH", asker, names.links(asker)?.runpath.as_ref()?)));
    let rpaths = askers.iter().filter(|_| runpath.is_none());
    let rpaths = rpaths.filter_map(|asker| Some(source("RPATH", asker, names.links(asker)?.rpath.as_ref()?)));
    rpaths.chain(variable).chain(runpath.clone()).collect()
}

pub fn folders(program: &Program, list: &str, owner: &Library) -> Vec<PathBuf> {
    let origin = home(owner).to_string_lossy();
    let expanded =
        list.split(':').map(|folder| folder.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin));
    expanded.map(|folder| absolute(program, folder.as_ref())).collect()
}

pub fn home(library: &Library) -> &Path {
    library.path.as_path().parent().unwrap_or(Path::new(""))
}

pub fn absolute(program: &Program, path: &Path) -> PathBuf {
    tidy(&program.directory.as_path().join(path))
}

pub fn tidy(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut tidy, part| {
        if part != Component::ParentDir || !tidy.pop() {
            tidy.push(part);
        }
        tidy
    })
}

/// The folder, then each that it may be a variant of.
pub fn bases(folder: &Path) -> impl Iterator<Item = &Path> {
    std::iter::successors(Some(folder), |folder| {
        let parent = folder.parent()?;
        if parent.ends_with(VARIANT_FOLDERS[0]) {
            return parent.parent();
        }
        VARIANT_FOLDERS.iter().any(|name| folder.ends_with(name)).then_some(parent)
    })
}

pub fn is_variant(folder: &Path) -> bool {
    bases(folder).nth(1).is_some()
}

/// Why the loader went on to another path.
pub fn refusal(errno: i32) -> &'static str {
    if errno == 0 { "it is for another machine" } else { nix::errno::Errno::from_raw(errno).desc() }
}
