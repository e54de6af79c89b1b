//! What the processes of one rank or program did, as sets.

use std::collections::BTreeMap;
use std::hash::Hash;

use indexmap::IndexMap;
use ldtrace_model::answers::Who;
use ldtrace_model::answers::diff::Kind;
use ldtrace_model::event::{EventKind, dlopen_flag_names};
use ldtrace_model::tables::FileIdentity;
use ldtrace_model::timeline::{Class, RowId};
use ldtrace_model::words::file_name;
use ldtrace_probes::{launchers, runtimes};
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::masks::{HIDDEN, Masks};
use crate::history::History;
use crate::search_path::tidy;

pub const NOT_FOUND: &str = "not found";
pub const PROGRAM: &str = "the program";

type InOrder<Key, Value> = IndexMap<Key, Value, FxBuildHasher>;

/// Each entry, with the other side's value for its key. Two runs do most things in one order, so that is first
/// looked for after the last that was found, which misses the cache least.
pub fn side_by_side<'a, Key: Hash + Eq, Value>(
    own: &'a InOrder<Key, Value>,
    other: &'a InOrder<Key, Value>,
) -> impl Iterator<Item = (&'a Key, &'a Value, Option<&'a Value>)> {
    let mut expected = 0;
    own.iter().map(move |(key, value)| {
        let is_next = other.get_index(expected).is_some_and(|(next, _)| next == key);
        let place = if is_next { Some(expected) } else { other.get_index_of(key) };
        expected = place.map_or(expected, |place| place + 1);
        (key, value, place.map(|place| &other[place]))
    })
}

pub struct Digest<'a> {
    pub who: Who,
    pub histories: Vec<&'a History<'a>>,
    pub facts: InOrder<(Kind, String), Fact>,
    /// Each thing that it did, and when it first did.
    pub steps: InOrder<String, RowId>,
    pub has_failed: bool,
    masks: &'a Masks,
}

#[derive(Default)]
pub struct Fact {
    pub values: FxHashSet<String>,
    /// By path.
    pub builds: BTreeMap<String, FileIdentity>,
    pub first_row: RowId,
    pub is_failure: bool,
    /// The library that it follows from.
    pub library: Option<String>,
}

impl Fact {
    pub fn listed_values(&self) -> String {
        let mut values: Vec<_> = self.values.iter().map(String::as_str).collect();
        values.sort_unstable();
        values.join("; ")
    }
}

impl<'a> Digest<'a> {
    /// How a helper ends is a matter of timing, so only a principal's ending counts.
    pub fn of(histories: Vec<&'a History<'a>>, is_principal: bool, masks: &'a Masks) -> Self {
        let (who, facts, steps) = Default::default();
        let mut digest = Self { who, histories: histories.clone(), facts, steps, has_failed: false, masks };
        for history in histories {
            digest.who.add(&history.stint.who);
            digest.add_environment(history);
            digest.add_libraries(history);
            digest.add_calls(history);
            digest.add_course(history, is_principal);
        }
        digest
    }

    fn fact(&mut self, kind: Kind, subject: &str, value: &str, first_row: RowId) -> &mut Fact {
        let fact = self.facts.entry((kind, self.masks.apply(subject)));
        let fact = fact.or_insert_with(|| Fact { first_row, ..Fact::default() });
        fact.values.insert(self.masks.apply(value));
        fact
    }

    fn step(&mut self, text: &str, row: RowId) {
        self.steps.entry(self.masks.apply(text)).or_insert(row);
    }

    fn add_environment(&mut self, history: &History) {
        for (name, value) in &history.stint.program.environment {
            let Some((name, value)) = value.as_ref().map(|value| (name.to_str(), value.to_str())) else {
                continue;
            };
            self.fact(
                Kind::Environment,
                &name,
                if launchers::varies_by_launch(&name) { HIDDEN } else { &value },
                0,
            );
        }
    }

