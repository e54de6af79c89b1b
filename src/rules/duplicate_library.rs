//! Two MPIs, two OpenMP runtimes or two copies of a library in one process, or one MPI under another's launcher.

use ldtrace_model::event::{Binding, Call};
use ldtrace_model::report::{Confidence, Kind, Severity};
use ldtrace_model::tables::LibraryId;
use ldtrace_probes::interfaces::{self, MPI_FAMILIES, OPENMP_QUERIES, OPENMP_REGIONS};

use super::clash::{self, Link};
use super::draft::Draft;
use super::scene::Scene;

pub fn find(scene: &Scene) -> Vec<Draft> {
    let rules = [wrong_launcher, openmp_refusal, split_openmp, crossed_copies, crash_in_twin];
    rules.into_iter().filter_map(|rule| rule(scene)).collect()
}

/// `libfoo` of `libfoo.so.2`, and of a wheel's `libfoo-1a2b3c4d.so.2`.
fn stem(scene: &Scene, library: LibraryId) -> Option<String> {
    let name = scene.linkage(library)?.known_as()?.split_once(".so")?.0;
    let is_hash = |part: &str| part.len() == 8 && part.bytes().all(|byte| byte.is_ascii_hexdigit());
    Some(name.rsplit_once('-').filter(|(_, end)| is_hash(end)).map_or(name, |(stem, _)| stem).to_owned())
}

fn are_both(scene: &Scene, one: LibraryId, other: LibraryId, marker: &str) -> bool {
    scene.defines(one, marker) && scene.defines(other, marker)
}

pub(super) fn are_copies(scene: &Scene, one: LibraryId, other: LibraryId) -> bool {
    interfaces::SINGLETONS.iter().any(|marker| are_both(scene, one, other, marker))
        || stem(scene, one).is_some_and(|name| Some(name) == stem(scene, other))
}

/// Their names, or their paths if the names are the same.
fn both(scene: &Scene, libraries: [LibraryId; 2]) -> String {
    let [one, other] = libraries.map(|library| scene.tables.library(library));
    match one.short_name() == other.short_name() {
        true => format!("{} and {}", one.path, other.path),
        false => format!("{} and {}", one.short_name(), other.short_name()),
    }
}

fn crossed_copies(scene: &Scene) -> Option<Draft> {
    // One OpenMP runtime that serves every library is the remedy for having two.
    let is_wanted = |it: &Binding| {
        are_copies(scene, it.winner, it.intended)
            && !are_both(scene, it.winner, it.intended, interfaces::OPENMP)
    };
    let clashes = clash::clashes(scene, is_wanted);
    let is_mpi = |clash: &&clash::Clash| {
        are_both(scene, clash.binding.winner, clash.binding.intended, interfaces::MPI)
    };
    let is_outside = |clash: &&clash::Clash| clash.binding.referrer != clash.binding.intended;
    let best = clashes.iter().filter(is_outside).find(|clash| clash.link.is_some() || is_mpi(clash));
    let clash = best.or(clashes.first().filter(|clash| clash.link.is_some_and(|link| link < Link::Exit)))?;
    let Binding { winner, intended, referrer, .. } = *clash.binding;
    let what = if is_mpi(&clash) { "Two MPIs" } else { "Two versions of a library" };
    let summary =
        format!("{what} are loaded, {}: {}", both(scene, [winner, intended]), clash.sentence(scene));
    let mut draft = if scene.has_failed_by_itself() || scene.process.has_timed_out() {
        clash.blame(scene, Kind::DuplicateLibrary, summary, &clashes)
    } else {
        let mut draft = Draft::warning(Kind::DuplicateLibrary, summary);
        clash.describe(scene, &clashes, &mut draft);
        draft
    };
    draft.advise(format!(
        "Rebuild {} against {}, so that the process has only one.",
        scene.library_name(referrer),
        scene.library_name(winner)
    ));
    Some(draft)
}

/// Each copy has its own state, and one cannot use what the other made.
fn crash_in_twin(scene: &Scene) -> Option<Draft> {
    let end = scene.end()?;
    let is_deliberate = |library: LibraryId| {
        let call = scene.libraries().get(library).and_then(|state| scene.loading_call(state));
        call.is_some_and(|call| matches!(call.call, Call::Dlopen { namespace: Some(_), .. }))
    };
    let mut running = scene.own_frames(end).filter_map(|frame| frame.location.library);
    // Without a fault, only MPI's own error handler points at a library.
    let failed = if scene.process.fatal_fault().is_some() {
        running.next()
    } else {
        running.find(|&id| scene.defines(id, interfaces::MPI))
    }?;
    let keeps_to_itself = interfaces::DROP_IN_MARKERS
        .iter()
        .chain([&interfaces::OPENMP])
        .any(|marker| scene.defines(failed, marker));
    let is_library = scene.linkage(failed)?.soname().is_some() && !keeps_to_itself;
    let mut others = scene.libraries().loaded().map(|state| state.id).filter(|&other| other != failed);
    let twin = others.find(|&other| {
        is_library && are_copies(scene, failed, other) && !is_deliberate(other) && !is_deliberate(failed)
    })?;
    let summary = format!(
        "Two copies of a library are loaded, {}, and the process failed in {}",
        both(scene, [failed, twin]),
        scene.actor_at(end)
    );
    let mut draft = Draft::error(Kind::DuplicateLibrary, Confidence::Likely, summary);
    draft.explain_end(scene);
    draft.note("Each copy has its own state, so neither can use an object that the other made.");
    draft.note_provenance(scene, [failed, twin]);
    draft.advise("Link everything in the process against one of them.");
    Some(draft)
}

