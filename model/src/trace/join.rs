//! Writes the traces of a job's ranks as one.

use std::io::{self, Read, Seek, Write};

use super::{Checkpoint, Entry, TraceReader, TraceWriter};
use crate::tables::{LibraryId, StackId, Tables};

#[derive(Default)]
pub struct Joiner {
    libraries: u32,
    stacks: u32,
}

impl Joiner {
    /// Appends all of `part`, whose times start `delay_ns` after the whole's.
    pub fn add(
        &mut self,
        part: &mut TraceReader<impl Read + Seek>,
        delay_ns: u64,
        whole: &mut TraceWriter<impl Write + Seek>,
    ) -> io::Result<()> {
        let mut entries = Vec::new();
        while let Some(entry) = part.next_entry()? {
            entries.push(entry);
        }
        let (first_library, first_stack) = (self.libraries, self.stacks);
        let library = |id: LibraryId| LibraryId(id.0.wrapping_add(first_library));
        let stack = |id: StackId| StackId(id.0.wrapping_add(first_stack));
        let (tables, counts) = std::mem::take(&mut part.tables).renumbered(library, stack);
        (self.libraries, self.stacks) =
            (first_library.wrapping_add(counts.0), first_stack.wrapping_add(counts.1));

        // Another host has the same pids, so no process runs on from the last part.
        whole.resume(&Checkpoint::default(), &Tables::default())?;
        for entry in entries {
            match entry {
                Entry::Event(mut event) => {
                    event.time_ns = event.time_ns.saturating_add(delay_ns);
                    event.kind.renumber(library, stack);
                    whole.write(&event, &tables)?;
                }
                Entry::Resume(mut checkpoint) => {
                    checkpoint.time_ns = checkpoint.time_ns.saturating_add(delay_ns);
                    let loaded = checkpoint.processes.iter_mut().flat_map(|process| &mut process.libraries);
                    loaded.for_each(|(id, _)| *id = library(*id));
                    whole.resume(&checkpoint, &tables)?;
                }
            }
        }
        Ok(())
    }
}
