//! Which rule proposed each path that was tried, and which copies lost.

use std::path::{Path, PathBuf};

use ldtrace_model::answers::why::{How, Shadowed, Try};
use ldtrace_model::tables::Library;
use ldtrace_model::words::file_name;

use super::chain::Item;
use crate::history::History;
use crate::libcs::{self, Search};
use crate::search_path::{self, Source, absolute, bases, is_variant};

const GIVEN: &str = "the path that was given";
const CACHE: &str = "ld.so.cache";
const SYSTEM: &str = "the system's folders";
const CACHE_OR_SYSTEM: &str = "ld.so.cache or the system's folders";
const UNKNOWN: &str = "an unknown rule, since a file that asked is unread";
const SYSTEM_FOLDERS: [&str; 6] = [
    "/usr/local/lib",
    "/usr/local/lib64",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
];

/// The library that asks, those that needed that one, and the program. A `dlopen` ends the line.
fn askers<'a>(history: &History<'a>, asker: Option<Item>, is_opened: bool) -> Vec<&'a Library> {
    let libc = libcs::of_program(history.objects.first().map(|it| it.library), history.run.names);
    let asker = asker.filter(|_| libc.search == Search::RpathFirst || !is_opened);
    let line =
        std::iter::successors(asker, |&it| history.parent(it).filter(|_| history.how(it) == How::Needed));
    let mut objects: Vec<_> = line.chain([Item::Loaded(0)]).collect();
    objects.dedup();
    let library = |item| if let Item::Loaded(object) = item { history.objects.get(object) } else { None };
    objects.into_iter().filter_map(library).map(|object| object.library).collect()
}

fn sources(history: &History, askers: &[&Library]) -> Vec<Source> {
    search_path::sources(&history.stint.program, askers, history.run.names)
}

fn was_given_a_path(history: &History, item: Item, askers: &[&Library], name: &str) -> bool {
    let is_path = |asked: &str| asked.contains('/') && file_name(asked) == name;
    match history.how(item) {
        How::Dlopen => history.request_of(item).path.as_ref().is_some_and(|path| is_path(&path.to_str())),
        How::Preloaded => (history.stint.program.variable("LD_PRELOAD"))
            .is_none_or(|list| list.to_str().split([':', ' ']).any(is_path)),
        How::Libc => !name.starts_with("lib"),
        _ => (askers.first().and_then(|asker| history.run.names.links(asker)))
            .is_some_and(|links| links.needed.iter().any(|needed| is_path(needed))),
    }
}

/// Only the loader knows what it put for `$LIB` and `$PLATFORM`.
fn proposes(proposed: &Path, folder: &Path) -> bool {
    let text = proposed.to_string_lossy();
    let before_token = text.split_once('$').map(|(before, _)| before);
    bases(folder).any(|base| base == proposed)
        || before_token.is_some_and(|before| folder.to_string_lossy().starts_with(before))
}

pub fn tried(history: &History, item: Item) -> Vec<Try> {
    let Some(index) = history.search_of(item) else { return Vec::new() };
    let (search, program) = (&history.searches[index], &history.stint.program);
    let parent = history.parent(item);
    let askers = askers(history, parent, history.how(item) == How::Dlopen);
    let sources = sources(history, &askers);
    let is_given = was_given_a_path(history, item, &askers, &search.name);
    let is_all_read = askers.iter().all(|asker| history.run.names.links(asker).is_some())
        && !matches!(parent, Some(Item::Sought(_)));
    let folder_of = |path: &Path| absolute(program, path.parent().unwrap_or(path));
    // The first search of a system folder tries its variants. Later ones look like a hit in the cache.
    let was_walked = |folder: &Path| {
        let earlier = history.searches[..index].iter().flat_map(|search| &search.tries);
        earlier.map(|it| folder_of(it.path.as_path())).any(|it| bases(&it).skip(1).any(|base| base == folder))
    };
    let has_cache =
        libcs::of_program(askers.last().copied(), history.run.names).default_folders.contains(CACHE);
    let (mut rest, mut is_past_cache) = (&sources[..], false);
    let tries = search.tries.iter().enumerate().map(|(place, it)| {
        let (folder, won) = (folder_of(it.path.as_path()), it.errno == 0 && place + 1 == search.tries.len());
        let source = rest.iter().position(|source| source.folders.iter().any(|it| proposes(it, &folder)));
        rest = &rest[source.unwrap_or(0)..];
        let rule = match source {
            _ if is_given => GIVEN,
            Some(_) if !is_past_cache => &rest[0].rule,
            _ if !is_all_read => UNKNOWN,
            _ if std::mem::replace(&mut is_past_cache, true) || !won || !has_cache => SYSTEM,
            _ if was_walked(&folder) => CACHE_OR_SYSTEM,
            _ => CACHE,
        };
        Try {
            path: it.path.to_string(),
            rule: rule.to_owned(),
            won,
            error: (!won).then(|| search_path::refusal(it.errno).to_owned()),
            variant: !is_given && is_variant(&folder),
        }
    });
    tries.collect()
}

/// Those that its own search would have come to, and those that its other needers would have found.
pub fn shadowed(history: &History, item: Item, needers: &[usize]) -> Vec<Shadowed> {
    let (Item::Loaded(object), Some(search)) = (item, history.search_of(item)) else { return Vec::new() };
    let (library, search, names) =
        (history.objects[object].library, &history.searches[search], history.run.names);
    let asked_by = history.parent(item).into_iter().chain(needers.iter().copied().map(Item::Loaded));
    let system = Source { rule: SYSTEM.into(), folders: SYSTEM_FOLDERS.map(PathBuf::from).into() };
    let all =
        asked_by.flat_map(|asker| sources(history, &askers(history, Some(asker), false))).chain([system]);
    let mut folders: rustc_hash::FxHashSet<_> = (search.tries.iter())
        .filter_map(|it| Some(absolute(&history.stint.program, it.path.as_path().parent()?)))
        .collect();
    // Links to one file open as one.
    let mut files = Vec::from_iter(names.open(library.path.as_path()));
    let mut copies = Vec::new();
    for Source { rule, folders: proposed } in all {
        for path in
            proposed.into_iter().filter(|it| folders.insert(it.clone())).map(|it| it.join(&search.name))
        {
            if let Some(file) =
                names.open(&path).filter(|&file| !files.iter().any(|&it| std::ptr::eq(it, file)))
            {
                files.push(file);
                let same_build = Some(file.identity) == library.identity;
                copies.push(Shadowed { path: path.display().to_string(), rule: rule.clone(), same_build });
            }
        }
    }
    copies
}
