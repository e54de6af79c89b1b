//! The story of one library: how it came, why this copy, and how it went.

use ldtrace_model::answers::why::{Happening, LibraryStory};
use ldtrace_model::event::dlopen_flag_names;

use super::chain::Item;
use super::{Group, paths};
use crate::history::History;

/// Of a library that is opened and closed in a loop, the first and last are kept.
const MAX_HAPPENINGS: usize = 32;

/// One for each way in which it was loaded.
pub fn stories(groups: &[Group], title: &str) -> Vec<LibraryStory> {
    let mut stories: Vec<LibraryStory> = Vec::new();
    for Group { who, history } in groups {
        let mut ways: Vec<(_, Vec<Item>)> = Vec::new();
        for item in history.items().into_iter().filter(|&item| history.title_of(item) == title) {
            let way = (history.link(item), history.error_of(item));
            match ways.iter_mut().find(|(other, _)| *other == way) {
                Some((_, items)) => items.push(item),
                None => ways.push((way, vec![item])),
            }
        }
        for (_, items) in ways {
            let story = LibraryStory { who: who.clone(), ..story(history, &items) };
            match stories.iter_mut().find(|other| tell_the_same(other, &story)) {
                Some(other) => other.who.add(who),
                None => stories.push(story),
            }
        }
    }
    stories
}

fn tell_the_same(one: &LibraryStory, other: &LibraryStory) -> bool {
    let life =
        |story: &LibraryStory| story.life.iter().map(|it| (it.event, it.by.clone())).collect::<Vec<_>>();
    (&one.chain, &one.tried, &one.error, life(one)) == (&other.chain, &other.tried, &other.error, life(other))
}

fn story(history: &History, items: &[Item]) -> LibraryStory {
    let first = items[0];
    let mut chain: Vec<_> = history.lineage(first).map(|item| history.link(item)).collect();
    chain.reverse();
    let objects: Vec<_> = items
        .iter()
        .filter_map(|item| if let Item::Loaded(object) = item { Some(*object) } else { None })
        .collect();
    let needers: Vec<_> = (0..history.objects.len())
        .filter(|&other| objects.first().is_some_and(|object| history.objects[other].needs.contains(object)))
        .collect();
    let link = history.link(first);
    let mut also_needed_by: Vec<_> = needers.iter().map(|&needer| history.name_of(needer)).collect();
    also_needed_by.retain(|name| Some(name) != link.by.as_ref());
    also_needed_by.sort();
    also_needed_by.dedup();
    LibraryStory {
        who: Default::default(),
        name: link.name,
        path: link.path,
        time_ns: history.run.time_of(history.row_of(first)),
        error: history.error_of(first),
        chain,
        stack: history.run.named_stack(history.request_of(first).row),
        tried: paths::tried(history, first),
        shadowed: paths::shadowed(history, first, &needers),
        also_needed_by,
        global: history.global_scope().iter().any(|(object, _)| objects.binary_search(object).is_ok()),
        life: life(history, &objects),
        count: items.len() as u64,
    }
}

/// `objects` is sorted.
fn life(history: &History, objects: &[usize]) -> Vec<Happening> {
    let (run, is_it) = (history.run, |object: usize| objects.binary_search(&object).is_ok());
    let opens = history.requests.iter().filter(|it| it.path.is_some() && it.root.is_some_and(is_it));
    let mut rows: Vec<_> = opens.map(|request| (request.row, "dlopen", Some(request.flags))).collect();
    rows.extend(history.closes.iter().filter(|&&(_, it)| is_it(it)).map(|&(row, _)| (row, "dlclose", None)));
    rows.extend(
        objects.iter().filter_map(|&object| Some((history.objects[object].unloaded?, "unload", None))),
    );
    rows.sort_unstable();
    if rows.len() > MAX_HAPPENINGS {
        rows.drain(MAX_HAPPENINGS / 2..rows.len() - MAX_HAPPENINGS / 2);
    }
    let happenings = rows.iter().map(|&(row, event, flags)| {
        // A dependency goes when what needed it is closed.
        let is_told = |call: &_| rows.iter().any(|(row, ..)| row == call);
        let call = match event {
            "unload" => run.timeline.enclosing(row).next().filter(|call| !is_told(call)),
            _ => Some(row),
        };
        Happening {
            event,
            time_ns: run.time_of(row),
            by: call.and_then(|call| run.caller_title(call)),
            flags: flags.map(dlopen_flag_names),
            stack: call.map(|call| run.named_stack(call)).unwrap_or_default(),
        }
    });
    happenings.collect()
}