    fn add_libraries(&mut self, history: &History) {
        for (index, object) in history.objects.iter().enumerate() {
            let path = self.masks.apply(&tidy(history.path_of(index).as_ref()).to_string_lossy());
            let name = if index == 0 { PROGRAM } else { file_name(&path) };
            // A file with a random name was made for this run, and has that name in it.
            let build = object.library.identity.filter(|_| !path.ends_with(HIDDEN) && path.contains('/'));
            self.fact(Kind::Library, name, &path, object.loaded)
                .builds
                .extend(build.map(|it| (path.clone(), it)));
            self.step(&format!("loaded {path}"), object.loaded);
        }
        let missing = history.searches.iter().filter(|it| it.found().is_none());
        for search in missing.filter(|search| search.request == 0 || search.needer.is_some()) {
            self.fact(Kind::Library, &search.name, NOT_FOUND, search.tries[0].row).is_failure = true;
            self.step(&format!("did not find {}", search.name), search.tries[0].row);
        }
    }

    fn add_calls(&mut self, history: &History) {
        for request in &history.requests {
            let Some(path) = &request.path else { continue };
            let name = if path.is_empty() { PROGRAM.into() } else { path.file_name() };
            let outcome = match &request.error {
                Some(error) => format!("failed: {error}"),
                None if request.root.is_none() && request.flags & libc::RTLD_NOLOAD != 0 => {
                    "not loaded".into()
                }
                None => format!("opened with {}", dlopen_flag_names(request.flags)),
            };
            let library = (request.error.is_none() && !path.is_empty()).then(|| self.masks.apply(&name));
            let fact = self.fact(Kind::Dlopen, &name, &outcome, request.row);
            (fact.is_failure, fact.library) = (fact.is_failure || request.error.is_some(), library);
            self.step(&format!("dlopen of {name}: {outcome}"), request.row);
        }
        let name = |object| if object == 0 { PROGRAM.into() } else { history.name_of(object) };
        // There may be millions, and a table that large is dear to grow.
        self.facts.reserve(history.lookups.len());
        self.steps.reserve(history.lookups.len());
        for lookup in &history.lookups {
            let outcome = match (lookup.found, lookup.provider) {
                (None, _) => "never returned".into(),
                (Some(false), _) => NOT_FOUND.into(),
                (Some(true), None) => "found".into(),
                (Some(true), Some(provider)) => format!("found in {}", name(provider)),
            };
            let handle = lookup.object.map_or_else(|| history.handle_name(lookup), name);
            let subject = format!("{} on {handle}", lookup.symbol);
            let library = lookup.object.map(|_| self.masks.apply(&handle));
            let fact = self.fact(Kind::Dlsym, &subject, &outcome, lookup.row);
            (fact.is_failure, fact.library) = (fact.is_failure || lookup.found != Some(true), library);
            self.step(&format!("dlsym of {subject}: {outcome}"), lookup.row);
        }
        history
            .closes
            .iter()
            .for_each(|&(row, object)| self.step(&format!("dlclose of {}", name(object)), row));
    }

    fn add_course(&mut self, history: &History, is_principal: bool) {
        let (timeline, stint) = (history.run.timeline, history.stint);
        for &row in stint.own_rows() {
            let text = match timeline.span(row).class {
                Class::Runtime => {
                    history.run.call_at(row).map(|it| format!("called {}", runtimes::public_name(&it.name())))
                }
                Class::Fault => match timeline.kind(row) {
                    EventKind::Signal(delivery) => Some(format!("took {}", delivery.signal)),
                    _ => None,
                },
                _ => None,
            };
            text.into_iter().for_each(|text| self.step(&text, row));
        }
        let ending = timeline.processes[stint.process].ending;
        self.has_failed |= stint.is_last && ending.is_none_or(|ending| !ending.is_success());
        if let Some(&last) = stint.rows.last().filter(|_| is_principal && stint.is_last) {
            let text = ending.map_or("was still running".into(), |ending| ending.to_string());
            self.fact(Kind::Ending, "", &text, 0);
            self.step(&text, last);
        }
    }
}
