//! Properties of the trace file: what is written is read back, and damage only ever shortens it.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::io::Cursor;
use std::ops::Range;
use std::sync::Arc;

use ldtrace_model::event::{Call, Event, EventKind, Program};
use ldtrace_model::report::Report;
use ldtrace_model::tables::{Frame, Library, LibraryId, Location, Stack, StackId, Tables};
use ldtrace_model::trace::{Checkpoint, Entry, Head, LiveProcess, ReadError, TraceReader, TraceWriter};
use ldtrace_model::{Address, Text};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const TABLE_ROWS: u32 = 4;
const VERSION_BYTES: Range<usize> = 8..12;
const FIRST_BLOCK: usize = 20;

/// Events by segment, then by block.
type Segments = Vec<Vec<Vec<Event>>>;

fn any_event() -> impl Strategy<Value = Event> {
    let text = || vec(any::<u8>(), 0..12).prop_map(|bytes| Text::from(&bytes[..]));
    let library = || (0..TABLE_ROWS).prop_map(LibraryId);
    let stack = || prop::option::of((0..TABLE_ROWS).prop_map(StackId));
    let kind = prop_oneof![
        Just(EventKind::Abandon),
        text().prop_map(|path| EventKind::Exec(Arc::new(Program { path, ..Program::default() }))),
        (library(), stack()).prop_map(|(library, stack)| EventKind::Load { library, stack }),
        (text(), any::<i32>()).prop_map(|(path, errno)| EventKind::Search { path, errno }),
        (any::<u64>(), stack()).prop_map(|(handle, stack)| EventKind::Enter {
            call: Call::Dlclose { handle: Address(handle) },
            stack
        }),
        (any::<Option<u64>>(), prop::option::of(text()))
            .prop_map(|(result, error)| EventKind::Return { result, error }),
    ];
    (any::<(u64, u32, u32)>(), kind).prop_map(|((time_ns, pid, tid), kind)| Event { time_ns, pid, tid, kind })
}

fn any_segments(count: Range<usize>) -> impl Strategy<Value = Segments> {
    vec(vec(vec(any_event(), 0..5), 0..3), count)
}

fn tables() -> Tables {
    let mut tables = Tables::default();
    for row in 0..u64::from(TABLE_ROWS) {
        let library = tables.add_library(Library { name: "lib.so".into(), bias: row, ..Library::default() });
        let frames = vec![Frame::at(Location { library: Some(library), offset: row })];
        tables.add_stack(Stack { frames, ..Stack::default() });
    }
    tables
}

fn head() -> Head {
    Head { command: vec!["./app".into()], root_pid: 7, ..Head::default() }
}

fn report() -> Report {
    let fields = r#"{"schema": 1, "command": [], "findings": [], "failures": [], "not_seen": [], "processes": [], "loads": 3}"#;
    serde_json::from_str(fields).unwrap()
}

fn checkpoint(segment: usize) -> Checkpoint {
    let libraries = vec![(LibraryId(segment as u32 % TABLE_ROWS), 1)];
    let process = LiveProcess { pid: 7, parent: None, program: Arc::default(), libraries };
    Checkpoint { time_ns: segment as u64, processes: vec![process] }
}

fn write(segments: &Segments) -> Vec<u8> {
    let tables = tables();
    let mut writer = TraceWriter::new(Cursor::new(Vec::new()), &head()).unwrap();
    for (number, blocks) in segments.iter().enumerate() {
        if number > 0 {
            writer.start_segment(&checkpoint(number), &tables).unwrap();
        }
        for block in blocks {
            block.iter().for_each(|event| writer.write(event, &tables).unwrap());
            writer.flush().unwrap();
        }
    }
    writer.finish(&report()).unwrap().into_inner()
}

fn entries(segments: &[Vec<Vec<Event>>]) -> Vec<Entry> {
    segments.iter().flatten().flatten().cloned().map(Entry::Event).collect()
}

struct Contents {
    entries: Vec<Entry>,
    summary: Option<Report>,
    is_cut_short: bool,
}

