//! When each library of a process was there.

use rustc_hash::FxHashMap;

use super::{Class, RowId, Timeline};
use crate::Text;
use crate::tables::{LibraryId, Tables};

/// Every load of one name. Copies that are loaded at once, in several namespaces, have a track each.
#[derive(Debug)]
pub struct LibraryTrack {
    pub name: Text,
    /// In order, and never overlapping.
    pub lives: Vec<Life>,
    /// The process's rows that are about it.
    pub rows: Vec<RowId>,
}

#[derive(Clone, Copy, Debug)]
pub struct Life {
    pub library: LibraryId,
    /// In an ancestor, if the process was forked with it.
    pub load: RowId,
    /// When its first destructor or exit handler returned.
    pub destroyed_ns: Option<u64>,
    pub unload: Option<RowId>,
    pub start_ns: u64,
    /// At its unload, an exec, or the end of the process.
    pub end_ns: u64,
}

impl LibraryTrack {
    /// The last to have begun by this row.
    pub fn life_at(&self, row: RowId) -> Option<&Life> {
        self.lives[..self.lives.partition_point(|life| life.load <= row)].last()
    }
}

#[derive(Default)]
struct Builder {
    tracks: Vec<LibraryTrack>,
    by_name: FxHashMap<Text, Vec<usize>>,
    /// The track of each library of the running program, and which of its lives it is.
    by_library: FxHashMap<LibraryId, (usize, usize)>,
}

impl Builder {
    fn begin(&mut self, life: Life, name: &Text) {
        let named = self.by_name.entry(name.clone()).or_default();
        let is_free =
            |&track: &usize| self.tracks[track].lives.last().is_none_or(|last| last.end_ns <= life.start_ns);
        let track = named.iter().copied().find(is_free).unwrap_or_else(|| {
            named.push(self.tracks.len());
            self.tracks.push(LibraryTrack { name: name.clone(), lives: Vec::new(), rows: Vec::new() });
            self.tracks.len() - 1
        });
        self.by_library.insert(life.library, (track, self.tracks[track].lives.len()));
        self.tracks[track].lives.push(life);
    }

    fn end_all(&mut self, time_ns: u64) {
        for (_, (track, life)) in self.by_library.drain() {
            let life = &mut self.tracks[track].lives[life];
            life.end_ns = life.end_ns.min(time_ns).max(life.start_ns);
        }
    }
}

pub(super) fn tracks(
    timeline: &Timeline,
    process: usize,
    of_parent: &[LibraryTrack],
    tables: &Tables,
) -> Vec<LibraryTrack> {
    let super::Process { start_ns, end_ns, .. } = timeline.processes[process];
    let mut builder = Builder::default();
    let fork = timeline.first_from(start_ns);
    for track in of_parent {
        if let Some(life) = track.life_at(fork).filter(|life| life.end_ns >= start_ns) {
            builder.begin(Life { destroyed_ns: None, unload: None, start_ns, end_ns, ..*life }, &track.name);
        }
    }
    for &row in &timeline.contents[process].rows {
        let span = timeline.span(row);
        if span.class == Class::Exec && !span.failed {
            builder.end_all(span.time_ns);
        }
        let Some(library) = span.library else { continue };
        if span.class == Class::Load {
            let (start_ns, end_ns) = (span.time_ns, end_ns.max(span.time_ns));
            let life = Life { library, load: row, destroyed_ns: None, unload: None, start_ns, end_ns };
            builder.begin(life, &tables.library(library).name);
        }
        // A `dlopen` comes before the load that it causes.
        let opener =
            (span.class == Class::Load).then(|| timeline.enclosing(row).next()).flatten().filter(|&call| {
                timeline.span(call).class == Class::Open && timeline.span(call).library == Some(library)
            });
        let Some(&(track, life)) = builder.by_library.get(&library) else { continue };
        let track = &mut builder.tracks[track];
        track.rows.extend(opener.filter(|opener| track.rows.last() < Some(opener)));
        track.rows.push(row);
        let life = &mut track.lives[life];
        match span.class {
            Class::Destructor if span.has_returned() => _ = life.destroyed_ns.get_or_insert(span.end_ns),
            Class::Unload => (life.unload, life.end_ns) = (Some(row), span.time_ns),
            _ => {}
        }
    }
    builder.tracks
}
