//! The libraries of a process at one moment, each under the one that brought it.

use ldtrace_model::Text;
use ldtrace_model::tables::LibraryId;
use ldtrace_model::timeline::{Class, Life, RowId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::View;

pub struct Branch {
    pub life: Life,
    /// The lines that join it to its parent.
    pub stem: String,
    pub origin: Origin,
}

#[derive(Clone, Copy, Default)]
pub struct Origin {
    parent: Option<LibraryId>,
    /// By a `dlopen` of its own, and not as a dependency.
    pub is_opened: bool,
}

/// Worked out once, since it reads files.
#[derive(Default)]
pub struct Origins {
    by_library: FxHashMap<LibraryId, Origin>,
    needs: FxHashMap<Text, FxHashSet<String>>,
}

impl View<'_> {
    /// Those that are loaded at the cursor. One that has been unloaded stays while the cursor is about it.
    pub(super) fn library_tree(&mut self) -> Vec<Branch> {
        let (timeline, cursor) = (self.trace.timeline, self.cursor);
        let is_there = |life: &Life| match life.unload {
            Some(unload) => cursor < unload || timeline.span(cursor).library == Some(life.library),
            // An exec replaces them all.
            None => self.now() < life.end_ns || life.end_ns >= timeline.process_of(cursor).end_ns,
        };
        let lives = self.trace.libraries(self.process()).iter().filter_map(|track| track.life_at(cursor));
        let mut loaded: Vec<_> = lives.copied().filter(is_there).collect();
        loaded.sort_by_key(|life| life.load);

        let (mut positions, mut by_call) = (FxHashMap::default(), FxHashMap::<_, Vec<Life>>::default());
        // The last list is of the roots.
        let mut children = vec![Vec::new(); loaded.len() + 1];
        for (index, life) in loaded.iter().enumerate() {
            let call = timeline.enclosing(life.load).next();
            let together = by_call.entry((timeline.span(life.load).thread, call)).or_default();
            let known = self.origins.by_library.get(&life.library).copied();
            let origin = known.unwrap_or_else(|| self.origin(life, call, together));
            together.push(*life);
            self.origins.by_library.insert(life.library, origin);
            let parent = origin.parent.and_then(|parent| positions.get(&parent).copied());
            children[parent.unwrap_or(loaded.len())].push((index, origin));
            positions.insert(life.library, index);
        }

        let mut branches = Vec::new();
        let mut pending: Vec<_> =
            children[loaded.len()].iter().rev().map(|&root| (root, String::new(), "", "")).collect();
        while let Some(((index, origin), above, joint, below)) = pending.pop() {
            branches.push(Branch { life: loaded[index], stem: format!("{above}{joint}"), origin });
            pending.extend(children[index].iter().rev().enumerate().map(|(from_last, &child)| {
                let (joint, further) = if from_last == 0 { ("└ ", "  ") } else { ("├ ", "│ ") };
                (child, format!("{above}{below}"), joint, further)
            }));
        }
        branches
    }

    /// `together` are those that the same call had loaded before it.
    fn origin(&mut self, life: &Life, call: Option<RowId>, together: &[Life]) -> Origin {
        let (trace, timeline) = (self.trace, self.trace.timeline);
        let name = trace.library(life.library).short_name();
        let needer = together.iter().find(|other| {
            let library = trace.library(other.library);
            let read = || trace.lookup.needed(library).into_iter().collect();
            self.origins.needs.entry(library.path.clone()).or_insert_with(read).contains(&name)
        });
        let opener = call.filter(|&call| timeline.span(call).class == Class::Open);
        // If the files have changed since, it is still known that a `dlopen` loaded it all for the first.
        if let Some(parent) = needer.or(opener.and(together.first())) {
            return Origin { parent: Some(parent.library), is_opened: false };
        }
        Origin { parent: self.caller(opener.unwrap_or(life.load)), is_opened: opener.is_some() }
    }

    /// The first library on a row's stack that is not the loader or libc.
    pub(super) fn caller(&self, row: RowId) -> Option<LibraryId> {
        let frames = &self.trace.lookup.tables().stack(self.trace.timeline.kind(row).stack()?).frames;
        let mut libraries = frames.iter().filter_map(|frame| frame.location.library);
        libraries.find(|&library| !self.trace.lookup.is_plumbing(self.trace.library(library)))
    }
}
