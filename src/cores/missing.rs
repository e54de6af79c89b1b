//! Says what a core lacks, and which of its files could not be used.

use ldtrace_model::words;

use super::check::Verdict;
use super::dump::Dump;
use super::objects::Object;
use super::threads::Walk;
use crate::memory::Memory;

const MAX_LISTED: usize = 3;

pub fn not_seen(dump: &Dump, objects: &[Object], walks: &[Walk]) -> Vec<String> {
    let mut lines = Vec::from_iter(truncation(dump, walks));
    let is_on_a_stack = |object: &&Object| {
        walks
            .iter()
            .flat_map(|walk| &walk.registers)
            .filter_map(|frame| frame.pc())
            .any(|pc| object.range.contains(&pc))
    };
    let (on_stacks, others): (Vec<_>, Vec<_>) = objects.iter().partition(is_on_a_stack);
    let ordered = || on_stacks.iter().chain(&others).filter(|object| !object.path.is_empty());
    const LOSS: &str = "frames there have no names, and the callers may be lost";
    let remedy = if dump.live.is_some() { "" } else { " (try --sysroot or --exe)" };
    for (verdict, one, many, effect) in [
        (Some(Verdict::Different), "is not the file", "are not the files", "that the process had loaded, so"),
        (Some(Verdict::Unchecked), "has", "have", "left nothing in the core to be checked against, so"),
        (None, "was", "were", "not found, so"),
    ] {
        let paths: Vec<_> = ordered().filter(|object| object.verdict == verdict).collect();
        let verb = if paths.len() == 1 { one } else { many };
        lines.extend(listed(&paths).map(|paths| format!("{paths} {verb} {effect} {LOSS}{remedy}")));
    }
    let rebuilt: Vec<_> =
        ordered().filter(|it| it.file.as_ref().is_some_and(|file| file.is_rebuilt)).collect();
    lines.extend(listed(&rebuilt).map(|paths| {
        format!("{paths} could be read only from memory, so nothing there has a name unless it is exported")
    }));
    let unchecked: Vec<_> =
        on_stacks.iter().filter(|object| object.verdict == Some(Verdict::Plausible)).collect();
    lines.extend(listed(&unchecked).map(|paths| {
        format!(
            "the headers of {paths} are not in the core, so little but sizes says that the names are right"
        )
    }));
    lines
}

fn listed(objects: &[&&Object]) -> Option<String> {
    (!objects.is_empty()).then(|| words::listed(objects.iter().map(|object| &object.path), MAX_LISTED))
}

fn truncation(dump: &Dump, walks: &[Walk]) -> Option<String> {
    let (bytes, expected) = dump.truncation()?;
    let has_lost_stack = |walk: &&Walk| {
        let sp = walk.registers.last().and_then(|registers| registers.sp());
        !walk.stack.complete && sp.is_some_and(|sp| dump.word(sp.wrapping_add(256)).is_none())
    };
    let mut line = format!("the core is truncated: it has {bytes} of {expected} bytes");
    match walks.iter().filter(has_lost_stack).count() {
        0 => {}
        1 if walks.len() == 1 => line += ", and lacks the stack",
        lost => line += &format!(", and lacks the stacks of {lost} of its {} threads", walks.len()),
    }
    if dump.word(dump.notes.auxv.get(libc::AT_EXECFN)).is_none() {
        line += "; the environment, which has the rank, is lost too";
    }
    Some(line + " (see `ulimit -c` and the disk's quota)")
}