/// A thread of one runtime's team asks the other runtime about it.
fn split_openmp(scene: &Scene) -> Option<Draft> {
    let bindings = &scene.process.image.bindings;
    let from_users = |names: &'static [&str]| {
        let is_among =
            move |it: &&Binding| names.iter().any(|name| it.symbol.as_bytes().starts_with(name.as_bytes()));
        bindings.iter().filter(is_among).filter(|it| !scene.defines(it.referrer, interfaces::OPENMP))
    };
    let regions: Vec<_> = from_users(&OPENMP_REGIONS).collect();
    let region = regions.iter().find(|it| scene.process.image.callbacks.has_started_threads(it.winner))?;
    let query =
        from_users(&OPENMP_QUERIES).find(|query| regions.iter().all(|it| it.winner != query.winner))?;
    let [asker, asked, starter, owner] =
        [query.referrer, query.winner, region.referrer, region.winner].map(|id| scene.library_name(id));
    let summary = format!(
        "Two OpenMP runtimes are loaded: {starter} runs its threads in {owner}, but {asker} calls {} in {asked}, which knows none of them",
        query.symbol
    );
    let mut draft = Draft::error(Kind::DuplicateLibrary, Confidence::Likely, summary);
    if scene.is_packaged(query.referrer) && scene.is_packaged(region.referrer) {
        draft.severity = Severity::Note;
    } else if scene.has_failed_by_itself() {
        draft.explain_end(scene);
    } else if !scene.process.has_timed_out() {
        draft.severity = Severity::Warning;
    }
    draft.note(format!("To {asked}, every thread is number 0 of a team of one."));
    draft.note_provenance(scene, [region.winner, query.winner, query.referrer]);
    draft.advise(format!("Build and link {asker} with the compiler and -fopenmp that go with {owner}."));
    Some(draft)
}

/// Intel's and LLVM's runtime aborts when it finds another copy of itself.
fn openmp_refusal(scene: &Scene) -> Option<Draft> {
    let fault = &scene.process.fatal_fault()?.first;
    fault.detail()?.abort_message.as_ref().filter(|message| message.to_str().contains("OMP: Error #15"))?;
    let second = scene.own_frames(&fault.at).next()?.location.library?;
    let mut loaded = scene.libraries().loaded().map(|state| state.id);
    let first = loaded.find(|&other| other != second && scene.defines(other, "__kmpc_fork_call"))?;
    let summary = format!(
        "Two OpenMP runtimes are loaded, {}, and the second refused to start",
        both(scene, [first, second])
    );
    let mut draft = Draft::error(Kind::DuplicateLibrary, Confidence::Proven, summary);
    draft.explain_failure(scene);
    draft.note_provenance(scene, [first, second]);
    draft.advise("Install packages that share one runtime. KMP_DUPLICATE_LIB_OK=TRUE only hides this.");
    Some(draft)
}

fn wrong_launcher(scene: &Scene) -> Option<Draft> {
    let (program, inits) = (&scene.process.program, &scene.process.image.runtimes.inits);
    let is_set =
        |name: &&str| program.environment.iter().any(|(other, _)| other.as_bytes() == name.as_bytes());
    let absent = MPI_FAMILIES.iter().find(|family| !family.variables.iter().any(is_set))?;
    let (launcher, size) = MPI_FAMILIES.iter().find_map(|family| {
        Some((family, program.variable(family.variables[0])?.to_str().parse::<u32>().ok()?))
    })?;
    let (init, library) = inits.iter().find_map(|init| match init.call {
        Call::Runtime { library, .. }
            if absent.symbols.iter().any(|symbol| scene.defines(library, symbol)) =>
        {
            Some((init, library))
        }
        _ => None,
    })?;
    if inits.iter().any(|init| absent.bridges.contains(&&*init.call.name())) {
        return None;
    }
    let ancestors = scene.job.ancestors(scene.index).map(|index| scene.job.processes[index].name());
    let started_by =
        ancestors.filter(|name| ["mpi", "srun", "rte", "flux"].iter().any(|part| name.contains(part))).last();
    let summary = format!(
        "{} is {}, but {} gave it the environment of {}, so each process is alone in a world of one rank",
        scene.library_name(library),
        absent.name,
        started_by.unwrap_or_else(|| "the launcher".into()),
        launcher.name
    );
    let mut draft = Draft::error(Kind::DuplicateLibrary, Confidence::Proven, summary);
    draft.clue(
        "started",
        format!(
            "{}, with {}={size} and no {}",
            scene.call_text(&init.call),
            launcher.variables[0],
            absent.variables[0]
        ),
        &init.at,
    );
    if size < 2 {
        draft.severity = Severity::Note;
    } else if scene.has_failed_by_itself() {
        draft.explain_failure(scene);
    }
    draft.note_provenance(scene, [library]);
    draft.advise(format!("Use the mpirun of {}, or rebuild against {}.", absent.name, launcher.name));
    Some(draft)
}
