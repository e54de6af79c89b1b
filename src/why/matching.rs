//! Works out what a name means: exactly if it can, then as part of a name, and else what is near it.

use std::collections::BTreeSet;

use ldtrace_model::words::file_name;
use memchr::memmem::Finder;
use rustc_hash::FxHashSet;

use super::Group;
use super::chain::Item;
use crate::elf::Linkage;
use crate::symbols::demangle;

const MAX_NEAR_NAMES: usize = 5;
const MIN_SIMILARITY: f64 = 0.6;
/// Bounds the demangling that a vague name causes.
const MAX_CANDIDATES: usize = 5000;

pub enum Matches {
    /// By title.
    Libraries(Vec<String>),
    /// As the files spell them.
    Symbols(Vec<String>),
    Near(Vec<String>),
}

pub fn find(groups: &[Group], name: &str) -> Matches {
    let libraries = library_names(groups);
    let among = |matches: &dyn Fn(&str) -> bool| {
        let titles: BTreeSet<_> =
            libraries.iter().filter(|(alias, _)| matches(alias)).map(|(_, title)| title.clone()).collect();
        (!titles.is_empty()).then(|| Matches::Libraries(titles.into_iter().collect()))
    };
    let exact = |alias: &str| alias == name || alias.strip_prefix(name).is_some_and(|it| it.starts_with('.'));
    // A Python module has dots where its file has slashes.
    let (part, module) = (name.trim_start_matches("./"), format!("/{}.", name.replace('.', "/")));
    let partial = |alias: &str| {
        (alias.contains(part) && (name.contains('/') || !alias.contains('/'))) || alias.contains(&module)
    };
    if let Some(found) = among(&exact) {
        return found;
    }
    let symbols = Symbols::of(groups);
    (symbols.exact(name))
        .or_else(|| among(&|alias| stem(alias) == name))
        .or_else(|| among(&partial))
        .or_else(|| symbols.partial(name))
        .unwrap_or_else(|| {
            let names = libraries.iter().map(|(alias, _)| alias.clone()).filter(|it| !it.contains('/'));
            Matches::Near(nearest(name, names.chain(symbols.resembling(name))))
        })
}

/// `mpi` of `libmpi.so.40`.
fn stem(name: &str) -> &str {
    name.strip_prefix("lib").unwrap_or(name).split('.').next().unwrap_or(name)
}

/// Each name of each library, with its title.
fn library_names(groups: &[Group]) -> BTreeSet<(String, String)> {
    let mut names = BTreeSet::new();
    for history in groups.iter().map(|group| &group.history) {
        for item in history.items() {
            let title = history.title_of(item);
            let aliases =
                if let Item::Loaded(object) = item { &history.objects[object].names[..] } else { &[] };
            let aliases = aliases.iter().map(String::as_str).chain([&title, file_name(&title)]);
            names.extend(aliases.map(|alias| (alias.to_owned(), title.clone())));
        }
    }
    names
}

fn nearest(name: &str, candidates: impl Iterator<Item = String>) -> Vec<String> {
    let name = name.to_lowercase();
    let similarity = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let forms = [&candidate, candidate.split('.').next().unwrap_or_default(), stem(&candidate)];
        forms.map(|form| strsim::normalized_damerau_levenshtein(&name, form)).into_iter().fold(0.0, f64::max)
    };
    let candidates: BTreeSet<_> = candidates.collect();
    let mut scored: Vec<_> = candidates.into_iter().map(|it| (similarity(&it), it)).collect();
    scored.retain(|&(score, _)| score >= MIN_SIMILARITY);
    scored.sort_by(|one, other| other.0.total_cmp(&one.0));
    scored.into_iter().take(MAX_NEAR_NAMES).map(|(_, name)| name).collect()
}

struct Symbols<'a> {
    files: Vec<Linkage<'a>>,
    looked_up: BTreeSet<&'a [u8]>,
}

impl<'a> Symbols<'a> {
    fn of(groups: &'a [Group<'a>]) -> Self {
        let (histories, mut seen) = (groups.iter().map(|group| &group.history), FxHashSet::default());
        let files = histories.clone().flat_map(|history| {
            history.objects.iter().filter_map(|object| history.run.names.file(object.library))
        });
        Self {
            files: files.filter(|file| seen.insert(file.identity)).filter_map(Linkage::of).collect(),
            looked_up: histories.flat_map(|it| &it.lookups).map(|it| it.symbol.as_bytes()).collect(),
        }
    }

    fn matching(&self, is_wanted: impl Fn(&[u8]) -> bool) -> BTreeSet<String> {
        let all = self.looked_up.iter().copied().chain(self.files.iter().flat_map(Linkage::symbol_names));
        let wanted = all.filter(|name| !name.is_empty() && is_wanted(name)).take(MAX_CANDIDATES);
        wanted.map(|name| String::from_utf8_lossy(name).into_owned()).collect()
    }

    fn exact(&self, name: &str) -> Option<Matches> {
        let is_known = self.looked_up.contains(name.as_bytes())
            || self.files.iter().any(|file| file.defines(name))
            || self.files.iter().any(|file| file.references_to(name.as_bytes()).next().is_some());
        is_known.then(|| Matches::Symbols(vec![name.to_owned()]))
    }

    /// A demangled name may have a parameter list, which selects no overload.
    fn partial(&self, name: &str) -> Option<Matches> {
        let name = name.split(['(', '@']).next().map(str::trim).filter(|name| !name.is_empty())?;
        // Mangling abbreviates the names of the standard library, and spells out no operator.
        let is_spelled = |word: &&str| !["std", "operator", "string", "allocator"].contains(word);
        let words: Vec<_> = words(name).filter(is_spelled).map(Finder::new).collect();
        let candidates = self.matching(|symbol| words.iter().all(|word| word.find(symbol).is_some()));
        let mut scored: Vec<_> = (candidates.into_iter())
            .filter_map(|symbol| {
                let readable = demangle(&symbol);
                let is_whole =
                    readable.strip_suffix(name).is_some_and(|it| it.is_empty() || it.ends_with("::"));
                (readable.contains(name) || symbol.contains(name)).then_some((
                    !is_whole,
                    readable.len(),
                    symbol,
                ))
            })
            .collect();
        scored.sort();
        let is_partial = scored.first()?.0;
        let best = scored.into_iter().take_while(|scored| scored.0 == is_partial);
        Some(Matches::Symbols(best.map(|(.., symbol)| symbol).collect()))
    }

    /// A slip of the finger leaves one half of the name whole.
    fn resembling(&self, name: &str) -> impl Iterator<Item = String> {
        let last = words(name).last().unwrap_or(name).as_bytes();
        let (start, end) = last.split_at(last.len() / 2);
        let halves = [&start[..start.len().saturating_sub(1).max(start.len().min(2))], end].map(Finder::new);
        let scope = words(name).next().filter(|_| name.contains("::")).map(Finder::new);
        let is_close = |symbol: &[u8]| {
            let fits = match &scope {
                Some(scope) => scope.find(symbol).is_some(),
                None => symbol.len().abs_diff(name.len()) <= 3,
            };
            fits && (symbol.eq_ignore_ascii_case(last)
                || halves.iter().any(|half| half.find(symbol).is_some()))
        };
        self.matching(is_close).into_iter().map(|symbol| demangle(&symbol))
    }
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|word| !word.is_empty())
}
