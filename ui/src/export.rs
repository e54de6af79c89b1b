//! The timeline as Chrome trace JSON, which Perfetto reads.

use std::io::{self, Write};

use ldtrace_model::report::{Finding, RankList};
use ldtrace_model::timeline::{Class, RowId};
use rustc_hash::FxHashSet;
use serde_json::{Map, Value, json};

use crate::label::Label;
use crate::{Trace, write_json};

/// How every export starts.
pub const OPENING: &str = r#"{"otherData":{"producer":"ldtrace"},"displayTimeUnit":"ns","traceEvents":["#;
/// Above any pid that Linux gives out.
const FIRST_SPARE_PID: u64 = 1 << 22;

pub fn write(output: &mut impl Write, trace: Trace) -> io::Result<()> {
    writeln!(output, "{OPENING}")?;
    let mut export = Export { output, trace, pids: distinct_pids(trace), is_first: true };
    for process in 0..trace.timeline.processes.len() {
        export.names(process)?;
        export.libraries(process)?;
    }
    (0..trace.timeline.len()).try_for_each(|id| export.row(id))?;
    trace.report.findings.iter().try_for_each(|finding| export.finding(finding))?;
    writeln!(export.output, "]}}")
}

/// A viewer would merge two processes that had the same pid.
fn distinct_pids(trace: Trace) -> Vec<u64> {
    let mut taken = FxHashSet::default();
    let processes = (FIRST_SPARE_PID..).zip(&trace.timeline.processes);
    processes
        .map(|(spare, process)| if taken.insert(process.pid) { process.pid.into() } else { spare })
        .collect()
}

fn microseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e3
}

struct Export<'a, W> {
    output: W,
    trace: Trace<'a>,
    pids: Vec<u64>,
    is_first: bool,
}

impl<W: Write> Export<'_, W> {
    fn emit(&mut self, process: usize, thread: Option<usize>, mut event: Value) -> io::Result<()> {
        let (timeline, pid) = (self.trace.timeline, self.pids[process]);
        let tid = thread.map(|thread| timeline.threads[thread].tid);
        event["pid"] = pid.into();
        event["tid"] =
            tid.filter(|&tid| tid != timeline.processes[process].pid).map_or(pid, u64::from).into();
        if !std::mem::take(&mut self.is_first) {
            self.output.write_all(b",")?;
        }
        write_json(&mut self.output, &event)
    }

    fn emit_at(&mut self, id: RowId, mut event: Value) -> io::Result<()> {
        let (span, thread) = (self.trace.timeline.span(id), self.trace.timeline.thread_of(id));
        event["ts"] = microseconds(span.time_ns).into();
        self.emit(thread.process, Some(span.thread as usize), event)
    }

    fn names(&mut self, index: usize) -> io::Result<()> {
        let metadata = |name: &str, arguments: Value| json!({"ph": "M", "name": name, "args": arguments});
        let process = &self.trace.timeline.processes[index];
        let mut name = self.trace.process_name(index);
        name.extend(process.rank.map(|_| format!(" ({})", process.program.file_name())));
        self.emit(index, None, metadata("process_name", json!({"name": name})))?;
        let place = process.rank.map_or(-1, i64::from);
        self.emit(index, None, metadata("process_sort_index", json!({"sort_index": place})))?;
        self.trace.timeline.contents[index].threads.iter().try_for_each(|&thread| {
            self.emit(
                index,
                Some(thread),
                metadata("thread_name", json!({"name": self.trace.thread_name(thread)})),
            )
        })
    }

    /// Slices must nest and lifetimes do not, so they are async events.
    fn libraries(&mut self, process: usize) -> io::Result<()> {
        for track in self.trace.libraries(process) {
            for life in &track.lives {
                let id = format!("{:#x}", (process as u64) << 32 | u64::from(life.library.0));
                for (phase, time_ns) in [("b", life.start_ns), ("e", life.end_ns)] {
                    let event = json!({
                        "ph": phase, "cat": "library", "name": track.name.file_name(), "id2": {"local": id},
                        "ts": microseconds(time_ns), "args": {"path": track.name},
                    });
                    self.emit(process, None, event)?;
                }
            }
        }
        Ok(())
    }

    fn row(&mut self, id: RowId) -> io::Result<()> {
        let mut event = self.trace.with_line(id, |name, line| {
            let fields: Map<_, _> =
                line.fields().iter().map(|(key, value)| (key.to_string(), value.clone())).collect();
            json!({"name": Label::new(name, line).title(), "cat": name, "args": fields})
        });
        let span = self.trace.timeline.span(id);
        if span.class.is_call() {
            event["ph"] = "X".into();
            event["dur"] = microseconds(span.end_ns - span.time_ns).into();
        } else {
            event["ph"] = "i".into();
            event["s"] = if span.class == Class::Fault { "p" } else { "t" }.into();
        }
        self.emit_at(id, event)
    }

    /// A mark for each step of the evidence, and one across all processes at the last.
    fn finding(&mut self, finding: &Finding) -> io::Result<()> {
        let (timeline, kind) = (self.trace.timeline, finding.kind.name());
        let mut last = None;
        for step in &finding.evidence {
            let Some(id) = timeline.row_near(step) else { continue };
            let stack: Vec<_> =
                step.stack.iter().filter(|frame| !frame.plumbing).map(|frame| frame.title()).collect();
            let event = json!({
                "ph": "i", "s": "t", "cat": "evidence", "name": format!("{kind}: {}", step.label), "cname": "bad",
                "args": {"text": step.text, "stack": stack},
            });
            self.emit_at(id, event)?;
            last = Some(id);
        }
        let who = (!finding.ranks.is_empty()).then(|| RankList(&finding.ranks).to_string());
        let event = json!({
            "ph": "i", "s": "g", "cat": "finding", "name": format!("{kind}: {}", finding.summary), "cname": "terrible",
            "args": {
                "kind": kind, "severity": finding.severity, "confidence": finding.confidence,
                "summary": finding.summary, "ranks": who, "pids": finding.pids,
                "notes": finding.notes, "advice": finding.advice,
            },
        });
        last.or(timeline.len().checked_sub(1)).map_or(Ok(()), |id| self.emit_at(id, event))
    }
}
