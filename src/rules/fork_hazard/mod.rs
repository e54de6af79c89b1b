//! Trouble between a fork and its exec, and state that did not survive a fork.

mod exec;
mod lost;

use self::exec::{bad_exec, environment_race};
use self::lost::{lost_memory, lost_state, stuck_child_in_core};
use super::draft::Draft;
use super::scene::Scene;
use crate::replay::Forked;

const MAX_HANDLERS: usize = 6;

pub fn find(scene: &Scene) -> Vec<Draft> {
    let (process, forked) = (scene.process, scene.process.forked.as_ref());
    let race = forked.and_then(|forked| environment_race(scene, forked));
    let alone = || process.bad_exec.as_ref().map(|exec| bad_exec(scene, exec));
    let lost = forked
        .filter(|_| !process.has_own_program)
        .and_then(|forked| lost_state(scene, forked).or_else(|| lost_memory(scene, forked)));
    race.or_else(alone).into_iter().chain(lost).chain(stuck_child_in_core(scene)).collect()
}

fn show_fork(scene: &Scene, forked: &Forked, draft: &mut Draft) {
    let text = match forked.lost_threads.len() {
        0 => "in the parent".into(),
        others => format!("in the parent, which had {} threads", others + 1),
    };
    draft.clue("forked", text, &forked.at);
    let handlers: Vec<_> =
        forked.child_handlers.iter().take(MAX_HANDLERS).map(|it| scene.title_at(it.target)).collect();
    if !handlers.is_empty() {
        draft.note(format!("The child ran these atfork handlers: {}.", handlers.join(", ")));
    }
}
