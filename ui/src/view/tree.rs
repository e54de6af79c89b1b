//! The libraries of a process at one moment, each under the one that brought it.

use ldtrace_model::tables::LibraryId;
use ldtrace_model::timeline::{Class, Life, RowId};
use rustc_hash::FxHashMap;

use super::View;

pub struct Branch {
    pub life: Life,
    /// The lines that join it to its parent.
    pub stem: String,
    pub origin: Origin,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// The program, or what the kernel mapped with it.
    Start,
    Opened,
    Needed,
    /// It is not there any more.
    Unloaded,
}

/// The names that each library asks the loader for, read once.
pub type Needs = FxHashMap<ldtrace_model::Text, Vec<String>>;

impl View<'_> {
    /// Those that are loaded at the cursor, and then those that have been unloaded.
    pub(super) fn library_tree(&mut self) -> Vec<Branch> {
        let (cursor, now) = (self.cursor, self.now());
        let lives =
            self.trace.libraries(self.process()).iter().filter_map(|track| track.life_at(cursor).copied());
        let (unloaded, mut loaded): (Vec<_>, Vec<_>) =
            lives.partition(|life| life.unload.is_some_and(|unload| unload <= cursor));
        let is_replaced =
            |life: &Life| life.end_ns <= now && life.end_ns < self.trace.timeline.process_of(cursor).end_ns;
        loaded.retain(|life| life.unload.is_some() || !is_replaced(life));
        loaded.sort_by_key(|life| life.load);

        let positions: FxHashMap<_, _> =
            loaded.iter().enumerate().map(|(index, life)| (life.library, index)).collect();
        // The last list is of the roots.
        let mut children = vec![Vec::new(); loaded.len() + 1];
        for index in 0..loaded.len() {
            let (parent, origin) = self.bringer(&loaded, index, &positions);
            children[parent.unwrap_or(loaded.len())].push((index, origin));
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
        branches.extend(unloaded.into_iter().map(|life| Branch {
            life,
            stem: String::new(),
            origin: Origin::Unloaded,
        }));
        branches
    }

    /// A parent was always loaded earlier.
    fn bringer(
        &mut self,
        loaded: &[Life],
        index: usize,
        positions: &FxHashMap<LibraryId, usize>,
    ) -> (Option<usize>, Origin) {
        let (trace, life) = (self.trace, loaded[index]);
        let timeline = trace.timeline;
        let call_of = |life: &Life| (timeline.span(life.load).thread, timeline.enclosing(life.load).next());
        let (thread, call) = call_of(&life);
        let together =
            loaded[..index].iter().rev().take_while(|other| call_of(other) == (thread, call)).count();
        let name = trace.library(life.library).short_name();
        let needer = (index - together..index).find(|&other| {
            let library = trace.library(loaded[other].library);
            self.needs
                .entry(library.path.clone())
                .or_insert_with(|| self.files.needed(library))
                .contains(&name)
        });
        if needer.is_some() {
            return (needer, Origin::Needed);
        }
        let opener = call.filter(|&call| timeline.span(call).class == Class::Open);
        if opener.is_some() && together > 0 {
            // The files have changed since, but all of it came in for the first.
            return (Some(index - together), Origin::Needed);
        }
        match self.caller(opener.unwrap_or(life.load)) {
            Some(caller) => {
                (positions.get(&caller).copied().filter(|&parent| parent < index), Origin::Opened)
            }
            None if opener.is_some() => (None, Origin::Opened),
            None => (None, Origin::Start),
        }
    }

    /// The first library on a row's stack that is not the loader or libc.
    pub(super) fn caller(&self, row: RowId) -> Option<LibraryId> {
        let frames = &self.trace.lookup.tables().stack(self.trace.timeline.kind(row).stack()?).frames;
        let mut libraries = frames.iter().filter_map(|frame| frame.location.library);
        libraries.find(|&library| !self.files.is_plumbing(self.trace.library(library)))
    }
}
