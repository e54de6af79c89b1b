//! `ldtrace diff` as text.

use std::io::{self, Write};

use ldtrace_model::answers::diff::{Diff, Difference, Kind, Side, Step};
use ldtrace_model::words::counted;

use super::{duration, listed};
use crate::layout::write_labelled;

const MAX_OF_A_KIND: usize = 3;
const MAX_VARIABLES: usize = 6;
const LINE_CHARS: usize = 100;

pub fn write(output: &mut impl Write, diff: &Diff, verbose: bool) -> io::Result<()> {
    if diff.same {
        writeln!(output, "No difference in libraries, bindings, loader calls, settings or endings.")?;
    } else {
        write_side(output, "good", &diff.good, verbose)?;
        write_side(output, "bad", &diff.bad, verbose)?;
        let settings = diff.differences.iter().take_while(|it| it.kind == Kind::Environment).count();
        write_differences(output, &diff.differences[..settings], verbose)?;
        if let Some(parting) = &diff.parting {
            let after = parting.after.as_ref().map(|step| format!(", after: {step}")).unwrap_or_default();
            write_labelled(output, "parted", &format!("in {}{after}", parting.who))?;
            write_values(
                output,
                [&parting.good, &parting.bad].map(|step| step.as_ref().map(step_text)),
                "nothing else",
            )?;
        }
        write_differences(output, &diff.differences[settings..], verbose)?;
    }
    diff.notes.iter().try_for_each(|note| write_labelled(output, "note", note))
}

fn write_side(output: &mut impl Write, label: &str, side: &Side, verbose: bool) -> io::Result<()> {
    let who = side.rank.map_or("the job".into(), |rank| format!("rank {rank}"));
    let ending = side.ending.map_or("had not ended".into(), |ending| ending.to_string());
    write_labelled(output, label, &format!("{}: {who} {ending}", side.trace))?;
    let shown = if verbose { usize::MAX } else { 1 };
    side.findings.iter().take(shown).try_for_each(|finding| write_labelled(output, "", finding))
}

fn step_text(step: &Step) -> String {
    let by = step.by.as_ref().map(|by| format!(", in {by}")).unwrap_or_default();
    format!("{} (at {}{by})", step.text, duration(step.time_ns))
}

fn write_values(output: &mut impl Write, values: [Option<String>; 2], lacking: &str) -> io::Result<()> {
    ["good:", "bad: "].into_iter().zip(values).try_for_each(|(side, value)| {
        write_labelled(output, "", &format!("  {side} {}", value.as_deref().unwrap_or(lacking)))
    })
}

/// Those of one kind stay together, where the first of them is.
fn write_differences(output: &mut impl Write, differences: &[Difference], verbose: bool) -> io::Result<()> {
    let mut kinds = Vec::new();
    for kind in differences.iter().map(|it| it.kind) {
        if !kinds.contains(&kind) {
            kinds.push(kind);
        }
    }
    for kind in kinds {
        let of_kind: Vec<_> = differences.iter().filter(|it| it.kind == kind).collect();
        let limit = if kind == Kind::Environment { MAX_VARIABLES } else { MAX_OF_A_KIND };
        let (shown, rest) = of_kind.split_at(if verbose { of_kind.len() } else { limit.min(of_kind.len()) });
        shown.iter().try_for_each(|it| write_difference(output, it, verbose))?;
        if !rest.is_empty() {
            let subjects: Vec<_> = rest.iter().map(|it| title(it, false)).collect();
            let names =
                if kind == Kind::Binding { String::new() } else { format!(": {}", listed(&subjects, false)) };
            write_labelled(output, "", &format!("… and {} more (-v){names}", rest.len()))?;
        }
    }
    Ok(())
}

fn title(it: &Difference, verbose: bool) -> String {
    let members = listed(&it.members, verbose);
    let libraries = counted(it.members.len() as u64, "library", "libraries");
    match it.kind {
        Kind::Binding => format!("{members} {} (derived)", it.subject),
        Kind::Unreached if !verbose => libraries,
        _ if !it.members.is_empty() => format!("{libraries}: {members}"),
        _ if it.subject.is_empty() => it.who.to_string(),
        _ => it.subject.clone(),
    }
}

fn write_difference(output: &mut impl Write, it: &Difference, verbose: bool) -> io::Result<()> {
    let label = if it.kind == Kind::Environment { "setting".into() } else { it.kind.name() };
    let who =
        if it.subject.is_empty() && it.members.is_empty() { String::new() } else { format!(" [{}]", it.who) };
    let (title, mut values) = (title(it, verbose), [it.good.clone(), it.bad.clone()]);
    if let (Kind::Environment, [Some(good), Some(bad)], false) = (it.kind, &values, verbose) {
        values = without_shared_ends([good, bad]).map(Some);
    }
    let line = match &values {
        [good, bad] if it.kind == Kind::Environment => {
            let [good, bad] =
                [good, bad].map(|value| value.as_ref().map_or("unset".into(), |it| format!("\"{it}\"")));
            format!("{title}: {good} in good, {bad} in bad")
        }
        [Some(good), Some(bad)] => format!("{title}: {good} in good, {bad} in bad"),
        [good, bad] => {
            let (side, value) = (if good.is_some() { "good" } else { "bad" }, good.as_ref().or(bad.as_ref()));
            let value = value.map_or("", String::as_str);
            let fact = if value.ends_with(&title) { value.to_owned() } else { format!("{title}: {value}") };
            return write_labelled(output, &label, &format!("only in {side}: {fact}{who}"));
        }
    };
    if line.chars().count() <= LINE_CHARS {
        return write_labelled(output, &label, &(line + &who));
    }
    write_labelled(output, &label, &(title + &who))?;
    write_values(output, values, "unset")
}

/// Of two lists of folders, the part in which they differ.
fn without_shared_ends(lists: [&str; 2]) -> [String; 2] {
    let [one, other] = lists.map(|list| list.split(':').collect::<Vec<_>>());
    let head = one.iter().zip(&other).take_while(|(one, other)| one == other).count();
    let tail = one[head..]
        .iter()
        .rev()
        .zip(other[head..].iter().rev())
        .take_while(|(one, other)| one == other)
        .count();
    [one, other].map(|mut list| {
        if tail > 1 {
            list.splice(list.len() - tail.., ["…"]);
        }
        if head > 1 {
            list.splice(..head, ["…"]);
        }
        list.join(":")
    })
}
