//! Draws a terminal's screen, as `tmux capture-pane -e` prints it, as SVG. `scripts/screenshot` runs it.

use std::io::Read;

use clap::Parser;
use vt100::{Cell, Color};

const CELL_WIDTH: u32 = 9;
const CELL_HEIGHT: u32 = 18;
const BASELINE: u32 = 13;
const MARGIN: u32 = 9;

#[derive(Parser)]
struct Options {
    columns: u16,
    rows: u16,
    /// Dark text on a light background
    #[arg(long)]
    light: bool,
}

fn main() -> std::io::Result<()> {
    let Options { columns, rows, light } = Options::parse();
    let (ink, paper) = if light { ("#1f2328", "#ffffff") } else { ("#e2e4e8", "#16181d") };
    let mut text = String::new();
    std::io::stdin().read_to_string(&mut text)?;
    let mut terminal = vt100::Parser::new(rows, columns, 0);
    terminal.process(text.trim_end_matches('\n').replace('\n', "\r\n").as_bytes());

    let (width, height) =
        (u32::from(columns) * CELL_WIDTH + 2 * MARGIN, u32::from(rows) * CELL_HEIGHT + 2 * MARGIN);
    println!(r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}""#);
    println!(r#" font-family="DejaVu Sans Mono, monospace" font-size="15">"#);
    println!(r#"<rect width="100%" height="100%" rx="6" fill="{paper}"/>"#);
    for (row, column) in (0..rows).flat_map(|row| (0..columns).map(move |column| (row, column))) {
        let (x, y) = (MARGIN + u32::from(column) * CELL_WIDTH, MARGIN + u32::from(row) * CELL_HEIGHT);
        terminal.screen().cell(row, column).into_iter().for_each(|cell| draw(cell, x, y, ink, paper));
    }
    println!("</svg>");
    Ok(())
}

fn draw(cell: &Cell, x: u32, y: u32, ink: &str, paper: &str) {
    let mut colour = match cell.fgcolor() {
        Color::Idx(index) if index >= 16 => xterm_colour(index),
        _ => ink.to_owned(),
    };
    if cell.inverse() {
        let width = CELL_WIDTH * (1 + u32::from(cell.is_wide()));
        println!(r#"<rect x="{x}" y="{y}" width="{width}" height="{CELL_HEIGHT}" fill="{colour}"/>"#);
        colour = paper.to_owned();
    }
    let text = cell.contents().replace('&', "&amp;").replace('<', "&lt;");
    if !text.trim().is_empty() {
        let bold = if cell.bold() { r#" font-weight="bold""# } else { "" };
        let underline = if cell.underline() { r#" text-decoration="underline""# } else { "" };
        println!(r#"<text x="{x}" y="{}" fill="{colour}"{bold}{underline}>{text}</text>"#, y + BASELINE);
    }
}

/// A cube of six levels, and then greys.
fn xterm_colour(index: u8) -> String {
    let level = |place: u8| [0, 95, 135, 175, 215, 255][usize::from((index - 16) / place % 6)];
    let [red, green, blue] = if index < 232 { [36, 6, 1].map(level) } else { [8 + 10 * (index - 232); 3] };
    format!("#{red:02x}{green:02x}{blue:02x}")
}
