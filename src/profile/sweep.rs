//! Gives each instant to one interval: of those that cover it, the last to have begun.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::intervals::Interval;

/// The first covers all the others, and stays the first. Own times add up to its length.
pub fn nest(mut intervals: Vec<Interval>) -> Vec<Interval> {
    intervals.sort_by_key(|it| (it.times.start, Reverse(it.times.end)));
    let mut open_by_thread: FxHashMap<u32, Vec<usize>> = FxHashMap::default();
    let (mut open, mut now) = (Vec::<usize>::new(), intervals.first().map_or(0, |whole| whole.times.start));
    for index in 0..=intervals.len() {
        let until = intervals.get(index).map_or(u64::MAX, |next| next.times.start);
        while let Some(&last) = open.last().filter(|_| now < until) {
            let end = intervals[last].times.end.clamp(now, until);
            intervals[last].self_ns += end - now;
            now = end;
            open.pop_if(|_| intervals[last].times.end <= now);
        }
        let Some(thread) = intervals.get(index).map(|it| it.thread) else { break };
        open.push(index);
        let outer = open_by_thread.entry(thread).or_default();
        while outer.pop_if(|&mut it| intervals[it].times.end <= until).is_some() {}
        intervals[index].parent = outer.last().copied().or((index > 0).then_some(0));
        outer.push(index);
    }
    intervals
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::intervals::Activity;
    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn each_instant_goes_to_the_last_interval_to_begin(parts in prop::collection::vec((0..50u64, 0..50u64, 0..3u32), 0..20)) {
            let all = [(0, 100, 0)].into_iter().chain(parts);
            let nested = nest(all.map(|(start, length, thread)| Interval::new(Activity::Load, String::new(), start..start + length, thread)).collect());
            let mut expected = vec![0; nested.len()];
            for instant in 0..100 {
                expected[nested.iter().rposition(|it| it.times.contains(&instant)).unwrap_or(0)] += 1;
            }
            prop_assert_eq!(nested.iter().map(|it| it.self_ns).collect::<Vec<_>>(), expected);
        }
    }
}
