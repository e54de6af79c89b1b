//! Reads a thread's CPython frames. The recorder runs this at events, and ldtrace on stopped processes.

/// Memory that may be anything.
pub trait Peek {
    fn fill(&self, address: u64, buffer: &mut [u8]) -> Option<()>;

    fn bytes<const N: usize>(&self, base: u64, offset: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(base.wrapping_add(offset), &mut bytes).map(|()| bytes)
    }

    fn word(&self, base: u64, offset: u64) -> Option<u64> {
        self.bytes(base, offset).map(u64::from_le_bytes)
    }

    fn pointer(&self, base: u64, offset: u64) -> Option<u64> {
        self.word(base, offset).filter(|&pointer| pointer != 0)
    }
}

/// Where one build of CPython keeps things. All but the first two are offsets in its structures.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(not(freestanding), derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Layout {
    /// The address of the head of the list of interpreters; zero if the process has no Python.
    pub interpreters: u64,
    pub minor_version: u64,
    pub next_interpreter: u64,
    pub first_thread: u64,
    pub next_thread: u64,
    pub thread_id: u64,
    pub frame: u64,
    pub previous_frame: u64,
    pub code: u64,
    pub position: u64,
    /// `is_entry` in 3.11, and `owner` after it.
    pub frame_role: u64,
    pub file_name: u64,
    pub name: u64,
    pub first_line: u64,
    pub line_table: u64,
    pub instructions: u64,
    pub bytes_size: u64,
    pub bytes_data: u64,
    pub text_length: u64,
    pub text_state: u64,
    /// The position of `kind` among the state's bits.
    pub text_kind_bit: u64,
    pub ascii_data: u64,
}

/// Room for some fifty frames.
pub const SCRIPT_BYTES: usize = 4096;
const MAX_THREADS: usize = 4096;

/// A thread pointer is the thread's `pthread_t` on x86-64. Elsewhere it is just past what that points to.
pub fn is_thread_at(pthread: u64, thread_pointer: u64) -> bool {
    const LONGEST_CONTROL_BLOCK: u64 = 4096;
    thread_pointer.wrapping_sub(pthread) < LONGEST_CONTROL_BLOCK
}
const MAX_FRAMES: usize = 1024;
const MAX_TEXT_CHARS: u64 = 1024;
/// The line, the evaluation, and the lengths of the file's and the function's names.
const FRAME_HEADER_BYTES: usize = 10;

pub struct Frame<'a> {
    pub file: &'a [u8],
    pub function: &'a [u8],
    pub line: u32,
    pub evaluation: u16,
}

/// Decodes what [`Layout::script`] wrote.
pub fn frames(mut script: &[u8]) -> impl Iterator<Item = Frame<'_>> {
    core::iter::from_fn(move || {
        let (&[a, b, c, d, e, f, g, h, i, j], rest) = script.split_first_chunk::<FRAME_HEADER_BYTES>()?;
        let (file, rest) = rest.split_at_checked(u16::from_le_bytes([g, h]).into())?;
        let (function, rest) = rest.split_at_checked(u16::from_le_bytes([i, j]).into())?;
        script = rest;
        Some(Frame {
            file,
            function,
            line: u32::from_le_bytes([a, b, c, d]),
            evaluation: u16::from_le_bytes([e, f]),
        })
    })
}

