//! Small files that stand for huge or endless ones are dealt with under a cap on memory and processor time.

use std::fs;

use ldtrace_fuzz::trace::{block, packed};

use crate::support::{LDTRACE, Outcome, Scratch, finish};

/// One GB of address space, and ten seconds.
const CAPS: &str = "ulimit -v 1000000; ulimit -t 10";

fn capped(scratch: &Scratch, script: &str) -> Outcome {
    finish(&mut scratch.command(&["sh", "-c", &format!("{CAPS}; {}", script.replace("ldtrace", LDTRACE))]))
}

#[track_caller]
fn assert_refused(scratch: &Scratch, script: &str, cause: &str) {
    let outcome = capped(scratch, script);
    assert!(outcome.ending() == "exit 2" && outcome.stderr.contains(cause), "{script}: {outcome:#?}");
}

#[track_caller]
fn assert_answers(scratch: &Scratch, script: &str, wanted: &str) {
    let outcome = capped(scratch, script);
    assert!(outcome.ending() == "exit 0" && outcome.stdout.contains(wanted), "{script}: {outcome:#?}");
}

fn trace_with(head: &str, blocks: &[u8]) -> Vec<u8> {
    [&packed(b""), &block(b'H', head.as_bytes()), blocks].concat()
}

/// An item that is the exit of thread 7 at time zero.
const THREAD_EXIT: [u8; 5] = [2, 0, 7, 7, 3];

fn three_bytes(number: u32) -> [u8; 3] {
    [number as u8 | 0x80, (number >> 7) as u8 | 0x80, (number >> 14) as u8]
}

