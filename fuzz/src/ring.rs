//! The input is the start of a ring's header, and then its first lane. The records go through to a report.

use std::os::unix::fs::FileExt;
use std::sync::Arc;

use ldtrace::collect::Collector;
use ldtrace::elf::FileStore;
use ldtrace::inject::{Ring, Writer};
use ldtrace::replay::Job;
use ldtrace::supervisor::{Content, Message};
use ldtrace_model::event::Ending;
use ldtrace_model::trace::Head;
use ldtrace_probes::layout::{LANE_BYTES, Lane, PAGE, RingHeader};

use crate::{render, symbolizer};

/// Up to the end of the second lane's counters.
pub const HEADER_BYTES: usize = std::mem::offset_of!(RingHeader, lanes) + 2 * size_of::<Lane>();
pub const PID: u32 = 7;

thread_local! {
    static FILES: Arc<FileStore> = Arc::default();
}

pub fn drain(input: &[u8]) -> bool {
    let Some((header, lane)) = input.split_at_checked(HEADER_BYTES) else { return false };
    let memory = tempfile::tempfile().unwrap();
    let mut ring = Ring::new(&memory).unwrap();
    memory.write_all_at(header, 0).unwrap();
    memory.write_all_at(&lane[..lane.len().min(2 * LANE_BYTES)], PAGE as u64).unwrap();
    let writers = [PID, PID + 1].map(|tid| Writer { pid: PID, tid });
    writers.iter().for_each(|&writer| ring.add_writer(writer.tid, writer));

    let probes = vec!["libc:open".parse().unwrap()];
    let mut collector = Collector::new(FILES.with(Arc::clone), 0, probes);
    let batches = [ring.drain(), ring.drain()];
    let has_records = batches[0].records().next().is_some();
    for content in batches.map(Content::Records).into_iter().chain([Content::Exit(Ending::Status(1))]) {
        collector.accept(Message { writer: writers[0], time_ns: 0, content }, symbolizer());
    }
    let mut job = Job::forgetful();
    collector.take_events(true).iter().for_each(|event| _ = job.apply(event, &collector.tables));
    let head = Head { root_pid: PID, ..Head::default() };
    let report = ldtrace::rules::diagnose(&head, &job, &collector.tables, symbolizer());
    render::assert_short_summaries(&report);
    render::report(&report);
    has_records
}
