//! `ldtrace why` as text.

use std::io::{self, Write};

use ldtrace_model::answers::why::{How, LibraryStory, Link, SymbolStory, Tree, Why};
use ldtrace_model::report::Frame;
use ldtrace_model::words::{counted, file_name};

use super::{duration, listed};
use crate::layout::{BOLD, DIM, library_width, write_labelled, write_rows};
use crate::stack;
use crate::text::Plain;

pub fn write(output: &mut impl Write, why: &Why, verbose: bool) -> io::Result<()> {
    why.trees.iter().try_for_each(|tree| write_tree(output, tree))?;
    why.libraries.iter().try_for_each(|story| write_library(output, story, verbose))?;
    why.symbols.iter().try_for_each(|story| write_symbol(output, story, verbose))?;
    if why.trees.is_empty() && why.libraries.is_empty() && why.symbols.is_empty() {
        match &why.name {
            Some(name) => writeln!(output, "No library or symbol in this trace matches {}.", Plain(name))?,
            None => writeln!(output, "No load was seen.")?,
        }
    }
    if !why.near_names.is_empty() {
        writeln!(output, "Near names: {}", Plain(why.near_names.join(", ")))?;
    }
    if !why.other_matches.is_empty() {
        writeln!(output, "Also matching: {}", Plain(listed(&why.other_matches, verbose)))?;
    }
    if why.symbols.iter().any(|story| !story.bindings.is_empty()) {
        writeln!(output, "Bindings are derived from the recorded order and flags of the loads.")?;
    }
    if !why.unread_files.is_empty() {
        let files = listed(&why.unread_files, verbose);
        writeln!(output, "Gone or changed since the run, and so unread: {}", Plain(files))?;
    }
    Ok(())
}

fn origin(link: &Link) -> String {
    let by = link.by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
    match link.how {
        How::Program => "the program".into(),
        How::Kernel => "mapped by the kernel".into(),
        How::Unseen => "its load was not seen".into(),
        How::Preloaded => "preloaded".into(),
        How::Needed => format!("needed{by}"),
        How::Dlopen => format!("dlopen({}){by}", link.flags.as_deref().unwrap_or_default()),
        How::Libc => format!("loaded by libc{}", by.replacen(" by ", " for ", 1)),
    }
}

fn times(count: u64) -> Option<String> {
    (count > 1).then(|| format!("{count} times"))
}

fn write_tree(output: &mut impl Write, tree: &Tree) -> io::Result<()> {
    writeln!(output, "{BOLD}{}{BOLD:#}", Plain(&tree.who))?;
    let mut stems: Vec<&str> = Vec::new();
    for (index, node) in tree.nodes.iter().enumerate() {
        let next = tree.nodes[index + 1..].iter().find(|next| next.depth <= node.depth);
        let (branch, stem) = match next {
            _ if node.depth == 0 => ("", ""),
            Some(next) if next.depth == node.depth => ("├─ ", "│  "),
            _ => ("└─ ", "   "),
        };
        stems.truncate(node.depth);
        let remarks = [
            (!matches!(node.link.how, How::Needed | How::Program)).then(|| origin(&node.link)),
            times(node.count),
            node.error.as_ref().map(|error| format!("failed: {error}")),
            (node.unloaded && node.error.is_none()).then(|| "unloaded".into()),
        ];
        let remarks: String = remarks.into_iter().flatten().map(|remark| format!("  [{remark}]")).collect();
        let path = node.link.path.as_ref().unwrap_or(&node.link.name);
        let (folder, name) = path.split_at(path.len() - file_name(path).len());
        let (stems_text, folder, name, remarks) =
            (stems.concat(), Plain(folder), Plain(name), Plain(remarks));
        writeln!(output, "{stems_text}{branch}{DIM}{folder}{DIM:#}{name}{remarks}")?;
        stems.push(stem);
    }
    writeln!(output)
}

/// The label is on the first line only.
fn write_list(output: &mut impl Write, label: &str, lines: impl Iterator<Item = String>) -> io::Result<()> {
    lines
        .enumerate()
        .try_for_each(|(index, line)| write_labelled(output, if index == 0 { label } else { "" }, &line))
}

fn write_stack(output: &mut impl Write, frames: &[Frame], above: &[Frame], verbose: bool) -> io::Result<()> {
    let rows = [if verbose { stack::unfolded(frames) } else { stack::folded(frames, above) }];
    write_rows(output, &rows[0], library_width(&rows))
}

