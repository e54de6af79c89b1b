//! The input is a trace without compression or checksums, which would stop every change at the door. It goes
//! through all that the reading commands do.

use std::io::Cursor;

use ldtrace::commands::Code;
use ldtrace::diff::{Side, diff};
use ldtrace::history::Run;
use ldtrace::profile::Breakdown;
use ldtrace::replay::TimelineBuilder;
use ldtrace_model::report::Report;
use ldtrace_model::trace::{MAGIC, TraceReader};
use ldtrace_ui::events::Line;
use ldtrace_ui::view::View;
use ldtrace_ui::{Trace, answers};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::{Event, KeyCode};

use crate::{render, symbolizer};

/// It comes before each block's kind and content.
const SEPARATOR: &[u8] = b"\nBLOCK";
const FIRST_BLOCK: usize = 20;

/// A block as `docs/trace-format.md` describes it.
pub fn block(kind: u8, content: &[u8]) -> Vec<u8> {
    let packed = lz4_flex::block::compress(content);
    let mut checksum = crc32fast::Hasher::new_with_initial(kind.into());
    checksum.update(&packed);
    let words = [packed.len() as u32, content.len() as u32, checksum.finalize()].map(u32::to_le_bytes);
    [&[kind][..], words.as_flattened(), &packed].concat()
}

pub fn unpacked(trace: &[u8]) -> Vec<u8> {
    let (mut input, mut rest) = (Vec::new(), &trace[FIRST_BLOCK..]);
    while let Some(([kind, words @ ..], after)) = rest.split_first_chunk::<13>() {
        let [packed_bytes, content_bytes, _]: [u32; 3] = bytemuck::pod_read_unaligned(words);
        let packed;
        (packed, rest) = after.split_at(packed_bytes as usize);
        input.extend(
            [SEPARATOR, &[*kind], &lz4_flex::block::decompress(packed, content_bytes as usize).unwrap()]
                .concat(),
        );
    }
    input
}

pub fn packed(input: &[u8]) -> Vec<u8> {
    let starts: Vec<_> = memchr::memmem::find_iter(input, SEPARATOR).chain([input.len()]).collect();
    let (mut blocks, mut summary_offset) = (Vec::new(), 0);
    for pair in starts.windows(2) {
        let Some((&kind, content)) = input[pair[0] + SEPARATOR.len()..pair[1]].split_first() else {
            continue;
        };
        if kind == b'S' {
            summary_offset = (FIRST_BLOCK + blocks.len()) as u64;
        }
        blocks.extend(block(kind, content));
    }
    [&MAGIC[..], &1u32.to_le_bytes(), &summary_offset.to_le_bytes(), &blocks].concat()
}

pub fn read(input: &[u8]) -> bool {
    let Ok(mut reader) = TraceReader::new(Cursor::new(packed(input))) else { return false };
    let (stored, mut events) = (reader.summary().ok().flatten(), TimelineBuilder::default());
    while let Ok(Some(entry)) = reader.next_entry() {
        events.add(&entry, &reader.tables);
    }
    let ((timeline, job), head, tables, names) =
        (&events.finish(), &reader.head, &reader.tables, symbolizer());
    let fresh = ldtrace::rules::diagnose(head, job, tables, names);
    render::assert_short_summaries(&fresh);
    render::report(&fresh);
    stored.iter().for_each(render::report);

    let (report, lookup) = (stored.as_ref().unwrap_or(&fresh), &Code { tables, names });
    show(Trace { head, report, timeline, lookup, is_timed: true });
    ask(&Run { timeline, standings: job.standings(), tables, names }, report);
    !timeline.is_empty()
}

fn show(trace: Trace) {
    for row in (0..trace.timeline.len()).map(|id| trace.timeline.row(id)) {
        render::text(|output| Line::new(&row, trace.lookup).with_stack().write_text(output));
    }
    render::json(|output| ldtrace_ui::export::write(output, trace));

    let Some(mut view) = View::new(trace) else { return };
    let mut terminal = Terminal::new(TestBackend::new(80, 24)).unwrap();
    for key in ['t', 'f'] {
        while view.is_busy() {
            view.work();
        }
        terminal.draw(|frame| view.draw(frame)).unwrap();
        assert!(
            !terminal.backend().buffer().content.iter().any(|cell| cell.symbol().contains(char::is_control))
        );
        view.handle(&Event::Key(KeyCode::Char(key).into()));
    }
}

fn ask(run: &Run, report: &Report) {
    let Ok(stints) = &run.stints(None) else { return };
    for name in [None, Some("libc")] {
        render::text(|output| answers::why::write(output, &ldtrace::why::why(run, stints, name), true));
    }
    let side = Side { trace: "", rank: None, run, stints, report };
    let last = Side { stints: &stints[stints.len().saturating_sub(1)..], ..side };
    render::text(|output| answers::diff::write(output, &diff([side, last]), true));
    if let Some(breakdown) = Breakdown::of(run, stints, None) {
        render::text(|output| answers::profile::write(output, &breakdown.profile(usize::MAX), true));
    }
}
