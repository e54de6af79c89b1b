//! The top of the screen: the job, and the sentence that says what went wrong with it.

use ldtrace_model::report::{Confidence, RankList, Report, Severity};
use ldtrace_model::trace::Head;
use ldtrace_model::words::{counted, file_name};
use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Margin, Rect};
use ratatui::text::Line;
use ratatui::widgets::{LineGauge, Widget};

use crate::view::cells::{self, Text, span};
use crate::view::theme;

const MAX_SENTENCE_LINES: usize = 4;

/// Returns the area under it.
pub fn draw(
    buffer: &mut Buffer,
    area: Rect,
    head: &Head,
    report: Option<&Report>,
    finding: Option<usize>,
) -> Rect {
    let words: Vec<_> = head.command.iter().map(|word| word.to_str()).collect();
    let program = words.first().map(|program| file_name(program));
    let command: Vec<_> = program.into_iter().chain(words.iter().skip(1).map(AsRef::as_ref)).collect();
    let job = Line::from(vec![
        span(" ldtrace ", theme::ACCENT.bold().reversed()),
        span(format!(" {}", command.join(" ")), theme::PLAIN),
    ]);
    cells::write_ends(buffer, area, &job, &report.map(outcome).unwrap_or_default());

    let text = area.inner(Margin::new(1, 0));
    let sentence = report.map(|report| sentence(report, finding, text.width.into())).unwrap_or_default();
    let count = sentence.len().min(MAX_SENTENCE_LINES).min(usize::from(area.height) / 6);
    sentence
        .iter()
        .take(count)
        .zip(text.rows().skip(1))
        .for_each(|(line, row)| cells::write(buffer, row, line));
    let used = (1 + count as u16).min(area.height);
    Rect { y: area.y + used, height: area.height - used, ..area }
}

fn outcome(report: &Report) -> Text {
    let processes = counted(report.processes.len() as u64, "process", "processes");
    let ending = match report.ending {
        _ if report.timed_out => span("timed out ", theme::ALARM),
        Some(ending) => {
            span(format!("{ending} "), if ending.is_success() { theme::HEALTHY } else { theme::ALARM })
        }
        None => span("unfinished ", theme::CAUTION),
    };
    Line::from(vec![span(format!("{processes} · "), theme::FAINT), ending])
}

fn sentence(report: &Report, index: Option<usize>, width: usize) -> Vec<Text> {
    let Some((index, finding)) = index.and_then(|index| Some((index, report.findings.get(index)?))) else {
        let has_succeeded = report.ending.is_some_and(|ending| ending.is_success()) && !report.timed_out;
        let failure = report.failures.first().filter(|_| !has_succeeded);
        let mut text = format!("in {}", counted(report.loads, "load", "loads"));
        text.extend(
            failure
                .into_iter()
                .chain(report.unseen_ranks.as_ref().or(report.not_seen.first()))
                .map(|remark| format!("; {remark}")),
        );
        let (mark, style) = if has_succeeded { ("✓", theme::HEALTHY) } else { ("?", theme::CAUTION) };
        let lead = span(format!("{mark} nothing wrong found "), style.bold());
        return cells::flowing(vec![lead], 2, &text, theme::PLAIN, width);
    };
    let (mark, style) = theme::of_severity(finding.severity);
    let mut lead = vec![span(format!("{mark} {} ", finding.kind.name()), style)];
    let remarks = [
        (finding.severity != Severity::Error).then(|| finding.severity.name().into()),
        (finding.confidence == Confidence::Likely).then(|| "likely".into()),
        (!finding.ranks.is_empty())
            .then(|| cells::fitted(RankList(&finding.ranks), 24, style).content.into_owned()),
        (report.findings.len() > 1).then(|| format!("{} of {}", index + 1, report.findings.len())),
    ];
    let remarks: Vec<_> = remarks.into_iter().flatten().collect();
    lead.extend((!remarks.is_empty()).then(|| span(format!("({}) ", remarks.join(", ")), theme::FAINT)));
    cells::flowing(lead, 2, &finding.summary, theme::STRONG, width)
}

/// The diagnosis is stored apart from the events, so it can be read while they load.
pub fn draw_loading(frame: &mut Frame, head: &Head, report: Option<&Report>, share: f64) {
    let first = report
        .and_then(|report| report.findings.first())
        .filter(|finding| finding.severity != Severity::Note);
    let (screen, buffer) = (frame.area(), frame.buffer_mut());
    let rest = draw(buffer, screen, head, report, first.map(|_| 0));
    let share = share.clamp(0.0, 1.0);
    LineGauge::default()
        .ratio(share)
        .label(format!("reading events {:3.0}% (q quits)", 100.0 * share))
        .filled_symbol("━")
        .filled_style(theme::ACCENT)
        .unfilled_style(theme::FAINT)
        .render(rest.centered(Constraint::Max(72), Constraint::Length(1)), buffer);
}
