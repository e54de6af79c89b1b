//! Where the threads of a job were when ldtrace stopped it, whether or not a rule says why.

use std::collections::BTreeMap;

use ldtrace_model::cores::ThreadGroup;
use ldtrace_model::event::Wait;
use ldtrace_model::report::{RankList, Role};
use ldtrace_probes::launchers;

use super::scene::Scene;

/// For a job that was only slow, or that waited for something that ldtrace cannot follow.
pub fn whereabouts_at_timeout(scenes: &[Scene]) -> Vec<String> {
    const MAX_PLACES: usize = 8;
    let mut places: BTreeMap<(bool, String), Vec<u32>> = BTreeMap::new();
    for scene in scenes
        .iter()
        .filter(|scene| scene.standing.role != Role::Launcher && !scene.process.name().is_empty())
    {
        let threads = &scene.process.image.stalls;
        if let Some(thread) = threads.iter().find(|thread| thread.wait == Wait::Running).or(threads.first()) {
            let state = if thread.wait == Wait::Running { "running" } else { "waiting" };
            let (rank, place) = (
                scene.standing.rank(),
                match scene.mpi_call(&thread.at) {
                    Some((function, caller)) => {
                        format!("in {function}, called by {}", scene.actor(caller, &thread.at))
                    }
                    None => format!("{state} in {}", scene.actor_at(&thread.at)),
                },
            );
            let place = if rank.is_some() { place } else { format!("{} was {place}", scene.process.name()) };
            places.entry((rank.is_none(), place)).or_default().extend(rank);
        }
    }
    let mut lines: Vec<_> = (places.into_iter().take(MAX_PLACES))
        .map(|((_, place), mut ranks)| {
            ranks.sort_unstable();
            if ranks.is_empty() { place } else { format!("{}: {place}", RankList(&ranks)) }
        })
        .collect();
    lines.extend(
        (!lines.is_empty()).then(|| {
            "the job may only be slow; `ldtrace events -e stall --stacks` shows every thread".into()
        }),
    );
    lines
}

/// A rank's children count as that rank, but not the shell in front of it.
pub fn thread_groups(scenes: &[Scene]) -> Vec<ThreadGroup> {
    let mut groups = Vec::new();
    for scene in scenes {
        let program = scene.process.name();
        let is_wrapper = launchers::only_starts_others(&program);
        for thread in scene.process.image.stalls.iter().filter(|_| !scene.process.is_ldtrace()) {
            let name =
                |stack| super::name_frames(scene.tables.stack(stack), scene.tables, scene.names, |_| false);
            let group = ThreadGroup {
                tids: vec![thread.at.tid],
                ranks: scene.standing.family.filter(|_| !is_wrapper).into_iter().collect(),
                signalled: false,
                stack: thread.at.stack.map(name).unwrap_or_default(),
            };
            group.add_to(&mut groups);
        }
    }
    groups
}
