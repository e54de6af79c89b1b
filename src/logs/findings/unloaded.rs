//! A crash in the wake of a library's end, as LD_DEBUG or the stack itself shows it.

use ldtrace_model::report::{Confidence, Kind};
use ldtrace_model::words::file_name;
use ldtrace_probes::runtimes;

use super::crash::{jumped_astray, show_fault};
use super::groups::Group;
use super::stack::{self, title};
use super::{Draft, context, listed};
use crate::logs::facts::{Crash, History, Log, Object};
use crate::logs::frame::Frame;

const MAX_MEMBERS: usize = 16;

pub fn find<'a>(group: &Group<'a>, log: &Log) -> Option<Draft<'a>> {
    let with_history = scenes(group, log).find_map(|scene| {
        scene.unmapped_address().or_else(|| scene.closed_handle()).or_else(|| scene.finalized_code())
    });
    let mut draft = with_history.or_else(|| stale_callback(&group.crash))?;
    draft.origins = group.origins();
    Some(draft)
}

/// What the loader last did before the crash, such as `unloaded libx.so`.
pub fn last_deed(group: &Group, log: &Log) -> Option<String> {
    let scene = scenes(group, log).next()?;
    let line = scene
        .history
        .last_event
        .as_ref()
        .map(|event| event.0)
        .filter(|&line| scene.is_earlier(Some(line)))?;
    scene.objects().find_map(|object| {
        // Most inits are long over, unless the loader printed nothing more.
        let initialized = object.initialized.filter(|_| scene.history.origin.line == line);
        let deeds = [
            (object.unmapped, "unloaded"),
            (object.finalized, "called the destructors of"),
            (initialized, "called the constructors of"),
        ];
        deeds
            .iter()
            .find(|deed| deed.0 == Some(line))
            .map(|deed| format!("{} {}", deed.1, file_name(&object.path)))
    })
}

/// What the loader's lines suggest of a crash that they do not explain.
pub fn add_loader_hints(group: &Group, log: &Log, draft: &mut Draft) {
    let scene = scenes(group, log).next();
    if let Some((line, event)) = scene
        .as_ref()
        .and_then(|scene| scene.history.last_event.as_ref())
        .filter(|(line, _)| *line <= group.crash.origin.line)
    {
        draft.clue("before", format!("the loader's last event was \"{event}\""), *line);
    }
    if handle_user(&group.crash).is_some() {
        let closed =
            scene.iter().flat_map(Scene::closed).map(|object| file_name(&object.path)).collect::<Vec<_>>();
        draft.note("The loader is seldom at fault here: the usual cause is a handle that had been closed.");
        if !closed.is_empty() {
            draft.note(format!("Closed before it, the latest first: {}.", listed(closed)));
        }
    }
}

struct Scene<'a> {
    crash: &'a Crash,
    history: &'a History,
}

fn scenes<'a>(group: &'a Group, log: &'a Log) -> impl Iterator<Item = Scene<'a>> {
    let members = group.members.iter().take(MAX_MEMBERS);
    members.filter_map(|&crash| Some(Scene { crash, history: log.histories.of(&crash.origin)? }))
}

/// The call that was given a handle and faulted in the loader, and its caller.
fn handle_user(crash: &Crash) -> Option<(String, &Frame)> {
    let culprit = stack::culprit(&crash.frames)?;
    let (call, symbol) =
        context::loader_call(&crash.frames[..culprit]).filter(|(call, _)| !call.ends_with("open"))?;
    Some((symbol.map_or(call.into(), |symbol| format!("{call}(\"{symbol}\")")), &crash.frames[culprit]))
}

impl<'a> Scene<'a> {
    fn objects(&self) -> impl Iterator<Item = &'a Object> + use<'a> {
        self.history.objects.values()
    }

    fn is_earlier(&self, line: Option<usize>) -> bool {
        line.is_some_and(|line| line <= self.crash.origin.line)
    }

