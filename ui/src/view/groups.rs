//! Folds processes that did the same, and says what sets the others apart.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use ldtrace_model::report::{RankList, Severity};
use ldtrace_model::timeline::{Class, RowId};
use ldtrace_model::{Pid, Text};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::story::Story;
use crate::Trace;

const MAX_RANK_LIST_CHARS: usize = 16;

pub struct Group {
    /// The first stands for them all.
    pub members: Vec<usize>,
    pub name: String,
    /// How many ancestors it has.
    pub depth: usize,
    /// Of its worst finding.
    pub severity: Option<Severity>,
    pub oddity: Option<Oddity>,
}

/// How a group's libraries differ from those of most ranks.
pub struct Oddity {
    pub text: String,
    /// The first that the others lack.
    pub load: Option<RowId>,
}

pub struct Groups {
    /// Parents before their children; of siblings, those with findings and then the odd ones first.
    pub list: Vec<Group>,
    /// By index of process.
    pub of_process: Vec<usize>,
}

impl Groups {
    pub fn new(trace: Trace, stories: &[Story]) -> Self {
        let processes = &trace.timeline.processes;
        let mut findings: FxHashMap<Pid, Vec<usize>> = FxHashMap::default();
        for (index, story) in
            stories.iter().enumerate().filter(|(_, story)| story.finding.severity != Severity::Note)
        {
            story.finding.pids.iter().for_each(|&pid| findings.entry(pid).or_default().push(index));
        }

        // Position 0 is the parent of the processes that have none.
        let mut tree = vec![Node::default()];
        let mut positions = FxHashMap::default();
        let mut of_process: Vec<usize> = Vec::with_capacity(processes.len());
        for (index, process) in processes.iter().enumerate() {
            let parent = process.parent.map_or(0, |parent| of_process[parent]);
            let findings = findings.get(&process.pid);
            let ending = process.ending.map(|ending| ending.to_string());
            let likeness = (
                parent,
                &process.program,
                process.rank.is_some(),
                ending,
                findings,
                loads_hash(trace, index),
            );
            let position = *positions.entry(likeness).or_insert(tree.len());
            if position == tree.len() {
                tree.push(Node { finding: findings.map(|findings| findings[0]), ..Node::default() });
                tree[parent].children.push(position);
            }
            tree[position].members.push(index);
            of_process.push(position);
        }

        let mut list = in_order(trace, stories, &tree);
        for (index, group) in list.iter().enumerate() {
            group.members.iter().for_each(|&process| of_process[process] = index);
        }
        describe_odd_ranks(trace, &mut list);
        Self { list, of_process }
    }

    pub fn of(&self, process: usize) -> &Group {
        &self.list[self.of_process[process]]
    }
}

#[derive(Default)]
struct Node {
    members: Vec<usize>,
    children: Vec<usize>,
    finding: Option<usize>,
}

fn in_order(trace: Trace, stories: &[Story], tree: &[Node]) -> Vec<Group> {
    let processes = &trace.timeline.processes;
    let mut namesakes: FxHashMap<&Text, usize> = FxHashMap::default();
    processes.iter().for_each(|process| *namesakes.entry(&process.program).or_default() += 1);
    let mut list = Vec::new();
    let mut pending = vec![(0, 0usize)];
    while let Some((position, depth)) = pending.pop() {
        let node = &tree[position];
        let mut children = node.children.clone();
        children.sort_by_key(|&child| {
            let Node { members, finding, .. } = &tree[child];
            let rank = processes[members[0]].rank;
            (finding.unwrap_or(usize::MAX), rank.map_or(usize::MAX, |_| members.len()), rank)
        });
        pending.extend(children.into_iter().rev().map(|child| (child, depth + 1)));
        let Some(depth) = depth.checked_sub(1) else { continue };

        let story = node.finding.map(|finding| &stories[finding]);
        let mut members = node.members.clone();
        members.sort_by_key(|&member| {
            (story.is_none_or(|story| story.process != member), processes[member].rank)
        });
        let ranks: BTreeSet<_> = members.iter().filter_map(|&member| processes[member].rank).collect();
        let name = match members[..] {
            _ if !ranks.is_empty() => name_of_ranks(&Vec::from_iter(ranks)),
            [only] if namesakes[&processes[only].program] == 1 => trace.process_name(only),
            [only] => format!("{} {}", trace.process_name(only), processes[only].pid),
            _ => format!("{} ×{}", trace.process_name(members[0]), members.len()),
        };
        list.push(Group {
            members,
            name,
            depth,
            severity: story.map(|story| story.finding.severity),
            oddity: None,
        });
    }
    list
}

/// A long list will be cut, so its length comes first.
fn name_of_ranks(ranks: &[u32]) -> String {
    let list = RankList(ranks).to_string();
    if list.len() > MAX_RANK_LIST_CHARS { format!("{} {list}", ranks.len()) } else { list }
}

/// The names that a process loaded itself, each with its first load.
fn loads<'a>(trace: Trace<'a>, process: usize) -> FxHashMap<&'a Text, RowId> {
    let spans =
        trace.timeline.contents[process].rows.iter().rev().map(|&row| (row, trace.timeline.span(row)));
    let loads = spans.filter(|(_, span)| span.class == Class::Load);
    loads.filter_map(|(row, span)| Some((&trace.library(span.library?).name, row))).collect()
}

/// The same in whatever order the threads loaded them.
fn loads_hash(trace: Trace, process: usize) -> u64 {
    loads(trace, process).into_keys().map(|name| FxBuildHasher.hash_one(name)).fold(0, u64::wrapping_add)
}

fn describe_odd_ranks(trace: Trace, groups: &mut [Group]) {
    let processes = &trace.timeline.processes;
    let is_of_ranks = |group: &Group| processes[group.members[0]].rank.is_some();
    let Some(most) = groups.iter().filter(|group| is_of_ranks(group)).max_by_key(|group| group.members.len())
    else {
        return;
    };
    let (usual, usual_count) = (loads(trace, most.members[0]), most.members.len());
    for group in groups.iter_mut().filter(|group| is_of_ranks(group) && group.members.len() < usual_count) {
        let own = loads(trace, group.members[0]);
        let differences = [("also loads", &own, &usual), ("does not load", &usual, &own)];
        group.oddity = differences.into_iter().find_map(|(verb, loads, lacking)| {
            let only = loads.iter().filter(|(name, _)| !lacking.contains_key(*name));
            let (name, &load) = only.clone().min_by_key(|(_, row)| **row)?;
            // Another copy of the same library shows only in its path.
            let is_a_copy = lacking.keys().any(|other| other.file_name() == name.file_name());
            let mut text =
                if is_a_copy { format!("loads {name}") } else { format!("{verb} {}", name.file_name()) };
            text.extend(
                Some(only.count() - 1).filter(|&more| more > 0).map(|more| format!(" and {more} more")),
            );
            Some(Oddity { text, load: own.contains_key(name).then_some(load) })
        });
    }
}
