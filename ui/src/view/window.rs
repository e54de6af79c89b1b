//! The stretch of time that is on the screen.

use super::cells::unit_of;

const NARROWEST_NS: u64 = 200;
/// Enough for `■ SIGSEGV`.
const MARGIN_COLUMNS: u16 = 10;
const FEWEST_COLUMNS: u16 = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub start_ns: u64,
    pub width_ns: u64,
    /// A little past the end of the trace, so that what is written at its end has room.
    pub limit_ns: u64,
}

impl Window {
    pub fn new(end_ns: u64) -> Self {
        Self { start_ns: 0, width_ns: 0, limit_ns: 0 }.fitted(end_ns, FEWEST_COLUMNS)
    }

    /// Makes the room after the end of the trace the same number of columns on any screen.
    pub fn fitted(self, end_ns: u64, columns: u16) -> Self {
        let margin_ns = end_ns / u64::from(columns.max(FEWEST_COLUMNS) - MARGIN_COLUMNS);
        let limit_ns = end_ns.saturating_add(margin_ns * u64::from(MARGIN_COLUMNS)).max(NARROWEST_NS);
        let fitted = Self { limit_ns, ..self };
        if self == self.whole() { fitted.whole() } else { fitted.placed(self.start_ns, self.width_ns) }
    }

    pub fn whole(self) -> Self {
        Self { start_ns: 0, width_ns: self.limit_ns, ..self }
    }

    fn placed(self, start_ns: u64, width_ns: u64) -> Self {
        let width_ns = width_ns.clamp(NARROWEST_NS, self.limit_ns);
        Self { start_ns: start_ns.min(self.limit_ns - width_ns), width_ns, ..self }
    }

    /// With margins, of which the right one is wide enough for a label.
    pub fn around(self, start_ns: u64, end_ns: u64) -> Self {
        let length = end_ns.saturating_sub(start_ns).max(NARROWEST_NS);
        let start_ns = start_ns.saturating_sub(length / 16);
        self.placed(start_ns, end_ns.saturating_add(length / 4).saturating_sub(start_ns))
    }

    pub fn end_ns(self) -> u64 {
        self.start_ns + self.width_ns
    }

    pub fn contains(self, time_ns: u64) -> bool {
        (self.start_ns..self.end_ns()).contains(&time_ns)
    }

    /// Keeps a moment where it is on the screen.
    pub fn zoomed(self, factor: f64, fixed_ns: u64) -> Self {
        let width_ns = ((self.width_ns as f64 * factor) as u64).clamp(NARROWEST_NS, self.limit_ns);
        let before = fixed_ns.saturating_sub(self.start_ns).min(self.width_ns);
        let new_before = u128::from(before) * u128::from(width_ns) / u128::from(self.width_ns);
        self.placed((self.start_ns + before).saturating_sub(new_before as u64), width_ns)
    }

    /// By a share of its width.
    pub fn panned(self, share: f64) -> Self {
        self.placed(self.start_ns.saturating_add_signed((self.width_ns as f64 * share) as i64), self.width_ns)
    }

    pub fn showing(self, time_ns: u64) -> Self {
        if self.contains(time_ns) {
            self
        } else {
            self.placed(time_ns.saturating_sub(self.width_ns / 2), self.width_ns)
        }
    }

    /// From -1, for anything earlier, to `columns`, for anything later.
    pub fn column(self, time_ns: u64, columns: u16) -> i32 {
        let Some(offset) = time_ns.checked_sub(self.start_ns) else { return -1 };
        (u128::from(offset) * u128::from(columns) / u128::from(self.width_ns)).min(columns.into()) as i32
    }

    /// When a column starts.
    pub fn time_at(self, column: u16, columns: u16) -> u64 {
        let offset =
            (u128::from(self.width_ns) * u128::from(column.min(columns))).div_ceil(columns.max(1).into());
        self.start_ns + offset as u64
    }

    /// Round moments and their names, far enough apart for the names to fit.
    pub fn ticks(self, columns: u16) -> Vec<(u64, String)> {
        let (unit, unit_name) = unit_of(self.end_ns());
        let name = |time_ns: u64, step: u64| {
            let decimals = unit.ilog10().saturating_sub(step.ilog10()) as usize;
            format!("{:.decimals$}{unit_name}", time_ns as f64 / unit as f64)
        };
        let fits = |&step: &u64| {
            let needed = (name(self.end_ns(), step).len() + 4).max(usize::from(columns) / 12);
            u128::from(step) * u128::from(columns) >= u128::from(self.width_ns) * needed as u128
        };
        let steps = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)));
        let Some(step) = steps.into_iter().find(fits) else { return Vec::new() };
        let times = (self.start_ns.div_ceil(step)..self.end_ns().div_ceil(step)).map(|index| index * step);
        times.map(|time_ns| (time_ns, name(time_ns, step))).collect()
    }
}
