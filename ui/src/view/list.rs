//! The rows that the filter leaves, and the search among them. Both scan a slice at a time, so that keys
//! are answered however long the trace is.

use ldtrace_model::timeline::RowId;

use super::filter::{Filter, mentions};
use crate::Trace;

const ROWS_PER_SLICE: u32 = 512;

pub struct EventList<'a> {
    trace: Trace<'a>,
    pub filter: Filter,
    /// `None` for every row. Until a new filter has seen them all, these are the last one's.
    rows: Option<Vec<RowId>>,
    /// What the new filter has kept, and the next row for it.
    filtering: Option<(Vec<RowId>, RowId)>,
    /// In lower case.
    pub needle: String,
    search: Option<Search>,
    /// The first position on the screen.
    pub top: u32,
}

struct Search {
    from: RowId,
    is_forward: bool,
    tried: u32,
}

pub enum Done {
    Filtered,
    Found(RowId),
    NotFound,
}

impl<'a> EventList<'a> {
    pub fn new(trace: Trace<'a>) -> Self {
        let (filter, rows, filtering, needle, search, top) = Default::default();
        Self { trace, filter, rows, filtering, needle, search, top }
    }

    pub fn len(&self) -> u32 {
        self.rows.as_ref().map_or(self.trace.timeline.len(), |rows| rows.len() as u32)
    }

    pub fn get(&self, position: u32) -> Option<RowId> {
        (position < self.len()).then(|| self.rows.as_ref().map_or(position, |rows| rows[position as usize]))
    }

    /// Where the row is, or would be.
    pub fn position(&self, id: RowId) -> u32 {
        self.rows.as_ref().map_or(id, |rows| rows.partition_point(|&row| row < id) as u32)
    }

    /// The row that is this many places on, or the one at that end.
    pub fn moved(&self, id: RowId, places: isize) -> Option<RowId> {
        let position = self.position(id);
        let skips_nothing = places > 0 && self.get(position) != Some(id);
        let target = (position as usize).saturating_add_signed(places - isize::from(skips_nothing));
        self.get(target.min(self.len().checked_sub(1)? as usize) as u32)
    }

    pub fn set_filter(&mut self, filter: Filter) {
        self.filtering = (!filter.is_empty()).then(Default::default);
        self.rows.take_if(|_| filter.is_empty());
        self.filter = filter;
    }

    /// Goes once round the list. Forward it starts at `from`, and backward before it.
    pub fn search(&mut self, from: RowId, is_forward: bool) {
        self.search = (!self.needle.is_empty()).then_some(Search { from, is_forward, tried: 0 });
    }

    pub fn end_search(&mut self) {
        (self.needle, self.search) = Default::default();
    }

    pub fn is_match(&self, id: RowId) -> bool {
        !self.needle.is_empty() && self.trace.with_line(id, |line| mentions(line, &self.needle))
    }

    /// What it is busy with, and how far it is from 0 to 1.
    pub fn progress(&self) -> Option<(&'static str, f64)> {
        let share = |done: u32, all: u32| f64::from(done) / f64::from(all.max(1));
        let filtering =
            self.filtering.as_ref().map(|(_, next)| ("filtering", share(*next, self.trace.timeline.len())));
        filtering.or(self.search.as_ref().map(|search| ("searching", share(search.tried, self.len()))))
    }

    pub fn scan_slice(&mut self) -> Option<Done> {
        if self.filtering.is_some() { self.filter_slice() } else { self.search_slice() }
    }

    fn filter_slice(&mut self) -> Option<Done> {
        let (kept, next) = self.filtering.as_mut()?;
        let end = next.saturating_add(ROWS_PER_SLICE).min(self.trace.timeline.len());
        kept.extend((std::mem::replace(next, end)..end).filter(|&id| self.filter.wants(self.trace, id)));
        self.rows = Some(self.filtering.take_if(|_| end == self.trace.timeline.len())?.0);
        Some(Done::Filtered)
    }

    fn search_slice(&mut self) -> Option<Done> {
        let search = self.search.take()?;
        let (start, length) = (u64::from(self.position(search.from)), self.len());
        let end = search.tried.saturating_add(ROWS_PER_SLICE).min(length);
        let offsets =
            (search.tried..end).map(|tried| if search.is_forward { tried } else { length - 1 - tried });
        let mut rows =
            offsets.filter_map(|offset| self.get(((start + u64::from(offset)) % u64::from(length)) as u32));
        match rows.find(|&id| self.is_match(id)) {
            Some(id) => Some(Done::Found(id)),
            None if end == length => Some(Done::NotFound),
            None => {
                self.search = Some(Search { tried: end, ..search });
                None
            }
        }
    }
}
