//! Folds a thread's run of identical `dlsym` calls into one call and a count.

use std::collections::BTreeMap;

use ldtrace_model::Tid;
use ldtrace_model::event::{Call, Event, EventKind};

#[derive(Default)]
pub struct Folder {
    ready: Vec<Event>,
    runs: BTreeMap<Tid, Run>,
}

struct Run {
    entry: EventKind,
    /// `None` until the first call has returned.
    result: Option<EventKind>,
    /// A repeated entry, which is folded only if its return repeats too.
    held: Option<Event>,
    repeats: Option<Event>,
}

impl Run {
    fn into_events(self) -> impl Iterator<Item = Event> {
        self.repeats.into_iter().chain(self.held)
    }
}

impl Folder {
    pub fn push(&mut self, event: Event) {
        if let Some(run) = self.runs.get_mut(&event.tid) {
            match (&run.result, &run.held) {
                (None, _) if matches!(event.kind, EventKind::Return { .. }) => {
                    run.result = Some(event.kind.clone());
                    return self.ready.push(event);
                }
                (Some(_), None) if event.kind == run.entry => return run.held = Some(event),
                (Some(result), Some(_)) if event.kind == *result => {
                    let so_far = match run.repeats {
                        Some(Event { kind: EventKind::Repeat { count }, .. }) => count,
                        _ => 0,
                    };
                    run.held = None;
                    return run.repeats =
                        Some(Event { kind: EventKind::Repeat { count: so_far + 1 }, ..event });
                }
                _ => {}
            }
        }
        if matches!(event.kind, EventKind::Enter { call: Call::Dlsym { .. }, .. }) {
            let run = Run { entry: event.kind.clone(), result: None, held: None, repeats: None };
            self.ready.extend(self.runs.insert(event.tid, run).into_iter().flat_map(Run::into_events));
        } else {
            // A lookup must not move past another thread's dlclose.
            self.end_runs();
        }
        self.ready.push(event);
    }

    pub fn take(&mut self, everything: bool) -> Vec<Event> {
        if everything {
            self.end_runs();
        }
        std::mem::take(&mut self.ready)
    }

    fn end_runs(&mut self) {
        while let Some((_, run)) = self.runs.pop_first() {
            self.ready.extend(run.into_events());
        }
    }
}

#[cfg(test)]
mod tests {
    use ldtrace_model::Address;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn lookup(symbol: &str) -> EventKind {
        EventKind::Enter {
            call: Call::Dlsym { handle: Address(1), symbol: symbol.into(), version: None },
            stack: None,
        }
    }

    fn answer(result: u64) -> EventKind {
        EventKind::Return { result: Some(result), error: None }
    }

    fn fold(events: impl IntoIterator<Item = (Tid, EventKind)>) -> Vec<Event> {
        let mut folder = Folder::default();
        events.into_iter().for_each(|(tid, kind)| folder.push(Event { time_ns: 0, pid: 1, tid, kind }));
        folder.take(true)
    }

    #[test]
    fn a_loop_of_lookups_becomes_three_events() {
        let events = fold((0..1000).flat_map(|_| [(1, lookup("f")), (1, answer(7))]));
        let kinds: Vec<_> = events.into_iter().map(|event| event.kind).collect();
        assert_eq!(kinds, [lookup("f"), answer(7), EventKind::Repeat { count: 999 }]);
    }

    fn any_step() -> impl Strategy<Value = (Tid, EventKind)> {
        let kind = prop_oneof![4 => Just(lookup("f")), 1 => Just(lookup("g")), 4 => Just(answer(1)), 1 => Just(answer(2)), 1 => Just(EventKind::Abandon)];
        (1..3u32, kind)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn unfolding_gives_back_each_threads_events(steps in prop::collection::vec(any_step(), 0..200)) {
            let folded = fold(steps.clone());
            for tid in 1..3 {
                let mut unfolded: Vec<EventKind> = Vec::new();
                for event in folded.iter().filter(|event| event.tid == tid) {
                    match event.kind {
                        EventKind::Repeat { count } => (0..count).for_each(|_| unfolded.extend_from_within(unfolded.len() - 2..)),
                        _ => unfolded.push(event.kind.clone()),
                    }
                }
                let original: Vec<_> = steps.iter().filter(|step| step.0 == tid).map(|step| step.1.clone()).collect();
                prop_assert_eq!(unfolded, original);
            }
        }
    }
}
