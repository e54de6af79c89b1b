//! The input is a log.

use crate::render;

pub fn explain(log: &[u8]) -> bool {
    let report = ldtrace::logs::explain(log, None).unwrap();
    render::assert_short_summaries(&report);
    render::text(|output| ldtrace_ui::log::write(output, &report, true));
    render::json(|output| ldtrace_ui::write_json(output, &report));
    !report.findings.is_empty()
}
