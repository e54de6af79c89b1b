//! Which lanes the timeline has, as its folds are opened and closed.

use std::ops::Range;

use ldtrace_model::timeline::RowId;
use rustc_hash::FxHashSet;

use super::View;

/// How many levels of calls a thread shows until it is opened.
const FOLDED_LEVELS: usize = 2;
const ROOMY_FOLDED_LEVELS: usize = 4;
const MAX_INDENT: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    /// One process, or several that did the same. It opens into the insides of the first.
    Group {
        first: usize,
    },
    /// Opens into the other members of a group.
    Others {
        first: usize,
    },
    Member {
        process: usize,
    },
    Calls {
        thread: usize,
        level: usize,
    },
    MoreThreads {
        process: usize,
        count: usize,
    },
    Library {
        process: usize,
        track: usize,
        is_pinned: bool,
    },
    MoreLibraries {
        process: usize,
        count: usize,
    },
    Evidence {
        line: usize,
    },
}

pub struct Placed {
    pub lane: Lane,
    pub indent: usize,
    /// Whether it is open, if it can be.
    pub fold: Option<bool>,
}

#[derive(Default)]
pub struct Lanes {
    /// Never empty.
    pub list: Vec<Placed>,
    pub open: FxHashSet<Lane>,
    pub selected: usize,
    pub top: usize,
    /// From the finding's process to its evidence.
    pub story: Range<usize>,
    /// The screen is tall.
    pub is_roomy: bool,
}

impl Lanes {
    pub fn current(&self) -> &Placed {
        &self.list[self.selected]
    }

    pub fn position(&self, lane: Lane) -> Option<usize> {
        self.list.iter().position(|placed| placed.lane == lane)
    }
}

impl<'a> View<'a> {
    pub(super) fn arrange_lanes(&mut self) {
        let selected = self.lanes.list.get(self.lanes.selected).map(|placed| placed.lane);
        let mut builder = Builder { view: self, list: Vec::new(), story: 0..0 };
        builder.add_groups(true);
        if builder.list.is_empty() {
            builder.add_groups(false);
        }
        (self.lanes.list, self.lanes.story) = (builder.list, builder.story);
        self.lanes.selected = selected.and_then(|lane| self.lanes.position(lane)).unwrap_or(0);
    }

    /// The lane that opens into a process.
    pub(super) fn lane_of(&self, process: usize) -> Lane {
        if self.groups.of(process).members[0] == process {
            Lane::Group { first: process }
        } else {
            Lane::Member { process }
        }
    }

    /// What the cursor moves over.
    pub(super) fn rows_of(&self, lane: Lane) -> &[RowId] {
        let timeline = self.trace.timeline;
        match lane {
            Lane::Calls { thread, level } => {
                timeline.threads[thread].levels.get(level).map_or(&[], Vec::as_slice)
            }
            Lane::Library { process, track, .. } => &self.trace.libraries(process)[track].rows,
            Lane::Evidence { .. } => self.story().map_or(&[], |story| &story.rows),
            Lane::Group { first: process }
            | Lane::Others { first: process }
            | Lane::Member { process }
            | Lane::MoreThreads { process, .. }
            | Lane::MoreLibraries { process, .. } => &timeline.contents[process].rows,
        }
    }

    /// Among the finding's lanes.
    pub(super) fn library_lane_of(&self, row: RowId) -> Option<usize> {
        self.lanes.story.clone().find(|&index| {
            let lane = self.lanes.list[index].lane;
            matches!(lane, Lane::Library { .. }) && self.rows_of(lane).binary_search(&row).is_ok()
        })
    }

    /// Selects the lane that shows the cursor best, unless the selected one has it.
    pub(super) fn follow_cursor(&mut self) {
        let (span, process) = (self.trace.timeline.span(self.cursor), self.process());
        let (thread, first) = (span.thread as usize, self.groups.of(process).members[0]);
        if self.rows_of(self.lanes.current().lane).binary_search(&self.cursor).is_err() {
            let [own, outermost] = [span.level(), 0].map(|level| Lane::Calls { thread, level });
            let candidates = [own, outermost, Lane::Member { process }, Lane::Group { first }];
            let found = candidates.into_iter().find_map(|lane| self.lanes.position(lane));
            self.lanes.selected = found.unwrap_or(self.lanes.selected);
        }
    }
}