impl Layout {
    /// Encodes the innermost frames of the thread with this thread pointer, as many as fit.
    pub fn script<'a>(&self, memory: &impl Peek, thread: u64, buffer: &'a mut [u8]) -> &'a [u8] {
        let mut length = 0;
        self.write_frames(memory, thread, buffer, &mut length);
        buffer.get(..length).unwrap_or_default()
    }

    fn current_frame(&self, memory: &impl Peek, thread: u64) -> Option<u64> {
        let list = |head, next| core::iter::successors(head, move |&item| memory.pointer(item, next));
        let interpreters =
            list(memory.pointer(self.interpreters, 0), self.next_interpreter).take(MAX_THREADS);
        let states =
            interpreters.flat_map(|it| list(memory.pointer(it, self.first_thread), self.next_thread));
        let is_own =
            |state: &u64| memory.word(*state, self.thread_id).is_some_and(|id| is_thread_at(id, thread));
        let own = states.take(MAX_THREADS).filter(is_own);
        own.filter_map(|state| memory.pointer(state, self.frame)).find_map(|frame| match self.minor_version {
            // These reach it through a `_PyCFrame`.
            11 => memory.pointer(frame, 8),
            12 => memory.pointer(frame, 0),
            _ => Some(frame),
        })
    }

    fn write_frames(
        &self,
        memory: &impl Peek,
        thread: u64,
        buffer: &mut [u8],
        length: &mut usize,
    ) -> Option<()> {
        const FIRST_SHIM_OWNER: u8 = 3;
        let mut frame = self.current_frame(memory, thread)?;
        let mut evaluation = 0u16;
        for _ in 0..MAX_FRAMES {
            let [role] = memory.bytes(frame, self.frame_role)?;
            let (is_shim, ends_evaluation) = match self.minor_version {
                ..=10 => (false, true),
                11 => (false, role != 0),
                _ => (role >= FIRST_SHIM_OWNER, role >= FIRST_SHIM_OWNER),
            };
            if !is_shim {
                *length += self.write_frame(memory, frame, evaluation, buffer.get_mut(*length..)?)?;
            }
            evaluation += u16::from(ends_evaluation);
            frame = memory.pointer(frame, self.previous_frame)?;
        }
        None
    }

    /// Returns how many bytes it took.
    fn write_frame(
        &self,
        memory: &impl Peek,
        frame: u64,
        evaluation: u16,
        buffer: &mut [u8],
    ) -> Option<usize> {
        // From 3.14 the low bits are tags.
        let code = memory.pointer(frame, self.code)? & !7;
        let file = memory.pointer(code, self.file_name)?;
        if memory.bytes(file, self.ascii_data).map(u64::from_le_bytes)
            == Some(u64::from_le_bytes(*b"<frozen "))
        {
            return Some(0);
        }
        let (header, texts) = buffer.split_first_chunk_mut::<FRAME_HEADER_BYTES>()?;
        let file_bytes = self.write_text(memory, file, texts)?;
        let name_bytes =
            self.write_text(memory, memory.pointer(code, self.name)?, texts.get_mut(file_bytes..)?)?;
        let [a, b, c, d] = self.line(memory, frame, code).unwrap_or(0).to_le_bytes();
        let [[e, f], [g, h], [i, j]] =
            [evaluation, file_bytes as u16, name_bytes as u16].map(u16::to_le_bytes);
        *header = [a, b, c, d, e, f, g, h, i, j];
        Some(FRAME_HEADER_BYTES + file_bytes + name_bytes)
    }

    /// Writes a `str` as UTF-8.
    fn write_text(&self, memory: &impl Peek, text: u64, buffer: &mut [u8]) -> Option<usize> {
        const COMPACT: u64 = 8;
        const ASCII: u64 = 16;
        let characters = memory.word(text, self.text_length)?.min(MAX_TEXT_CHARS);
        let state = memory.word(text, self.text_state)?.wrapping_shr(self.text_kind_bit as u32);
        if state & COMPACT == 0 {
            return Some(0);
        }
        if state & ASCII != 0 {
            memory.fill(text.wrapping_add(self.ascii_data), buffer.get_mut(..characters as usize)?)?;
            return Some(characters as usize);
        }
        let data =
            text.wrapping_add(self.ascii_data).wrapping_add(if self.minor_version < 12 { 24 } else { 16 });
        let (width, mut length) = (state & 7, 0);
        for index in 0..characters {
            let mut unit = [0; 4];
            memory.fill(data.wrapping_add(index * width), unit.get_mut(..width as usize)?)?;
            let encoded: &mut [u8; 4] = buffer.get_mut(length..)?.first_chunk_mut()?;
            length += match char::from_u32(u32::from_le_bytes(unit)) {
                Some(character) => character.encode_utf8(encoded).len(),
                // A lone surrogate stands for a byte of a file's name that Python could not decode.
                None => {
                    *encoded = unit;
                    1
                }
            };
        }
        Some(length)
    }

    fn line(&self, memory: &impl Peek, frame: u64, code: u64) -> Option<u32> {
        const MAX_TABLE_BYTES: u64 = 1 << 20;
        let first = i32::from_le_bytes(memory.bytes(code, self.first_line)?);
        let table = memory.pointer(code, self.line_table)?;
        let size = memory.word(table, self.bytes_size)?.min(MAX_TABLE_BYTES);
        let bytes = (0..size)
            .map_while(|index| Some(memory.bytes::<1>(table.wrapping_add(self.bytes_data), index)?[0]));
        let index =
            || memory.bytes(frame, self.position).map(|index| i32::from_le_bytes(index).max(0) as u64);
        let lines = match self.minor_version {
            ..=9 => lines_by_pairs(bytes, index()?, false),
            10 => lines_by_pairs(bytes, 2 * index()?, true),
            _ => {
                let offset =
                    memory.word(frame, self.position)?.saturating_sub(code.wrapping_add(self.instructions));
                lines_by_locations(bytes, offset / 2)?
            }
        };
        Some(first.wrapping_add(lines) as u32)
    }
}

/// Up to 3.10 the table is pairs of a step in bytecode and a step in lines; 3.10 takes the line's step first.
fn lines_by_pairs(mut table: impl Iterator<Item = u8>, offset: u64, line_comes_first: bool) -> i32 {
    let (mut end, mut lines) = (0, 0i32);
    while let (Some(bytes), Some(step)) = (table.next(), table.next()) {
        end += u64::from(bytes);
        let has_no_line = line_comes_first && step as i8 == i8::MIN;
        if !has_no_line && (line_comes_first || end <= offset) {
            lines = lines.wrapping_add((step as i8).into());
        }
        if end > offset {
            break;
        }
    }
    lines
}

/// From 3.11 each entry starts with a byte that has its top bit set, a form and a number of instructions.
fn lines_by_locations(mut table: impl Iterator<Item = u8>, instruction: u64) -> Option<i32> {
    let (mut end, mut lines) = (0, 0i32);
    while end <= instruction {
        let head = table.find(|byte| byte & 0x80 != 0)?;
        end += u64::from(head & 7) + 1;
        lines = lines.wrapping_add(match head >> 3 & 15 {
            form @ 10..=12 => i32::from(form) - 10,
            13 | 14 => signed_varint(&mut table)?,
            _ => 0,
        });
    }
    Some(lines)
}

fn signed_varint(table: &mut impl Iterator<Item = u8>) -> Option<i32> {
    let (mut value, mut shift) = (0u32, 0u32);
    loop {
        let byte = table.next()?;
        value |= u32::from(byte & 63).wrapping_shl(shift);
        shift = shift.wrapping_add(6);
        if byte & 64 == 0 {
            let magnitude = (value >> 1) as i32;
            return Some(if value & 1 == 0 { magnitude } else { -magnitude });
        }
    }
}
