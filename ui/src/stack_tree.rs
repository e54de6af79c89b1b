//! The stacks of all of a job's threads as one tree, outermost first, which branches where they part.

use std::io::{self, Write};

use ldtrace_model::cores::ThreadGroup;
use ldtrace_model::report::{Frame, RankList};
use ldtrace_model::words::counted;

use crate::cores::members;
use crate::layout::{BOLD, DIM};
use crate::stack::{call_text, library_of};
use crate::text::Plain;

/// Of a longer run of frames without a branch, only the two ends are shown.
const MAX_RUN: usize = 12;
const MAX_BRANCHES: usize = 8;

/// Threads, and the frames of theirs that are still to be shown.
#[derive(Clone, Copy)]
struct Path<'a> {
    group: &'a ThreadGroup,
    frames: &'a [&'a Frame],
}

#[derive(Clone, Copy)]
enum Place<'a> {
    Root,
    /// A root that follows that of the main threads.
    BesideMain,
    Indented(&'a str),
}

pub fn write(output: &mut impl Write, groups: &[ThreadGroup], verbose: bool) -> io::Result<()> {
    let has_ranks = groups.iter().any(|group| !group.ranks.is_empty());
    let (shown, hidden): (Vec<_>, Vec<_>) =
        groups.iter().partition(|group| verbose || !has_ranks || !group.ranks.is_empty());
    let stacks: Vec<_> = shown.iter().map(|group| outermost_first(&group.stack, verbose)).collect();
    let paths: Vec<_> = shown.iter().zip(&stacks).map(|(group, frames)| Path { group, frames }).collect();
    // The threads that run `main` come first and share a root, even where their outermost frames differ.
    let (first, others): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| runs_main(path.group));
    let place = if first.is_empty() { Place::Root } else { Place::BesideMain };
    write_branches(output, Some(first).filter(|first| !first.is_empty()).as_slice(), Place::Root, verbose)?;
    write_branches(output, &branches(&others), place, verbose)?;
    let count: usize = hidden.iter().map(|group| group.tids.len()).sum();
    if count > 0 {
        writeln!(
            output,
            "… and {} outside the ranks (-v shows them)",
            counted(count as u64, "thread", "threads")
        )?;
    }
    if groups.is_empty() { Ok(()) } else { writeln!(output) }
}

fn runs_main(group: &ThreadGroup) -> bool {
    let mut functions = group.stack.iter().filter_map(|frame| frame.function.as_ref());
    functions.any(|name| name.starts_with("__libc_start_main"))
}

/// Ranks that wait in one call of MPI are each somewhere else in its polling loop, so that call is the end.
fn outermost_first(stack: &[Frame], verbose: bool) -> Vec<&Frame> {
    let shows_all = verbose || stack.iter().all(|frame| frame.plumbing);
    let mut frames: Vec<_> = stack.iter().rev().filter(|frame| shows_all || !frame.plumbing).collect();
    let is_mpi = |frame: &&Frame| frame.function.as_ref().is_some_and(|name| name.starts_with("MPI_"));
    if let Some(call) = frames.iter().position(is_mpi).filter(|_| !verbose) {
        frames.truncate(call + 1);
    }
    frames
}

/// Two calls on one line, or two places in a function without lines, read the same.
fn next_place<'a>(path: &Path<'a>) -> Option<impl PartialEq + use<'a>> {
    let frame = *path.frames.first()?;
    let address = frame.function.is_none().then_some(frame.address);
    Some((&frame.library, &frame.function, &frame.file, frame.line, address))
}

fn branches<'a>(paths: &[Path<'a>]) -> Vec<Vec<Path<'a>>> {
    let mut branches: Vec<Vec<Path>> = Vec::new();
    for path in paths {
        match branches.iter_mut().find(|branch| next_place(&branch[0]) == next_place(path)) {
            Some(branch) => branch.push(*path),
            None => branches.push(vec![*path]),
        }
    }
    branches
}

fn write_branches(
    output: &mut impl Write,
    branches: &[Vec<Path>],
    place: Place,
    verbose: bool,
) -> io::Result<()> {
    let limit = if verbose { usize::MAX } else { MAX_BRANCHES };
    for (index, branch) in branches.iter().enumerate().take(limit) {
        let has_ranks = branch.iter().any(|path| !path.group.ranks.is_empty());
        let (indent, twig, stem) = match place {
            Place::BesideMain if has_ranks => ("", "other threads of ", "  "),
            Place::Root | Place::BesideMain => ("", "", "  "),
            Place::Indented(indent) if index + 1 == branches.len() => (indent, "└─ ", "     "),
            Place::Indented(indent) => (indent, "├─ ", "│    "),
        };
        writeln!(output, "{indent}{twig}{BOLD}{}{BOLD:#}", label(branch))?;
        write_branch(output, branch.clone(), &format!("{indent}{stem}"), verbose)?;
    }
    if let Some(rest) = branches.get(limit..).filter(|rest| !rest.is_empty()) {
        let indent =
            if let Place::Indented(indent) = place { format!("{indent}└─ ") } else { String::new() };
        writeln!(
            output,
            "{indent}… {} in {} more places (-v shows them)",
            label(&rest.concat()),
            rest.len()
        )?;
    }
    Ok(())
}

fn write_branch(
    output: &mut impl Write,
    mut paths: Vec<Path>,
    indent: &str,
    verbose: bool,
) -> io::Result<()> {
    let mut run = Vec::new();
    while let Some(&frame) = paths[0].frames.first()
        && paths.iter().all(|path| next_place(path) == next_place(&paths[0]))
    {
        run.push(format!("{}  {DIM}{}{DIM:#}", Plain(call_text(frame)), Plain(library_of(frame))));
        paths.iter_mut().for_each(|path| path.frames = &path.frames[1..]);
    }
    if !verbose && run.len() > MAX_RUN + 1 {
        let middle = MAX_RUN / 3..run.len() - 2 * MAX_RUN / 3;
        run.splice(middle.clone(), [format!("… {} frames (-v shows them)", middle.len())]);
    }
    run.iter().try_for_each(|line| writeln!(output, "{indent}{line}"))?;
    if paths.iter().all(|path| path.frames.is_empty()) {
        return Ok(());
    }
    // What few threads do is more likely the cause than what all the rest do.
    let mut branches = branches(&paths);
    branches.sort_by_key(|branch| branch.iter().map(|path| path.group.tids.len()).sum::<usize>());
    write_branches(output, &branches, Place::Indented(indent), verbose)
}

fn label(paths: &[Path]) -> String {
    let mut all = ThreadGroup::default();
    paths.iter().for_each(|path| all.take_in(path.group));
    match (all.ranks.len(), all.tids.len()) {
        (0, 1) => format!("thread {}", members(&all)),
        (0, _) => format!("threads {}", members(&all)),
        (ranks, threads) if ranks == threads => RankList(&all.ranks).to_string(),
        (_, threads) => format!("{}, {threads} threads", RankList(&all.ranks)),
    }
}
