//! A process in a time namespace has another monotonic clock than ldtrace's.

/// A record is made after its process started and before ldtrace read it. A clock that disagrees is set right.
#[derive(Clone, Copy, Default)]
pub(super) struct Clock {
    started_ns: u64,
    ahead_ns: u64,
}

impl Clock {
    pub fn started_at(started_ns: u64) -> Self {
        Self { started_ns, ahead_ns: 0 }
    }

    pub fn convert(&mut self, own_ns: u64, read_ns: u64) -> u64 {
        let time =
            (own_ns.wrapping_sub(self.ahead_ns) as i64).max(self.started_ns as i64).min(read_ns as i64);
        self.ahead_ns = own_ns.wrapping_sub(time as u64);
        time as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_right_clock_is_left_alone_and_a_wrong_one_keeps_its_intervals() {
        let convert = |times: [u64; 3]| {
            let mut clock = Clock::started_at(1000);
            [0, 1, 2].map(|index| clock.convert(times[index], [1010, 1500, 1900][index]))
        };
        assert_eq!(convert([1005, 1205, 1705]), [1005, 1205, 1705]);
        assert_eq!(convert([9005, 9205, 9705]), [1010, 1210, 1710]);
        assert_eq!(convert([5, 205, 705]), [1000, 1200, 1700]);
    }
}
