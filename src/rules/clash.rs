//! References that are bound to another library's definition, and what links one to a failure.

use ldtrace_model::event::Binding;
use ldtrace_model::report::{Confidence, Kind};
use ldtrace_model::signal::Signal;
use ldtrace_model::tables::{Frame, LibraryId};
use ldtrace_model::words::listed;
use ldtrace_probes::interfaces;

use super::draft::Draft;
use super::scene::Scene;
use crate::elf::{Definition, Linkage};
use crate::symbols::demangle;

/// A binding further out than this many changes of library has no bearing on a fault.
const NEAREST_CALLS: usize = 3;
const MAX_LISTED: usize = 5;
/// Libraries that share more names than this are two builds of one thing, which often works.
const MAX_ACCIDENTS: usize = 32;
const STAND_INS: [&str; 10] =
    ["str", "mem", "stp", "getopt", "getline", "getdelim", "asprintf", "vasprintf", "explicit_", "arc4"];
const SANITIZERS: [&str; 4] = ["libasan", "libtsan", "libhwasan", "libclang_rt"];

/// Strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Link {
    /// The referrer had called the wrong definition when the process failed.
    Called,
    /// A function that was running uses it.
    Used,
    /// The fault is in one of the libraries.
    Nearby,
    /// The process failed, in no particular place.
    Exit,
}

pub struct Clash<'a> {
    pub binding: &'a Binding,
    pub won: Definition,
    pub intended: Definition,
    pub link: Option<Link>,
}

/// Those that nobody meant, the best linked first.
pub fn clashes<'a>(scene: &Scene<'a>, is_wanted: impl Fn(&Binding) -> bool) -> Vec<Clash<'a>> {
    let bindings = scene.process.image.bindings.iter().filter(|it| it.winner != it.intended && is_wanted(it));
    let mut clashes: Vec<_> = bindings.filter_map(|binding| Clash::of(scene, binding)).collect();
    let running = if clashes.is_empty() { Vec::new() } else { running_functions(scene) };
    let pair = |clash: &Clash| (clash.binding.referrer, clash.binding.winner);
    for group in clashes.chunk_by_mut(|one, other| pair(one) == pair(other)) {
        let is_wholesale = group.len() > MAX_ACCIDENTS;
        group.iter_mut().for_each(|clash| {
            clash.link = clash.link(scene, &running).filter(|&link| !is_wholesale || link <= Link::Nearby)
        });
    }
    clashes.sort_by_key(|clash| (clash.link.is_none(), clash.link, clash.won.size == clash.intended.size));
    clashes
}

/// The program's own innermost functions at the failure, each with the slots that it uses.
fn running_functions(scene: &Scene) -> Vec<(Frame, Vec<u64>)> {
    const FRAMES: usize = 6;
    let frames = scene.end().into_iter().flat_map(|end| scene.own_frames(end));
    let used = |frame| scene.with_flow(frame, |flow| Some(flow.slots_used().collect())).unwrap_or_default();
    frames.take(FRAMES).map(|frame| (frame, used(frame))).collect()
}

fn is_deliberate(scene: &Scene, binding: &Binding, winner: &Linkage, intended: &Linkage) -> bool {
    let name = scene.library_name(binding.winner);
    let preloaded =
        scene.process.program.variable("LD_PRELOAD").is_some_and(|list| list.to_str().contains(&name));
    let is_profiler = interfaces::is_mpi(binding.symbol.as_bytes()) && !winner.defines(interfaces::MPI);
    (preloaded || is_profiler || interfaces::is_replaceable(&binding.symbol.to_str()))
        || scene.libraries().is_wrapped(&binding.symbol)
        || SANITIZERS.iter().any(|prefix| name.starts_with(prefix))
        || (scene.is_system(binding.winner) && scene.is_system(binding.intended))
        || (!scene.is_system(binding.winner)
            && !scene.is_system(binding.intended)
            && interfaces::DROP_IN_MARKERS
                .iter()
                .any(|marker| winner.defines(marker) && intended.defines(marker)))
}

impl<'a> Clash<'a> {
    fn of(scene: &Scene, binding: &'a Binding) -> Option<Self> {
        let (winner, own) = (scene.linkage(binding.winner)?, scene.linkage(binding.intended)?);
        let name = binding.symbol.as_bytes();
        let (won, intended) = (winner.definition(name)?, own.definition(name)?);
        let [one, other] = [(&winner, won), (&own, intended)]
            .map(|(it, at)| it.file.bytes_at(at.address).get(..at.size as usize));
        let is_same =
            winner.file.identity == own.file.identity || (!won.is_data && won.size > 0 && one == other);
        // Sharing is what a Fortran COMMON block is for.
        let is_common_block = won.is_data && name.ends_with(b"_") && won.size == intended.size;
        (!is_same && !is_common_block && !is_deliberate(scene, binding, &winner, &own)).then_some(Self {
            binding,
            won,
            intended,
            link: None,
        })
    }

