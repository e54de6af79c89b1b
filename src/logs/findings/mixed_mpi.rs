//! Code that was compiled for MPICH, and runs with Open MPI.

use ldtrace_model::report::{Confidence, Kind};

use super::Draft;
use super::crash::show_fault;
use super::groups::Group;
use super::stack::title;

/// MPICH's handles are integers, and its ABI fixes the built-in ones. Open MPI's are pointers.
const MPICH_HANDLES: [(u64, u64, &str); 3] = [
    (0x4400_0000, 0x400, "communicator"),
    (0x4c00_0000, 0x1_0000, "datatype"),
    (0x5800_0000, 0x400, "operation"),
];

pub fn find<'a>(group: &Group<'a>) -> Option<Draft<'a>> {
    let crash = &group.crash;
    let (address, top) = (crash.address?, crash.frames.first()?);
    let (.., handle) =
        MPICH_HANDLES.iter().find(|&&(start, reach, _)| (start..start + reach).contains(&address))?;
    let library =
        top.library().filter(|library| library.starts_with("libmpi.so") && *library != "libmpi.so.12")?;
    let caller =
        crash.frames.iter().find(|frame| frame.library() != Some(library)).map_or("Its caller".into(), title);
    let summary = format!(
        "{caller} passed an MPICH {handle} to Open MPI's {}, which took it for a pointer",
        title(top)
    );
    let mut draft = Draft::error(Kind::DuplicateLibrary, Confidence::Likely, summary, group.origins());
    show_fault(crash, &mut draft);
    draft.note(format!(
        "{address:#x} is just past the integer that is a built-in {handle} in MPICH, Intel MPI and their kin."
    ));
    draft.advise("Build the program and all its libraries with the one MPI that runs them.");
    Some(draft)
}
