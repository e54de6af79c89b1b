//! The input is a layout of CPython, a byte for each field, and then the memory of its process.

use ldtrace::inspect::python;
use ldtrace::memory::MemoryCopy;
use ldtrace_probes::python::Layout;

const LAYOUT_FIELDS: usize = size_of::<Layout>() / 8;

pub fn read_frames(input: &[u8]) -> bool {
    let Some((fields, bytes)) = input.split_first_chunk::<LAYOUT_FIELDS>() else { return false };
    // The offsets come from the interpreter's file, so they too may be anything.
    let layout: Layout =
        bytemuck::cast(fields.map(|field| if field == u8::MAX { u64::MAX } else { field.into() }));
    let frames = python::script(&layout, &MemoryCopy { start: 0, bytes }, 0);
    assert!(frames.is_sorted_by_key(|frame| frame.evaluation));
    // What the recorder encodes passes through the ring, where the job can change it.
    python::decode(bytes);
    !frames.is_empty()
}