    fn link(&self, scene: &Scene, running: &[(Frame, Vec<u64>)]) -> Option<Link> {
        let Binding { referrer, winner, intended, slot, .. } = *self.binding;
        let frames = scene.end().map_or(&[][..], |end| scene.frames(end));
        let mut calls = frames
            .windows(2)
            .filter(|pair| pair[0].location.library != pair[1].location.library)
            .take(NEAREST_CALLS);
        let is_this_call = |pair: &[Frame]| {
            (pair[0].location.library, pair[1].location.library) == (Some(winner), Some(referrer))
                && pair[0].lookup_offset().wrapping_sub(self.won.address) < self.won.size
        };
        if calls.any(is_this_call) {
            return Some(Link::Called);
        }
        // Programs replace parts of libc, and carry their own C++ library, all the time.
        let is_routine = scene.is_system(intended)
            || (scene.is_system(winner) && self.binding.symbol.as_bytes().starts_with(b"_Z"));
        let is_tested = [referrer, winner].iter().all(|&library| scene.is_packaged(library));
        let has_fault = scene.process.fatal_fault().is_some();
        let faulting = running.first().and_then(|(frame, _)| frame.location.library);
        // A program may replace a library's function on purpose, and an accident tends to end in a bad pointer.
        let is_arithmetic =
            scene.process.fatal_fault().is_some_and(|fault| fault.first.delivery.signal == Signal::FPE);
        let may_be_meant = scene.is_program(winner) && !self.won.is_data && is_arithmetic;
        if is_routine || may_be_meant || !scene.has_failed_by_itself() {
            None
        } else if has_fault
            && running
                .iter()
                .any(|(frame, used)| frame.location.library == Some(referrer) && used.contains(&slot))
        {
            Some(Link::Used)
        } else if is_tested {
            None
        } else if has_fault {
            (faulting == Some(referrer)
                || faulting == Some(intended)
                || (faulting == Some(winner) && (self.won.is_data || !scene.is_program(winner))))
            .then_some(Link::Nearby)
        } else {
            // A library's own copy of a function of libc is mostly a stand-in for systems that lack it.
            let is_stand_in = scene.is_system(winner)
                && !self.won.is_data
                && !self.intended.is_data
                && STAND_INS.iter().any(|it| self.symbol().starts_with(it));
            (!is_stand_in && !scene.children().any(|child| child.has_failed())).then_some(Link::Exit)
        }
    }

    pub fn libraries(&self) -> [LibraryId; 3] {
        [self.binding.winner, self.binding.intended, self.binding.referrer]
    }

    pub fn symbol(&self) -> String {
        demangle(&self.binding.symbol.to_str())
    }

    /// Such as `liba.so called f in libb.so, not its own`.
    pub fn sentence(&self, scene: &Scene) -> String {
        let [winner, intended, referrer] = self.libraries().map(|library| scene.library_name(library));
        let winner = if winner == intended {
            scene.tables.library(self.binding.winner).path.to_string()
        } else {
            winner
        };
        let verb = match self.link {
            Some(Link::Called) => "called",
            _ if self.binding.symbol.as_bytes().starts_with(b"_ZT") => "uses the",
            _ if self.won.is_data => "uses the variable",
            _ => "is bound to",
        };
        let rightful = if self.binding.intended == self.binding.referrer {
            "its own".into()
        } else {
            format!("the one in its dependency {intended}")
        };
        format!("{referrer} {verb} {} in {winner}, not {rightful}", self.symbol())
    }

    /// The finding for a clash that is linked to the failure. `all` are those of its kind.
    pub fn blame(&self, scene: &Scene, kind: Kind, summary: String, all: &[Clash]) -> Draft {
        // A program may define a library's function on purpose.
        let is_sure = self.link == Some(Link::Called)
            && !scene.is_program(self.binding.winner)
            && !scene.is_system(self.binding.intended);
        let mut draft =
            Draft::error(kind, if is_sure { Confidence::Proven } else { Confidence::Likely }, summary);
        draft.explain_end(scene);
        self.describe(scene, all, &mut draft);
        scene.end().into_iter().for_each(|end| scene.blame_plugins(end, &mut draft));
        draft
    }

    pub fn describe(&self, scene: &Scene, all: &[Clash], draft: &mut Draft) {
        let [winner, intended, _] = self.libraries().map(|library| scene.library_name(library));
        let [there, meant] =
            [self.won, self.intended].map(|it| if it.is_data { "a variable" } else { "a function" });
        if there != meant {
            draft.note(format!("{} is {there} in {winner}, but {meant} in {intended}.", self.symbol()));
        }
        let sizes =
            (self.won.is_data && self.intended.is_data && self.won.size != self.intended.size).then(|| {
                format!(" It has {} bytes there, and {} in {intended}.", self.won.size, self.intended.size)
            });
        draft.note(format!(
            "{winner} comes first in the global scope, so its {} wins.{}",
            self.symbol(),
            sizes.unwrap_or_default()
        ));
        let alike =
            all.iter().filter(|other| other.libraries() == self.libraries() && other.binding != self.binding);
        let others: Vec<_> = alike.map(Clash::symbol).collect();
        if !others.is_empty() {
            draft.note(format!("So do its {}.", listed(&others, MAX_LISTED)));
        }
        draft.note_provenance(scene, self.libraries());
    }
}
