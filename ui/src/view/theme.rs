//! Colours and marks. The colours are mid-tones on the terminal's own background, so they read on light
//! and dark alike, and nothing is told by colour alone.

use ldtrace_model::report::Severity;
use ldtrace_model::timeline::Class;
use ratatui::style::{Color, Style};

const fn tone(index: u8) -> Style {
    Style::new().fg(Color::Indexed(index))
}

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = tone(244);
pub const ACCENT: Style = tone(32);
pub const ALARM: Style = tone(197).bold();
pub const CAUTION: Style = tone(166);
pub const HEALTHY: Style = tone(28);
pub const LIBRARY: Style = tone(30);
pub const SELECTED: Style = Style::new().fg(Color::Reset).reversed();

pub const FAULT_MARK: &str = "✗";

pub fn of_class(class: Class) -> Style {
    match class {
        Class::Other | Class::Search => FAINT,
        Class::Lookup => tone(68),
        Class::Load | Class::Open => LIBRARY,
        Class::Constructor => HEALTHY,
        Class::Unload | Class::Destructor | Class::Close | Class::Signal => CAUTION,
        Class::OtherCall | Class::Fork | Class::Exec => tone(133),
        Class::Runtime => tone(99),
        Class::Fault => ALARM,
    }
}

/// For a row that is too short to have a bar.
pub fn mark_of(class: Class) -> &'static str {
    match class {
        Class::Other | Class::Search => "·",
        Class::Load => "+",
        Class::Unload => "×",
        Class::Fork => "Y",
        Class::Exec => "»",
        Class::Signal => "◆",
        Class::Fault => FAULT_MARK,
        _ => "▌",
    }
}

pub fn of_severity(severity: Severity) -> (&'static str, Style) {
    match severity {
        Severity::Error => (FAULT_MARK, ALARM),
        Severity::Warning => ("▲", CAUTION.bold()),
        Severity::Note => ("○", ACCENT),
    }
}
