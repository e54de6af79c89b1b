//! Times ldtrace beside its peers, and prints the table of docs/performance.md. `scripts/bench` runs it.

mod cluster;
mod cores;
mod crashes;
mod floods;
mod growth;
mod lab;
mod questions;
mod start_up;
mod table;
mod terminal;
mod view;

use anyhow::Result;
use clap::Parser;

use self::lab::Lab;

type Section = fn(&Lab) -> Result<()>;

const SECTIONS: [(&str, Section); 8] = [
    ("start-up", start_up::measure),
    ("floods", floods::measure),
    ("crashes", crashes::measure),
    ("cores", cores::measure),
    ("cluster", cluster::measure),
    ("growth", growth::measure),
    ("questions", questions::measure),
    ("view", view::measure),
];

#[derive(Parser)]
struct Options {
    /// The sections to run [default: all]
    #[arg(value_parser = SECTIONS.map(|(name, _)| name))]
    sections: Vec<String>,
    /// Time this build of ldtrace
    #[arg(long, default_value = env!("CARGO_BIN_EXE_ldtrace"))]
    ldtrace: std::path::PathBuf,
    /// Cargo passes it
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    for (name, measure) in SECTIONS {
        if options.sections.is_empty() || options.sections.iter().any(|wanted| wanted == name) {
            table::heading(name);
            measure(&Lab::new(&options.ldtrace)?)?;
        }
    }
    Ok(())
}
