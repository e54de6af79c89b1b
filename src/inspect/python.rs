//! Works out a CPython's layout from its exports alone, and reads frames with it.

use ldtrace_model::tables::ScriptFrame;
use ldtrace_probes::python::{self, Layout, Peek, SCRIPT_BYTES};

use crate::arch::Flow;
use crate::collect::AddressMap;
use crate::elf::{FileCode, Linkage};
use crate::memory::{Memory, ReadAhead};

/// Every CPython exports it.
pub const TELLTALE_NAME: &str = "PyInterpreterState_Head";

/// Before `Py_Version`, a release is told by a function that first appeared in it.
const NEW_IN_RELEASE: [(u64, &str); 5] = [
    (10, "Py_NewRef"),
    (9, "PyThreadState_GetFrame"),
    (8, "PyConfig_Clear"),
    (7, "_PyRuntime"),
    (6, "PyOS_FSPath"),
];

/// Its `interpreters` is an address in the file.
pub fn layout_of(linkage: &Linkage) -> Option<Layout> {
    let accessor = linkage.definition(TELLTALE_NAME)?;

    let minor_version = match linkage.address_of("Py_Version") {
        Some(version) => (*linkage.file.bytes_at(version).get(2)?).into(),
        None => NEW_IN_RELEASE.iter().find(|(_, name)| linkage.defines(name))?.0,
    };
    let in_runtime = |offset: u64| linkage.address_of("_PyRuntime")?.checked_add(offset);
    let oldest = Layout {
        minor_version,
        first_thread: 8,
        next_thread: 8,
        thread_id: 176,
        frame: 24,
        previous_frame: 24,
        code: 32,
        position: 104,
        file_name: 96,
        name: 104,
        first_line: 36,
        line_table: 112,
        bytes_size: 16,
        bytes_data: 32,
        text_length: 16,
        text_state: 32,
        text_kind_bit: 2,
        ascii_data: 48,
        ..Layout::default()
    };
    let from_8 = Layout { file_name: 104, name: 112, first_line: 40, line_table: 120, ..oldest };
    let from_11 = Layout { frame: 56, position: 56, file_name: 112, name: 120, line_table: 136, ..oldest };
    Some(match minor_version {
        6 => {
            let interpreters =
                Flow::new(&FileCode::of(linkage.file), accessor.address)?.slots_used().next()?;
            Layout { interpreters, thread_id: 152, position: 120, ..oldest }
        }
        7 => Layout { interpreters: in_runtime(24)?, ..oldest },
        8 | 9 => Layout { interpreters: in_runtime(32)?, ..from_8 },
        10 => Layout { interpreters: in_runtime(32)?, position: 96, ..from_8 },
        11 => Layout {
            interpreters: in_runtime(40)?,
            first_thread: 16,
            thread_id: 152,
            previous_frame: 48,
            frame_role: 68,
            first_line: 72,
            instructions: 184,
            ..from_11
        },
        12 => Layout {
            interpreters: in_runtime(40)?,
            first_thread: 72,
            thread_id: 136,
            previous_frame: 8,
            code: 0,
            frame_role: 70,
            first_line: 68,
            instructions: 192,
            ascii_data: 40,
            ..from_11
        },
        _ => from_debug_offsets(linkage.file.bytes_at(in_runtime(0)?), in_runtime(0)?, minor_version)?,
    })
}

/// From 3.13 `_PyRuntime` starts with a table of offsets, whose own layout is fixed within a release.
fn from_debug_offsets(table: &[u8], runtime: u64, minor_version: u64) -> Option<Layout> {
    let (words, _) = table.strip_prefix(b"xdebugpy").map(|_| table.as_chunks())?;
    let release = [13, 14].iter().position(|&known| known == minor_version)?;
    let offset = |indexes: [usize; 2]| words.get(indexes[release]).copied().map(u64::from_le_bytes);
    let has_byte_flags = minor_version >= 14 && offset([2, 2])? != 0;
    Some(Layout {
        interpreters: runtime.checked_add(offset([5, 5])?)?,
        minor_version,
        next_interpreter: offset([8, 8])?,
        first_thread: offset([9, 9])?,
        next_thread: offset([21, 24])?,
        thread_id: offset([24, 27])?,
        frame: offset([23, 26])?,
        previous_frame: offset([29, 32])?,
        code: offset([30, 33])?,
        position: offset([31, 34])?,
        frame_role: offset([33, 36])?,
        file_name: offset([35, 40])?,
        name: offset([36, 41])?,
        first_line: offset([39, 44])?,
        line_table: offset([38, 43])?,
        instructions: offset([43, 48])?,
        bytes_size: offset([65, 75])?,
        bytes_data: offset([66, 76])?,
        text_state: offset([68, 78])?,
        text_length: offset([69, 79])?,
        text_kind_bit: if has_byte_flags { 8 } else { 2 },
        ascii_data: offset([70, 80])?,
    })
}

pub fn loaded_at(layout: Layout, bias: u64) -> Layout {
    Layout { interpreters: layout.interpreters.wrapping_add(bias), ..layout }
}

/// Of the first interpreter that the process loaded.
pub fn layout_in(map: &AddressMap) -> Option<Layout> {
    let interpreters = map.loaded().filter_map(|library| {
        Some((library.id, loaded_at(layout_of(&Linkage::of(library.file.as_ref()?)?)?, library.bias)))
    });
    interpreters.min_by_key(|&(id, _)| id).map(|(_, layout)| layout)
}

impl Peek for ReadAhead<'_> {
    fn fill(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        (self.read(address, buffer) == buffer.len()).then_some(())
    }
}

/// `thread` is its `pthread_t`.
pub fn script(layout: &Layout, memory: &dyn Memory, thread: u64) -> Vec<ScriptFrame> {
    decode(layout.script(&ReadAhead::new(memory), thread, &mut [0; 4 * SCRIPT_BYTES]))
}

pub fn decode(script: &[u8]) -> Vec<ScriptFrame> {
    let frames = python::frames(script).map(|frame| ScriptFrame {
        file: frame.file.into(),
        function: frame.function.into(),
        line: frame.line,
        evaluation: frame.evaluation,
    });
    frames.collect()
}
