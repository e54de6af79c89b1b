//! The timeline as Chrome trace JSON, which Perfetto reads.

use std::io::{self, Write};

use ldtrace_model::report::{Finding, RankList};
use ldtrace_model::timeline::{Class, RowId};
use rustc_hash::FxHashSet;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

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

/// The fields have the format's names.
#[derive(Default, Serialize)]
struct Entry<'a> {
    ph: &'a str,
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    cat: &'a str,
    pid: u64,
    tid: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    ts: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<f64>,
    /// How far an instant reaches: over its thread, its process or all.
    #[serde(skip_serializing_if = "str::is_empty")]
    s: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    cname: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id2: Option<&'a Value>,
    #[serde(serialize_with = "as_map")]
    args: &'a [(&'a str, Value)],
}

fn as_map<S: Serializer>(fields: &[(&str, Value)], output: S) -> Result<S::Ok, S::Error> {
    output.collect_map(fields.iter().map(|(key, value)| (key, value)))
}

struct Export<'a, W> {
    output: W,
    trace: Trace<'a>,
    pids: Vec<u64>,
    is_first: bool,
}

impl<W: Write> Export<'_, W> {
    fn emit(&mut self, process: usize, thread: Option<usize>, entry: Entry) -> io::Result<()> {
        let (timeline, pid) = (self.trace.timeline, self.pids[process]);
        let tid = thread.map(|thread| timeline.threads[thread].tid);
        let tid = tid.filter(|&tid| tid != timeline.processes[process].pid).map_or(pid, u64::from);
        if !std::mem::take(&mut self.is_first) {
            self.output.write_all(b",")?;
        }
        write_json(&mut self.output, &Entry { pid, tid, ..entry })
    }

    fn emit_at(&mut self, id: RowId, entry: Entry) -> io::Result<()> {
        let (span, thread) = (self.trace.timeline.span(id), self.trace.timeline.thread_of(id));
        self.emit(
            thread.process,
            Some(span.thread as usize),
            Entry { ts: Some(microseconds(span.time_ns)), ..entry },
        )
    }

    fn names(&mut self, index: usize) -> io::Result<()> {
        let trace = self.trace;
        let mut describe = |thread, name, argument| {
            self.emit(index, thread, Entry { ph: "M", name, args: &[argument], ..Entry::default() })
        };
        let process = &trace.timeline.processes[index];
        let mut name = trace.process_name(index);
        name.extend(process.rank.map(|_| format!(" ({})", process.program.file_name())));
        describe(None, "process_name", ("name", name.into()))?;
        describe(None, "process_sort_index", ("sort_index", process.rank.map_or(-1, i64::from).into()))?;
        let mut threads = trace.timeline.contents[index].threads.iter();
        threads.try_for_each(|&it| describe(Some(it), "thread_name", ("name", trace.thread_name(it).into())))
    }

    /// Slices must nest and lifetimes do not, so they are async events.
    fn libraries(&mut self, process: usize) -> io::Result<()> {
        for track in self.trace.libraries(process) {
            let (name, args) = (&track.name.file_name(), &[("path", json!(track.name))]);
            for life in &track.lives {
                let id =
                    json!({"local": format!("{:#x}", (process as u64) << 32 | u64::from(life.library.0))});
                for (ph, time_ns) in [("b", life.start_ns), ("e", life.end_ns)] {
                    let (ts, id2) = (Some(microseconds(time_ns)), Some(&id));
                    self.emit(
                        process,
                        None,
                        Entry { ph, cat: "library", name, id2, ts, args, ..Entry::default() },
                    )?;
                }
            }
        }
        Ok(())
    }

    fn row(&mut self, id: RowId) -> io::Result<()> {
        let (trace, span) = (self.trace, self.trace.timeline.span(id));
        let shape = if span.class.is_call() {
            Entry { ph: "X", dur: Some(microseconds(span.end_ns - span.time_ns)), ..Entry::default() }
        } else {
            Entry { ph: "i", s: if span.class == Class::Fault { "p" } else { "t" }, ..Entry::default() }
        };
        trace.with_line(id, |line| {
            self.emit_at(
                id,
                Entry { name: &Label::new(line).title(), cat: line.name(), args: line.fields(), ..shape },
            )
        })
    }

    /// A mark for each step of the evidence, and one across all processes at the last.
    fn finding(&mut self, finding: &Finding) -> io::Result<()> {
        let (timeline, kind) = (self.trace.timeline, finding.kind.name());
        let mut last = None;
        for step in &finding.evidence {
            let Some(id) = timeline.row_near(step) else { continue };
            let stack = step.stack.iter().filter(|frame| !frame.plumbing).map(|frame| frame.title());
            let (name, args) = (
                &format!("{kind}: {}", step.label),
                &[("text", json!(step.text)), ("stack", stack.collect())],
            );
            self.emit_at(
                id,
                Entry { ph: "i", s: "t", cat: "evidence", cname: "bad", name, args, ..Entry::default() },
            )?;
            last = Some(id);
        }
        let who = (!finding.ranks.is_empty()).then(|| RankList(&finding.ranks).to_string());
        let args = &[
            ("kind", json!(kind)),
            ("severity", json!(finding.severity)),
            ("confidence", json!(finding.confidence)),
            ("summary", json!(finding.summary)),
            ("ranks", json!(who)),
            ("pids", json!(finding.pids)),
            ("notes", json!(finding.notes)),
            ("advice", json!(finding.advice)),
        ];
        let name = &format!("{kind}: {}", finding.summary);
        let entry =
            Entry { ph: "i", s: "g", cat: "finding", cname: "terrible", name, args, ..Entry::default() };
        last.or(timeline.len().checked_sub(1)).map_or(Ok(()), |id| self.emit_at(id, entry))
    }
}
