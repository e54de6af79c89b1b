//! `ldtrace export`.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, ensure};
use ldtrace_ui::export::{self, OPENING};

use super::output::PRIVATE;
use super::whole::Whole;
use crate::cli::Export;

pub fn export(options: &Export) -> anyhow::Result<()> {
    let path = options.output.as_deref().filter(|&path| path != "-");
    ensure!(
        options.output.is_some() || !io::stdout().is_terminal(),
        "the JSON is for Perfetto to read; name a file for it with -o"
    );
    let whole = Whole::read(options.trace.as_deref())?;
    let output: Box<dyn Write> = match path {
        Some(path) => {
            Box::new(create(path).with_context(|| format!("cannot save the export as {}", path.display()))?)
        }
        None => Box::new(io::stdout().lock()),
    };
    let mut output = BufWriter::with_capacity(64 << 10, output);
    let written = whole.lend(&options.symbols, options.verbose, |trace| export::write(&mut output, trace));
    written.and_then(|()| output.flush()).context("cannot write the export")
}

/// Replaces an older export, and no other file.
fn create(path: &Path) -> anyhow::Result<File> {
    if path.is_file() {
        let mut start = Vec::new();
        File::open(path)?.take(OPENING.len() as u64).read_to_end(&mut start)?;
        ensure!(
            start.is_empty() || start == OPENING.as_bytes(),
            "it exists and is not an export, so it was left alone"
        );
    }
    Ok(File::options().write(true).create(true).truncate(true).mode(PRIVATE).open(path)?)
}
