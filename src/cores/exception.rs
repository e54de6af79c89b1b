//! The C++ exception that nothing caught. What libstdc++ printed about it is not in a core.

use ldtrace_model::Text;

use super::threads::{Remains, Walk};
use crate::memory::Memory;
use crate::symbols::demangle;

/// `GNUCC++\0`, with which the unwinder's header of an exception starts.
const CLASS: u64 = 0x474e_5543_432b_2b00;
/// Around that header are the exception's type and, after it, the object.
const TYPE_BEFORE_HEADER: u64 = 80;
const HEADER_BYTES: u64 = 32;
/// These keep the text of `what` right after their table of virtual functions.
const BASES_WITH_TEXT: [&[u8]; 2] = [b"St13runtime_error", b"St11logic_error"];
const MAX_BASES: usize = 8;
const MAX_TEXT_CHARS: usize = 300;

impl Remains<'_> {
    /// In the words of libstdc++. The frames that called `terminate` still have the header in a register.
    pub fn uncaught_exception(&self, walk: &Walk) -> Option<Text> {
        let frames = &walk.stack.frames;
        let terminate =
            frames.iter().position(|&frame| self.function(frame).as_deref() == Some("std::terminate"));
        let library = frames[terminate?].location.library;
        let callers = frames.iter().zip(&walk.registers).skip(terminate?);
        let in_runtime = callers.take_while(|(frame, _)| frame.location.library == library);
        let values = in_runtime.flat_map(|(_, registers)| registers.known().flatten());
        // Some point to the header, and some to the object.
        let mut places = values.flat_map(|value| [value, value.wrapping_sub(HEADER_BYTES)]);
        let header = places.find(|&place| self.memory.word(place) == Some(CLASS))?;

        let own_type = self.memory.word(header.wrapping_sub(TYPE_BEFORE_HEADER))?;
        let name =
            demangle(&format!("_ZTS{}", type_name(self.memory, own_type)?.to_str().trim_start_matches('*')));
        let name = name.trim_start_matches("typeinfo name for ");
        let mut message = format!("terminate called after throwing an instance of '{name}'");
        let bases =
            std::iter::successors(Some(own_type), |derived| self.memory.word(derived.wrapping_add(16)));
        let mut names = bases.take(MAX_BASES).map_while(|base| type_name(self.memory, base));
        if names.any(|name| BASES_WITH_TEXT.contains(&name.as_bytes())) {
            let text = self.memory.text(self.memory.word(header.wrapping_add(HEADER_BYTES + 8))?);
            message += " what():  ";
            message.extend(text.to_str().chars().take(MAX_TEXT_CHARS));
        }
        Some(message.as_str().into())
    }
}

fn type_name(memory: &dyn Memory, type_info: u64) -> Option<Text> {
    Some(memory.text(memory.word(type_info.wrapping_add(8))?)).filter(|name| !name.is_empty())
}