struct Builder<'v, 'a> {
    view: &'v View<'a>,
    list: Vec<Placed>,
    story: Range<usize>,
}

impl Builder<'_, '_> {
    fn add(&mut self, lane: Lane, indent: usize) {
        self.list.push(Placed { lane, indent, fold: None });
    }

    /// Returns whether it is open.
    fn add_fold(&mut self, lane: Lane, indent: usize) -> bool {
        let is_open = self.view.lanes.open.contains(&lane);
        self.list.push(Placed { lane, indent, fold: Some(is_open) });
        is_open
    }

    fn add_groups(&mut self, is_filtered: bool) {
        let view = self.view;
        let is_wanted = |&&process: &&usize| {
            !is_filtered || view.list.filter.wants_process(&view.trace.timeline.processes[process])
        };
        for group in &view.groups.list {
            let (first, indent) = (group.members[0], group.depth.min(MAX_INDENT));
            let wanted: Vec<_> = group.members.iter().filter(is_wanted).copied().collect();
            if wanted.len() < group.members.len() {
                wanted
                    .into_iter()
                    .for_each(|process| _ = self.add_process(Lane::Member { process }, process, indent));
            } else if self.add_process(Lane::Group { first }, first, indent)
                && wanted.len() > 1
                && self.add_fold(Lane::Others { first }, indent + 1)
            {
                for &process in &wanted[1..] {
                    self.add_process(Lane::Member { process }, process, indent + 2);
                }
            }
        }
    }

    /// Returns whether it is open.
    fn add_process(&mut self, lane: Lane, process: usize, indent: usize) -> bool {
        let (view, start) = (self.view, self.list.len());
        if !self.add_fold(lane, indent) {
            return false;
        }
        let (timeline, filter, indent) = (view.trace.timeline, &view.list.filter, indent + 1);
        let story = view.story().filter(|story| story.process == process);
        let threads = &timeline.contents[process].threads;
        let is_prominent = |&thread: &usize| {
            let has_clue = |row: &RowId| timeline.span(*row).thread as usize == thread;
            thread == threads[0]
                || filter.names_threads()
                || story.is_some_and(|story| story.rows.iter().any(has_clue))
        };
        let wanted = threads.iter().copied().filter(|&thread| filter.wants_thread(&timeline.threads[thread]));
        let (prominent, more_threads): (Vec<_>, Vec<_>) = wanted.partition(is_prominent);
        prominent.into_iter().for_each(|thread| self.add_thread(thread, indent));

        let tracks = view.trace.libraries(process);
        let mut pinned = story.map(|story| story.libraries(view.trace)).unwrap_or_default();
        if filter.names_libraries() {
            pinned = (0..tracks.len())
                .filter(|&track| filter.wants_library(&tracks[track].name.to_str()))
                .collect();
        }
        pinned.iter().for_each(|&track| self.add(Lane::Library { process, track, is_pinned: true }, indent));
        if let Some(story) = story {
            (0..story.callout_lines(view.lanes.is_roomy))
                .for_each(|line| self.add(Lane::Evidence { line }, indent));
            self.story = start..self.list.len();
        }

        let count = more_threads.len();
        if count > 0 && self.add_fold(Lane::MoreThreads { process, count }, indent) {
            more_threads.into_iter().for_each(|thread| self.add_thread(thread, indent + 1));
        }
        let count = tracks.len() - pinned.len();
        if count > 0
            && !filter.names_libraries()
            && self.add_fold(Lane::MoreLibraries { process, count }, indent)
        {
            for track in (0..tracks.len()).filter(|track| !pinned.contains(track)) {
                self.add(Lane::Library { process, track, is_pinned: false }, indent + 1);
            }
        }
        true
    }

    fn add_thread(&mut self, thread: usize, indent: usize) {
        let folded = if self.view.lanes.is_roomy { ROOMY_FOLDED_LEVELS } else { FOLDED_LEVELS };
        let mut levels = self.view.trace.timeline.threads[thread].levels.len();
        let outermost = Lane::Calls { thread, level: 0 };
        if levels <= folded {
            self.add(outermost, indent);
        } else if !self.add_fold(outermost, indent) {
            levels = folded;
        }
        (1..levels).for_each(|level| self.add(Lane::Calls { thread, level }, indent));
    }
}