    /// Those that a `dlclose` named, the latest first.
    fn closed(&self) -> Vec<&'a Object> {
        let is_closed = |object: &&Object| {
            self.is_earlier(object.finalized)
                && (!object.followed_another || object.opened_by.is_some())
                && self.history.exit_line.is_none_or(|exit| object.finalized < Some(exit))
        };
        let mut closed: Vec<_> = self.objects().filter(is_closed).collect();
        closed.sort_by_key(|object| std::cmp::Reverse(object.finalized));
        closed
    }

    fn draft<'d>(&self, kind: Kind, confidence: Confidence, summary: String, object: &Object) -> Draft<'d> {
        let places =
            context::whereabouts(self.crash).into_iter().filter(|place| !place.starts_with("inside dl"));
        let summary = places.fold(summary, |summary, place| format!("{summary}, {place}"));
        let mut draft = Draft::error(kind, confidence, summary, Vec::new());
        let path = &object.path;
        if let Some((line, opener)) = &object.opened_by {
            draft.clue("opened", format!("{opener} opened {path}"), *line);
        } else if let Some(line) = object.initialized {
            draft.clue("opened", format!("the loader initialized {path}"), line);
        }
        if let Some(line) = object.finalized {
            draft.clue("finalized", format!("the loader ran the destructors of {path}"), line);
        }
        if let Some(line) = object.unmapped {
            draft.clue("closed", "it was unmapped", line);
        }
        show_fault(self.crash, &mut draft);
        draft.advise("To see who closed it, which LD_DEBUG does not show: ldtrace run -- COMMAND");
        draft
    }

    fn unmapped_address<'d>(&self) -> Option<Draft<'d>> {
        let top = self.crash.frames.first();
        let pc = top.filter(|top| top.is_nowhere()).and_then(|top| top.address);
        let address = pc.or(self.crash.address)?;
        // A later library may have been given the same addresses.
        let there = self.objects().filter(|object| object.range.contains(&address));
        let object = there
            .max_by_key(|object| object.unmapped.unwrap_or(usize::MAX))
            .filter(|object| self.is_earlier(object.unmapped))?;
        let who = stack::culprit(&self.crash.frames)
            .map_or("A thread".into(), |culprit| title(&self.crash.frames[culprit]));
        let deed = if pc.is_some() { "reached code" } else { "used memory" };
        let (name, offset) = (file_name(&object.path), address - object.range.start);
        let summary = format!("{who} {deed} at offset {offset:#x} in {name} after it had been unloaded");
        Some(self.draft(Kind::UseAfterDlclose, Confidence::Proven, summary, object))
    }

    /// Many libraries are closed in any MPI start-up, so one is named only if it alone fits.
    fn closed_handle<'d>(&self) -> Option<Draft<'d>> {
        let (call, user) = handle_user(self.crash)?;
        let mut closed = self.closed();
        let is_users = |object: &&Object| {
            object.opened_by.as_ref().is_some_and(|(_, opener)| Some(&**opener) == user.library())
        };
        if closed.iter().any(is_users) {
            closed.retain(is_users);
        } else if user.library().is_some_and(|library| runtimes::plugin(library).is_some()) {
            // A runtime's plugins are opened and closed by the runtime, and not by each other.
            closed.retain(|object| runtimes::plugin(file_name(&object.path)).is_none());
        }
        let [object] = closed[..] else { return None };
        let summary = format!(
            "{} was finalized before the {call} that crashed, called by {}",
            file_name(&object.path),
            title(user)
        );
        let mut draft = self.draft(Kind::UseAfterDlclose, Confidence::Likely, summary, object);
        draft.note(format!("The log does not show which handle {call} was given; this is the only closed library in it that fits."));
        Some(draft)
    }

    /// The library whose destructors are running now does not count.
    fn finalized_code<'d>(&self) -> Option<Draft<'d>> {
        let latest =
            self.objects().map(|object| object.finalized).filter(|&line| self.is_earlier(line)).max()?;
        let top = &self.crash.frames[stack::culprit(&self.crash.frames)?];
        let object = self
            .history
            .objects
            .get(top.library()?)
            .filter(|object| object.finalized.is_some() && object.finalized < latest)?;
        let summary =
            format!("{} crashed after the destructors of {} had run", title(top), file_name(&object.path));
        Some(self.draft(Kind::PrematureFini, Confidence::Likely, summary, object))
    }
}

/// libc called a function that had been registered with it, and no code was there.
fn stale_callback<'d>(crash: &Crash) -> Option<Draft<'d>> {
    let [top, caller, ..] = &crash.frames[..] else { return None };
    let what = match caller.plain_name() {
        _ if !jumped_astray(crash) || top.address < Some(1 << 32) => return None,
        _ if caller.interrupted => "A signal handler",
        "nptl_deallocate_tsd" => "A thread-key destructor",
        "run_exit_handlers" | "exit" => "An exit handler",
        "call_tls_dtors" => "A thread-local destructor",
        "run_prefork_handlers" | "run_postfork_handlers" | "run_fork_handlers" => "A fork handler",
        _ => return None,
    };
    let summary = format!(
        "{what} was called at an address that is in no library, as when its library has been unloaded"
    );
    let mut draft = Draft::error(Kind::UseAfterDlclose, Confidence::Likely, summary, Vec::new());
    show_fault(crash, &mut draft);
    draft.advise("To see which library was there: ldtrace run -- COMMAND");
    Some(draft)
}
