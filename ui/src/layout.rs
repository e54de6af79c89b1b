//! The columns that all text reports share: a label, its text, and a stack under it.

use std::io::{self, Write};

use anstyle::Style;

use crate::stack::StackRow;
use crate::text::Plain;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
const LABEL_CHARS: usize = 9;
const MAX_LIBRARY_CHARS: usize = 24;

pub fn write_labelled(output: &mut impl Write, label: &str, text: &str) -> io::Result<()> {
    writeln!(output, "  {BOLD}{:LABEL_CHARS$}{BOLD:#} {}", Plain(label), Plain(text))
}

pub fn library_width(stacks: &[Vec<StackRow>]) -> usize {
    stacks.iter().flatten().map(|row| row.library.chars().count()).max().unwrap_or(0).min(MAX_LIBRARY_CHARS)
}

pub fn write_rows(output: &mut impl Write, rows: &[StackRow], width: usize) -> io::Result<()> {
    rows.iter().try_for_each(|StackRow { library, text }| {
        writeln!(output, "  {:LABEL_CHARS$}   {DIM}{:width$}{DIM:#}  {}", "", Plain(library), Plain(text))
    })
}

/// Each on a line of its own, after the prefix.
pub fn write_lines(output: &mut impl Write, prefix: &str, lines: &[String]) -> io::Result<()> {
    lines.iter().try_for_each(|line| writeln!(output, "{prefix}{}", Plain(line)))
}
