//! All that was loaded, each under what first asked for it.

use ldtrace_model::answers::why::{Link, Node, Tree};
use rustc_hash::FxHashMap;

use super::Group;
use super::chain::Item;
use crate::history::History;

pub fn trees(groups: &[Group]) -> Vec<Tree> {
    let mut trees: Vec<Tree> = Vec::new();
    for group in groups {
        let nodes = nodes(&group.history);
        let is_same = |tree: &&mut Tree| tree.nodes.iter().map(outcome).eq(nodes.iter().map(outcome));
        match trees.iter_mut().find(is_same) {
            Some(tree) => tree.who.add(&group.who),
            None if nodes.is_empty() => {}
            None => trees.push(Tree { who: group.who.clone(), nodes }),
        }
    }
    trees
}

/// One file may load in one rank and fail in another.
fn outcome(node: &Node) -> (&Link, &Option<String>) {
    (&node.link, &node.error)
}

fn nodes(history: &History) -> Vec<Node> {
    // The loads of one file in one way share a node, which is known by the first of them.
    let mut first_of: FxHashMap<Item, Item> = FxHashMap::default();
    let mut firsts = FxHashMap::default();
    let mut nodes: FxHashMap<Item, Node> = FxHashMap::default();
    let mut children: FxHashMap<Option<Item>, Vec<Item>> = FxHashMap::default();
    for item in history.items() {
        let unplaced: Vec<_> = history.lineage(item).take_while(|it| !first_of.contains_key(it)).collect();
        for item in unplaced.into_iter().rev() {
            let parent = history.parent(item).and_then(|parent| first_of.get(&parent).copied());
            let (link, error) = (history.link(item), history.error_of(item));
            let first = *firsts.entry((parent, link.clone(), error.clone())).or_insert(item);
            first_of.insert(item, first);
            children.entry(parent).or_default().extend((first == item).then_some(item));
            let node =
                nodes.entry(first).or_insert(Node { depth: 0, link, error, unloaded: false, count: 0 });
            node.count += 1;
            node.unloaded =
                matches!(item, Item::Loaded(object) if history.objects[object].unloaded.is_some());
        }
    }
    let below = |parent, depth| children.get(&parent).into_iter().flatten().rev().map(move |&it| (it, depth));
    let (mut pending, mut ordered): (Vec<_>, _) = (below(None, 0).collect(), Vec::new());
    while let Some((item, depth)) = pending.pop() {
        ordered.extend(nodes.remove(&item).map(|node| Node { depth, ..node }));
        pending.extend(below(Some(item), depth + 1));
    }
    ordered
}
