//! The frames that are worked out for musl, tried on a libc that has unwind tables to compare with.

use gimli::{CfaRule, UnwindContext};
use ldtrace::arch::inferred_rule;
use ldtrace::elf::{ElfFile, Exports, FileCode, FrameTables};

const FUNCTIONS: usize = 600;
const MAX_FUNCTION_BYTES: u64 = 2048;
const PLACES_IN_EACH: u64 = 5;

fn compare_with_tables(path: &str) {
    let file = ElfFile::parse(std::fs::read(path).unwrap(), path.into()).unwrap();
    let (code, tables) = (FileCode::of(&file), FrameTables::of(&file).unwrap());
    let exports = Exports::of(&file).unwrap();
    let functions = exports.functions().filter_map(|(_, address)| tables.function_at(address));
    let (mut same, mut different) = (0, Vec::new());
    for function in functions.filter(|it| it.end - it.start <= MAX_FUNCTION_BYTES).take(FUNCTIONS) {
        for place in (0..PLACES_IN_EACH)
            .map(|it| function.start + (function.end - function.start) * it / PLACES_IN_EACH)
        {
            let rules = [inferred_rule(&code, place), tables.rule_at(place, &mut UnwindContext::new())];
            let [Some(CfaRule::RegisterAndOffset { register, offset }), Some(listed)] =
                rules.map(|it| Some(it?.cfa))
            else {
                continue;
            };
            // Where there is a frame pointer, either register may serve.
            match listed {
                CfaRule::RegisterAndOffset { register: base, offset: other }
                    if base == register && other == offset =>
                {
                    same += 1
                }
                CfaRule::RegisterAndOffset { register: base, .. } if base == register => {
                    different.push(place)
                }
                _ => {}
            }
        }
    }
    assert!(same > 3 * FUNCTIONS && different.is_empty(), "{same} agree, but not {different:x?}");
}

#[test]
fn on_x86_64() {
    compare_with_tables("/usr/lib/x86_64-linux-gnu/libc.so.6");
}

#[test]
fn on_aarch64() {
    compare_with_tables("/usr/aarch64-linux-gnu/lib/libc.so.6");
}
