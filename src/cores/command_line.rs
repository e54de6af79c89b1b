//! The arguments and environment that the process was started with, from the top of its first stack.

use std::ops::Range;

use super::dump::Dump;
use crate::memory::{Memory, ReadAhead};
use crate::supervisor::ExecFacts;

/// More than `execve` takes, for the strings and for the pointers to them.
const MAX_BYTES: u64 = 6 << 20;
/// No string lies this low, so a smaller word among the pointers is their count.
const LOWEST_POINTER: u64 = 1 << 20;
/// Three entries, since ppc64le starts with two that are alike.
const VECTOR_START_BYTES: usize = 48;

pub fn exec_facts(dump: &Dump) -> ExecFacts {
    let notes = &dump.notes;
    let path = Some(dump.text(notes.auxv.get(libc::AT_EXECFN))).filter(|path| !path.is_empty());
    let (command_line, environment) = strings(dump).unwrap_or_else(|| {
        let words = notes.arguments.as_bytes().trim_ascii().iter();
        (words.map(|&byte| if byte == b' ' { 0 } else { byte }).collect(), Vec::new())
    });
    let directory = environment.split(|&byte| byte == 0).find_map(|entry| entry.strip_prefix(b"PWD="));
    ExecFacts {
        path: path.unwrap_or_else(|| notes.name.clone()),
        directory: ldtrace_model::Text::from(directory.unwrap_or_default()).as_path().into(),
        command_line,
        environment,
        vdso: notes.auxv.get(libc::AT_SYSINFO_EHDR),
    }
}

/// Upwards, the stack has the count, both lists of pointers, the auxiliary vector, some random bytes, the
/// strings and the program's path. Programs reorder the pointers, but seldom touch the strings.
fn strings(dump: &Dump) -> Option<(Vec<u8>, Vec<u8>)> {
    let [random, path] = [libc::AT_RANDOM, libc::AT_EXECFN].map(|key| dump.notes.auxv.get(key));
    let memory = ReadAhead::new(dump);
    let downwards = |from: u64| (1..MAX_BYTES / 8).map(move |index| (from & !7).wrapping_sub(8 * index));
    let words_below = |from| downwards(from).map_while(|address| Some((address, memory.word(address)?)));
    let vector_start = dump.notes.auxv.0.get(..VECTOR_START_BYTES)?;
    let is_vector = |&(address, _): &(u64, u64)| {
        let mut entry = [0; VECTOR_START_BYTES];
        memory.read(address, &mut entry) == entry.len() && entry == vector_start
    };
    let (vector, _) = words_below(random).find(is_vector)?;
    let (count_address, count) = words_below(vector).find(|(_, word)| (1..LOWEST_POINTER).contains(word))?;
    let pointers = (1..=count).map_while(|index| memory.word(count_address.wrapping_add(8 * index)));
    let start = pointers.filter(|pointer| (random..path).contains(pointer)).min()?;

    let mut arguments = bytes(dump, start..path)?;
    let end = memchr::memchr_iter(0, &arguments).nth(count as usize - 1)?;
    let environment = arguments.split_off(end + 1);
    Some((arguments, environment))
}

fn bytes(dump: &Dump, range: Range<u64>) -> Option<Vec<u8>> {
    let mut bytes = vec![0; Some(range.end - range.start).filter(|&length| length <= MAX_BYTES)? as usize];
    (dump.read(range.start, &mut bytes) == bytes.len()).then_some(bytes)
}
