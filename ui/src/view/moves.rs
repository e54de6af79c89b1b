//! Moves the cursor, and everything that is tied to it.

use ldtrace_model::timeline::{Class, Life, RowId, first_after, last_before};

use super::View;
use super::lanes::Lane;
use super::panes::Pane;

impl View<'_> {
    pub(super) fn go_to(&mut self, row: RowId) {
        self.place_cursor(row);
        self.follow_cursor();
    }

    /// Leaves the selected lane as it is.
    pub(super) fn place_cursor(&mut self, row: RowId) {
        self.cursor = row;
        self.library = None;
        self.window = self.window.showing(self.trace.timeline.span(row).time_ns);
        self.step = self.story().and_then(|story| story.step_at(row));
        self.select_step_in_findings();
    }

    pub(super) fn go_to_step(&mut self, step: usize) {
        let Some(clue) = self.story().and_then(|story| story.clues.get(step)) else { return };
        let (row, time_ns) = (clue.row, clue.step.time_ns);
        self.go_to(row);
        self.step = Some(step);
        self.window = self.window.showing(time_ns);
        self.select_step_in_findings();
        self.lanes.selected = self.library_lane_of(row).unwrap_or(self.lanes.selected);
    }

    pub(super) fn show_finding(&mut self, finding: usize) {
        self.finding = Some(finding);
        let story = &self.stories[finding];
        let (process, climax) = (story.process, story.climax());
        if self.trace.is_timed {
            self.window = story.framed(self.window, self.trace.timeline);
        }
        self.open_only(process);
        match climax {
            Some(step) => self.go_to_step(step),
            None => {
                self.trace.timeline.contents[process].rows.last().into_iter().for_each(|&row| self.go_to(row))
            }
        }
    }

    pub(super) fn show_next_finding(&mut self, places: isize) {
        let count = self.stories.len() as isize;
        if count == 0 {
            return self.tell("there are no findings");
        }
        self.show_finding(
            self.finding.map_or(0, |finding| (finding as isize + places).rem_euclid(count) as usize),
        );
        self.set_focus(Pane::Findings);
    }

    /// Without a finding, the place to start is the odd rank or the busiest process, at what sets it apart
    /// or else at its slowest `dlopen`.
    pub(super) fn show_overview(&mut self) {
        let (timeline, groups) = (self.trace.timeline, &self.groups.list);
        let of_ranks = groups.iter().find(|group| timeline.processes[group.members[0]].rank.is_some());
        let busiest = || groups.iter().max_by_key(|group| timeline.contents[group.members[0]].rows.len());
        let Some(group) = of_ranks.or_else(busiest) else { return };
        let (process, odd_load) = (group.members[0], group.oddity.as_ref().and_then(|oddity| oddity.load));
        let slowest = timeline.contents[process].rows.iter().rev().copied().max_by_key(|&row| {
            let span = timeline.span(row);
            (span.class == Class::Open).then(|| span.end_ns - span.time_ns)
        });
        self.open_only(process);
        self.go_to(odd_load.or(slowest).unwrap_or(0));
    }

    fn open_only(&mut self, process: usize) {
        let first = self.groups.of(process).members[0];
        let mut open = vec![self.lane_of(process)];
        if first != process {
            open.extend([Lane::Group { first }, Lane::Others { first }]);
        }
        self.lanes.open = open.into_iter().collect();
        self.fill_chart();
        self.lanes.selected = self.lanes.position(self.lane_of(process)).unwrap_or(0);
    }

    /// Libraries can take the rest of the pane, if they crowd out no other process and no finding.
    pub(super) fn fill_chart(&mut self) {
        self.arrange_lanes();
        let last = self.lanes.list.last().filter(|_| self.finding.is_none() || self.lanes.is_roomy);
        if let Some(last) = last.filter(|last| matches!(last.lane, Lane::MoreLibraries { .. })) {
            self.lanes.open.insert(last.lane);
            self.arrange_lanes();
        }
    }

    /// The cursor comes along to the nearest of the lane's rows that is on the screen.
    pub(super) fn select_lane(&mut self, index: usize, time_ns: u64) {
        self.lanes.selected = index.min(self.lanes.list.len() - 1);
        let (timeline, rows) = (self.trace.timeline, self.rows_of(self.lanes.current().lane));
        let split = rows.partition_point(|&row| timeline.span(row).time_ns <= time_ns);
        let candidates = rows[split.saturating_sub(1)..].iter().take(2).copied().filter(|&row| {
            timeline.span(row).time_ns < self.window.end_ns()
                && timeline.span(row).end_ns >= self.window.start_ns
        });
        let distance = |&row: &RowId| {
            time_ns.clamp(timeline.span(row).time_ns, timeline.span(row).end_ns).abs_diff(time_ns)
        };
        if let Some(row) = candidates.min_by_key(distance) {
            let window = self.window;
            self.place_cursor(row);
            self.window = window;
        }
    }

    pub(super) fn toggle_lane(&mut self) {
        let lane = match self.lanes.current().lane {
            Lane::Calls { thread, .. } => Lane::Calls { thread, level: 0 },
            lane => lane,
        };
        if let Some(index) = self.lanes.position(lane).filter(|&index| self.lanes.list[index].fold.is_some())
        {
            self.lanes.selected = index;
            if !self.lanes.open.remove(&lane) {
                self.lanes.open.insert(lane);
            }
            self.arrange_lanes();
        }
    }

    /// To the lane's next row that is in another column, so that every press is seen to move.
    pub(super) fn move_along_lane(&mut self, is_forward: bool) {
        let (timeline, columns) = (self.trace.timeline, self.areas.tracks.width);
        let lane = self.lanes.current().lane;
        let rows = self.rows_of(lane);
        let time_ns = self.now();
        let column = self.window.column(time_ns, columns).max(0) as u16;
        let edge = timeline.first_from(self.window.time_at(column + u16::from(is_forward), columns));
        let skips = self.window.contains(time_ns) && !matches!(lane, Lane::Evidence { .. });
        let target = if is_forward {
            first_after(rows, edge.saturating_sub(1).max(self.cursor))
                .filter(|_| skips)
                .or(first_after(rows, self.cursor))
        } else {
            last_before(rows, edge.min(self.cursor)).filter(|_| skips).or(last_before(rows, self.cursor))
        };
        target.into_iter().for_each(|row| self.place_cursor(row));
    }

    pub(super) fn zoom(&mut self, factor: f64) {
        let time_ns = self.now();
        let middle = self.window.start_ns + self.window.width_ns / 2;
        self.window =
            self.window.zoomed(factor, if self.window.contains(time_ns) { time_ns } else { middle });
    }

    /// To the call at the cursor, or the call that it is in.
    pub(super) fn zoom_to_call(&mut self) {
        let timeline = self.trace.timeline;
        let calls =
            std::iter::once(self.cursor).chain(timeline.enclosing(self.cursor)).map(|row| timeline.span(row));
        match calls.into_iter().find(|span| span.class.is_call()) {
            Some(span) => self.window = self.window.around(span.time_ns, span.end_ns),
            None => self.tell("this event is in no call"),
        }
    }

    pub(super) fn go_to_load(&mut self) {
        self.life_of_topic().into_iter().for_each(|life| self.jump(life.load));
    }

    pub(super) fn go_to_unload(&mut self) {
        let Some(life) = self.life_of_topic() else { return };
        match life.unload {
            Some(unload) => self.jump(unload),
            None => {
                self.tell(format!("{} was never unloaded", self.trace.library(life.library).short_name()))
            }
        }
    }

    fn jump(&mut self, row: RowId) {
        self.go_to(row);
        if self.listed == Pane::Findings && self.step.is_none() {
            self.set_focus(Pane::Events);
        }
    }

    /// A row that is about no library takes that of the call it is in, or else that of the code that made it.
    pub(super) fn life_of_topic(&mut self) -> Option<Life> {
        let (timeline, row) = (self.trace.timeline, self.topic().row);
        let of_call = || timeline.enclosing(row).next().filter(|_| timeline.span(row).class == Class::Search);
        let library = timeline.span(of_call().unwrap_or(row)).library.or_else(|| self.caller(row));
        let mut lives = self.trace.libraries(self.process()).iter().flat_map(|track| {
            // A `dlopen` comes before its load, and a stale handle may outlive a later load of the same name.
            let near = track.lives.partition_point(|life| Some(life.library) < library);
            track.lives.get(near)
        });
        let life = lives.find(|life| Some(life.library) == library).copied();
        if life.is_none() {
            self.tell("this event is about no library");
        }
        life
    }
}