fn write_library(output: &mut impl Write, story: &LibraryStory, verbose: bool) -> io::Result<()> {
    let verdict = match (&story.path, &story.error) {
        (Some(path), None) => format!("is {path}"),
        (Some(path), Some(_)) => format!("is {path}, and failed to load"),
        (None, _) => "was not found".into(),
    };
    writeln!(output, "{BOLD}{} {}{BOLD:#}", Plain(&story.name), Plain(verdict))?;
    let scope = if story.global { "in the global scope" } else { "not in the global scope" };
    let facts = [
        Some(story.who.to_string()),
        Some(format!("at {}", duration(story.time_ns))),
        times(story.count),
        story.error.is_none().then(|| scope.into()),
    ];
    writeln!(output, "  {}", Plain(facts.into_iter().flatten().collect::<Vec<_>>().join("; ")))?;
    write_list(output, "error", story.error.iter().cloned())?;
    write_list(output, "chain", story.chain.iter().map(|link| format!("{}: {}", link.name, origin(link))))?;
    write_stack(output, &story.stack, &[], verbose)?;

    let tried = story.tried.iter().filter(|it| verbose || !it.variant || it.won);
    let folded = (story.tried.len() - tried.clone().count()) as u64;
    let folded = (folded > 0).then(|| {
        format!("and {} for particular processors (-v)", counted(folded, "subfolder", "subfolders"))
    });
    let lines =
        tried.map(|it| format!("{}, from {}: {}", it.path, it.rule, it.error.as_deref().unwrap_or("found")));
    write_list(output, "tried", lines.chain(folded))?;
    let build = |is_same| if is_same { "the same build" } else { "another build" };
    let copies =
        story.shadowed.iter().map(|it| format!("{}, from {}: {}", it.path, it.rule, build(it.same_build)));
    write_list(output, "shadowed", copies)?;
    if !story.also_needed_by.is_empty() {
        write_labelled(output, "needed", &format!("also by {}", listed(&story.also_needed_by, verbose)))?;
    }
    let mut above = &story.stack;
    for it in &story.life {
        let flags = it.flags.as_ref().map(|flags| format!(" with {flags}")).unwrap_or_default();
        let by = if it.event == "unload" { " in a call by" } else { " by" };
        let by = it.by.as_ref().map(|caller| format!("{by} {caller}")).unwrap_or_default();
        write_labelled(output, it.event, &format!("at {}{flags}{by}", duration(it.time_ns)))?;
        if it.event != "dlopen" || (verbose && it.stack != *above) {
            write_stack(output, &it.stack, above, verbose)?;
            above = &it.stack;
        }
    }
    writeln!(output)
}

fn write_symbol(output: &mut impl Write, story: &SymbolStory, verbose: bool) -> io::Result<()> {
    let mangled =
        if story.symbol == story.demangled { String::new() } else { format!(" ({})", story.symbol) };
    writeln!(output, "{BOLD}{}{BOLD:#}{}\n  {}", Plain(&story.demangled), Plain(mangled), Plain(&story.who))?;
    let definers = story.definers.iter().map(|it| {
        let marks = [
            Some(if it.global { "global" } else { "local" }),
            it.weak.then_some("weak"),
            it.data.then_some("data"),
            it.version.as_deref(),
        ];
        format!("{} ({})", it.path, marks.into_iter().flatten().collect::<Vec<_>>().join(", "))
    });
    write_list(output, "defined", definers.chain(story.definers.is_empty().then(|| "nowhere".into())))?;

    let mut referrers: Vec<(String, Vec<&String>)> = Vec::new();
    for bound in &story.bindings {
        let mut target = format!("to {}", bound.provider.as_deref().unwrap_or("nothing"));
        target.extend(
            bound.later_provider.iter().map(|it| format!(", or {it} if first called after its load")),
        );
        target.extend((!bound.certain).then_some(", unless an unread or unseen file defines it"));
        match referrers.iter_mut().find(|(other, _)| *other == target) {
            Some((_, list)) => list.push(&bound.referrer),
            None => referrers.push((target, vec![&bound.referrer])),
        }
    }
    let lines = referrers.into_iter().map(|(to, list)| format!("{to}: {}", listed(list, verbose)));
    write_list(output, "bound", lines)?;
    let lookups = story.lookups.iter().map(|it| {
        let result = match (it.found, &it.provider) {
            (None, _) => "never returned".into(),
            (Some(false), _) => "not found".into(),
            (Some(true), None) => "found".into(),
            (Some(true), Some(provider)) => format!("found in {provider}"),
        };
        let by = it.by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
        let count = times(it.count).map(|times| format!(", {times}")).unwrap_or_default();
        format!("at {} on {}{by}{count}: {result}", duration(it.time_ns), it.handle)
    });
    write_list(output, "dlsym", lookups)?;
    writeln!(output)
}