#[test]
fn a_small_trace_whose_sizes_multiply_is_refused() {
    let event =
        |pid, kind: &[&[u8]]| [&[2, 0][..], &three_bytes(pid), &three_bytes(pid), &kind.concat()].concat();
    let load = |pid, library| event(pid, &[&[5], &three_bytes(library), &[0]]);
    let fork = |child| event(1, &[&[1], &three_bytes(child)]);
    let long_path = event(1, &[&[0], &three_bytes(1 << 20), &[b'a'; 1 << 20], &[0, 0, 0]]);
    let libraries: Vec<_> = (0..10_000).flat_map(|library| load(1, library)).collect();
    let copies: Vec<_> = (2..10_000).flat_map(|child| [fork(child), load(child, 0)].concat()).collect();
    let empty_arguments = event(1, &[&[0, 0, 0x80, 0x80, 0x80, 15], &vec![0; (15 << 21) + 2]]);

    let scratch = Scratch::new();
    for (name, items) in [
        ("arguments", empty_arguments),
        ("libraries", [libraries, copies].concat()),
        ("paths", long_path.into_iter().chain((2..10_000).flat_map(fork)).collect()),
    ] {
        scratch.write(name, trace_with("{}", &block(b'E', &items)));
        for reader in ["report", "export"] {
            assert_refused(&scratch, &format!("ldtrace {reader} {name}"), "MiB of memory");
        }
    }
    scratch.write("head", trace_with(&format!(r#"{{"command": [{}""]}}"#, r#""","#.repeat(1 << 24)), b""));
    assert_refused(&scratch, "ldtrace report head", "MiB of memory");
    assert_refused(&scratch, "LDTRACE_MEMORY_MB=50 ldtrace report paths", "more than 50 MiB");
}

#[test]
fn a_trace_that_unpacks_to_too_much_is_refused() {
    let scratch = Scratch::new();
    scratch.write("events", trace_with("{}", &block(b'E', &THREAD_EXIT.repeat(1 << 20)).repeat(100)));
    // The size is outside the checksum, so this is as good as packing that much.
    let noise: Vec<_> =
        (0..2u32 << 20).map(|number| xxhash_rust::xxh3::xxh3_64(&number.to_le_bytes()) as u8).collect();
    let mut large = block(b'E', &noise);
    large[5..9].copy_from_slice(&(257u32 << 20).to_le_bytes());
    scratch.write("block", trace_with("{}", &large));
    for reader in ["report", "events", "export", "why", "profile", "pack"] {
        assert_refused(&scratch, &format!("ldtrace {reader} events"), "more events than it has bytes");
        assert_refused(&scratch, &format!("ldtrace {reader} block"), "more than 256 MiB");
    }
}

#[test]
fn a_trace_may_not_nest_without_end() {
    let scratch = Scratch::new();
    scratch.write("json", trace_with(&format!(r#"{{"command": {}"#, "[".repeat(1 << 20)), b""));
    assert_refused(&scratch, "ldtrace report json", "damaged");

    // Calls of `dlopen` that never return, and processes that are each the child of the last.
    let call = |time| [&[2][..], &three_bytes(time), &[7, 7, 8, 0, 1, b'a', 4, 0, 0]].concat();
    let fork =
        |pid| [&[2, 0][..], &three_bytes(pid), &three_bytes(pid), &[1], &three_bytes(pid + 1)].concat();
    scratch.write("calls", trace_with("{}", &block(b'E', &(1..50_000).flat_map(call).collect::<Vec<_>>())));
    scratch.write("forks", trace_with("{}", &block(b'E', &(1..50_000).flat_map(fork).collect::<Vec<_>>())));
    for trace in ["calls", "forks"] {
        for reader in ["report", "events", "export", "why"] {
            assert_answers(&scratch, &format!("ldtrace {reader} {trace} >/dev/null"), "");
        }
    }
    assert_answers(&scratch, "ldtrace profile calls", "");
}

#[test]
fn what_a_later_release_adds_to_a_trace_is_skipped_or_admitted() {
    let scratch = Scratch::new();
    let (head, event) = (r#"{"ldtrace_version": "9.0", "new": 1}"#, block(b'E', &THREAD_EXIT));
    for (addition, events) in
        [(block(b'i', b"an index"), 2), (block(b'V', b"vital"), 1), (block(b'E', &[2, 0, 7, 7, 127]), 1)]
    {
        scratch
            .write("later", trace_with(head, &[&event[..], &addition, &event, &block(b'S', b"{}")].concat()));
        let outcome = scratch.ldtrace(&["events", "later"]);
        assert_eq!(outcome.stdout.lines().count(), events, "{outcome:#?}");
        assert_eq!(outcome.stderr.contains("from ldtrace 9.0"), events == 1, "{outcome:#?}");
    }
}

#[test]
fn an_endless_log_is_refused() {
    let scratch = Scratch::new();
    scratch.sh("truncate -s 1T sparse");
    for script in ["ldtrace explain sparse", "ldtrace explain /dev/zero", "yes | ldtrace explain -"] {
        assert_refused(&scratch, script, "over the limit");
    }
}

#[test]
fn a_log_of_endless_lines_and_stacks_is_read_in_part() {
    let scratch = Scratch::new();
    let frames: String =
        (0..50_000).map(|number| format!("#{number} 0x401000 in recurse () at a.c:3\n")).collect();
    let crash = format!("Program received signal SIGSEGV, Segmentation fault.\n{frames}");
    let lines = ["> ", "1: ", "[", "(", "[1,0]<stderr>:"].map(|start| start.repeat(200_000) + "\n");
    assert_answers(scratch.write("log", lines.concat() + &crash), "ldtrace explain log", "recurse");
}

/// Its own list of libraries is a circle, and its function's name doubles thirty times.
fn crash_with_endless_name() -> Scratch {
    let doubled = (0..30u32)
        .map(|level| format!("S_IS{0}_S{0}_E", char::from_digit(level, 36).unwrap().to_ascii_uppercase()));
    let name = format!("_Z1fIS_IiiE{}Evv", doubled.collect::<String>());
    let deep = format!("_Z1fI{}iEvv", "P".repeat(100_000));
    let scratch = Scratch::new();
    scratch.write(
        "app.c",
        format!(
            r#"#include <link.h>
            void inner(void) __asm__("{name}"), outer(void) __asm__("{deep}");
            void inner(void) {{ *(volatile int *)0 = 1; }}
            void outer(void) {{ inner(); }}
            int main(void) {{ _r_debug.r_map->l_next->l_next->l_next = _r_debug.r_map; outer(); }}"#
        ),
    );
    scratch.sh("gcc -g -gz app.c -o app");
    scratch.dump("./app");
    scratch
}

#[test]
fn endless_names_and_circular_lists_cost_nothing() {
    let scratch = crash_with_endless_name();
    assert_answers(&scratch, "ldtrace core core", "NULL write in _Z1fIS_IiiES_IS0_S0_E");
    assert_answers(&scratch, "ldtrace run -o trace -- ./app; ldtrace report trace", "NULL write in _Z1f");
}

#[test]
fn a_section_that_claims_to_be_huge_is_left_packed() {
    let scratch = crash_with_endless_name();
    assert_answers(&scratch, "ldtrace core core", "app.c:5");
    // The header of a compressed section has its kind, here zstd, its size and its alignment.
    let header = [2, 3 << 30, 1].map(u64::to_le_bytes);
    scratch.sh("head -c 3G /dev/zero | zstd -1 >zeroes");
    let section = [header.as_flattened(), &fs::read(scratch.file("zeroes")).unwrap()].concat();
    let mut program = fs::read(scratch.file("app")).unwrap();
    let file = object::read::elf::ElfFile64::<object::LittleEndian>::parse(&*program).unwrap();
    let index =
        object::ObjectSection::index(&object::Object::section_by_name(&file, ".debug_info").unwrap()).0;
    let place = file.elf_header().e_shoff.get(object::LittleEndian) as usize + 64 * index + 24;
    let extent = [program.len(), section.len()].map(usize::to_le_bytes);
    program[place..][..16].copy_from_slice(extent.as_flattened());
    scratch.write("app", [program, section].concat());
    // Under a cap on memory, the allocation would fail by itself.
    let script = format!("ulimit -t 1; {LDTRACE} run -o trace -- ./app 2>&1 || true");
    assert!(scratch.sh(&script).contains("NULL write in"));
}

#[test]
fn a_core_that_unpacks_to_too_much_is_refused() {
    let scratch = crash_with_endless_name();
    // The size of its first mapping, and then as many zeroes as are asked for.
    scratch.sh("cp core huge; printf '\\0\\0\\0\\0\\0\\2' | dd of=huge bs=1 seek=152 conv=notrunc
        xz --lzma2=dict=300MiB,mf=hc3,depth=1 <core >window.xz; zstd --long=30 <core >window.zst");
    assert_refused(&scratch, "cat huge /dev/zero | zstd -1 | ldtrace core /dev/stdin", "1 TiB");
    for file in ["window.xz", "window.zst"] {
        assert_refused(&scratch, &format!("ldtrace core {file}"), "cannot be decompressed");
    }
}
