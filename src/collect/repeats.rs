//! Recognises the stack of a lookup that is made in a loop, which saves unwinding it a million times.

use ldtrace_model::tables::StackId;

use crate::inject::{Record, Writer};
use crate::memory::Memory;

/// It holds only until the job does something other than look symbols up.
pub struct LastStack {
    place: Place,
    /// Each word that the unwinding depended on, and its value.
    words: Vec<(u64, u64)>,
    id: StackId,
}

type Place = (Writer, u64, u64, u32);

fn place_of(record: &Record) -> Place {
    (record.writer, record.header.pc, record.header.sp, record.header.stack_bytes)
}

impl LastStack {
    pub fn new(record: &Record, words: Vec<(u64, u64)>, id: StackId) -> Self {
        Self { place: place_of(record), words, id }
    }

    pub fn id_if_same(&self, record: &Record, memory: &impl Memory) -> Option<StackId> {
        let is_unchanged = |&(address, value): &(u64, u64)| memory.word(address) == Some(value);
        (self.place == place_of(record) && self.words.iter().all(is_unchanged)).then_some(self.id)
    }
}