/// Whatever is read must be what was written, and must come with the table rows that it names.
fn read(bytes: &[u8]) -> Result<Contents, ReadError> {
    let mut reader = TraceReader::new(Cursor::new(bytes))?;
    assert_eq!(reader.head, head());
    let (summary, written) = (reader.summary()?, tables());
    assert!(summary.iter().all(|summary| *summary == report()));
    let mut entries = Vec::new();
    while let Some(entry) = reader.next_entry()? {
        let mut libraries = Vec::new();
        match &entry {
            Entry::Resume(checkpoint) => libraries.push(checkpoint.processes[0].libraries[0].0),
            Entry::Event(event) => {
                if let EventKind::Load { library, .. } = event.kind {
                    libraries.push(library);
                }
                if let Some(stack) = event.kind.stack() {
                    assert_eq!(reader.tables.stack(stack), written.stack(stack));
                    libraries.extend(written.stack(stack).frames[0].location.library);
                }
            }
        }
        libraries.into_iter().for_each(|id| assert_eq!(reader.tables.library(id), written.library(id)));
        entries.push(entry);
    }
    Ok(Contents { entries, summary, is_cut_short: reader.is_cut_short() })
}

/// The kind and the extent of each block, found as `docs/trace-format.md` says.
fn blocks(bytes: &[u8]) -> Vec<(u8, Range<usize>)> {
    let block_at = |start: usize| {
        let packed_bytes = u32::from_le_bytes(*bytes.get(start + 1..)?.first_chunk()?);
        Some((bytes[start], start..start + 13 + packed_bytes as usize))
    };
    std::iter::successors(block_at(FIRST_BLOCK), |(_, extent)| block_at(extent.end)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_trace_reads_back_as_written(segments in any_segments(0..6)) {
        let contents = read(&write(&segments)).unwrap();
        prop_assert_eq!(contents.entries, entries(&segments));
        prop_assert!(contents.summary.is_some() && !contents.is_cut_short);
    }

    #[test]
    fn every_truncation_gives_the_whole_blocks_before_it(segments in any_segments(1..4)) {
        let (bytes, all) = (write(&segments), entries(&segments));
        let blocks = blocks(&bytes);
        let event_counts = || segments.iter().flatten().map(Vec::len).filter(|&count| count > 0);
        for length in 0..bytes.len() {
            let contents = read(&bytes[..length]);
            prop_assert_eq!(contents.is_ok(), length >= blocks[0].1.end);
            let Ok(contents) = contents else { continue };
            let whole = blocks.iter().filter(|(kind, extent)| *kind == b'E' && extent.end <= length).count();
            prop_assert_eq!(&contents.entries, &all[..event_counts().take(whole).sum()]);
            prop_assert!(contents.is_cut_short && contents.summary.is_none());
        }
    }

    #[test]
    fn every_changed_byte_gives_a_prefix_and_admits_it(segments in any_segments(1..4), mask in 1..=u8::MAX) {
        let (bytes, all) = (write(&segments), entries(&segments));
        let blocks = blocks(&bytes);
        for position in 0..bytes.len() {
            // A block's kind is best disguised as another kind.
            let starts_block = blocks.iter().any(|(_, extent)| extent.start == position);
            for value in b"HCES".iter().copied().filter(|_| starts_block).chain([bytes[position] ^ mask]) {
                let mut damaged = bytes.clone();
                damaged[position] = value;
                match read(&damaged) {
                    Ok(contents) => {
                        prop_assert!(all.starts_with(&contents.entries));
                        prop_assert!(contents.is_cut_short || contents.entries == all, "byte {}", position);
                    }
                    Err(_) => prop_assert!(position < blocks[0].1.end),
                }
            }
        }
    }

    #[test]
    fn reading_resumes_after_dropped_segments(segments in any_segments(4..7), dropped in 1..3usize) {
        let mut bytes = write(&segments);
        let starts: Vec<_> = blocks(&bytes).into_iter().filter(|(kind, _)| *kind == b'C').map(|(_, extent)| extent.start).collect();
        bytes.drain(starts[0]..starts[dropped]);
        let contents = read(&bytes).unwrap();
        let resume = vec![Entry::Resume(checkpoint(1 + dropped))];
        prop_assert_eq!(contents.entries, [entries(&segments[..1]), resume, entries(&segments[1 + dropped..])].concat());
        prop_assert!(!contents.is_cut_short);
    }
}

#[test]
fn a_later_version_is_refused_by_number() {
    let mut bytes = write(&Segments::new());
    bytes[VERSION_BYTES].copy_from_slice(&999u32.to_le_bytes());
    assert!(matches!(read(&bytes), Err(ReadError::Newer(999))));
}
