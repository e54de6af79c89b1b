//! A real trace that has lost events, or has them out of order, still gets answers that add up.

use ldtrace::diff::{Side, diff};
use ldtrace::profile::Breakdown;
use ldtrace::why::why;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{RngSeed, TestRunner};

use super::{entries, plugin_host, with_run};

#[test]
fn no_loss_of_events_upsets_an_answer() {
    let scratch = plugin_host();
    scratch.trace(&[
        "sh",
        "-c",
        "./host ./libplug.so +./libplug.so; PMI_RANK=0 ./host ./libplug.so absent.so",
    ]);
    let ((whole, tables), report) = (entries(&scratch), scratch.report());
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 100,
        ..Default::default()
    };
    let changes = prop::collection::vec(any::<(Index, Option<Index>)>(), 0..60);
    let result = TestRunner::new(config).run(&changes, |changes| {
        let (mut damaged, count) = (whole.clone(), whole.len() - changes.len());
        for (one, other) in changes {
            match other {
                Some(other) => damaged.swap(one.index(count), other.index(count)),
                None => _ = damaged.remove(one.index(count)),
            }
        }
        with_run(&whole, &tables, |good| {
            with_run(&damaged, &tables, |run| {
                let [good_stints, stints] = [good.stints(None).unwrap(), run.stints(None).unwrap()];
                for name in [None, Some("libdep"), Some("value"), Some("absent")] {
                    why(run, &stints, name);
                }
                let side = Side { trace: "", rank: None, run, stints: &stints, report: &report };
                assert!(diff([side, side]).same);
                diff([Side { run: good, stints: &good_stints, ..side }, side]);
                if let Some(profile) = Breakdown::of(run, &stints, None).map(|it| it.profile(1)) {
                    assert_eq!(profile.phases.iter().map(|it| it.self_ns).sum::<u64>(), profile.total_ns);
                }
            })
        });
        Ok(())
    });
    result.unwrap();
}
