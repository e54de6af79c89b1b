//! `ldtrace explain`.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use anyhow::{Context, bail, ensure};

use super::{answer, say};
use crate::cli;
use crate::logs::{self, LocalFiles, MAX_BYTES, TooLong};
use crate::symbols::Storage;

/// What gets mistaken for a log, by its first bytes.
const OTHER_FORMATS: [(&[u8], &str); 7] = [
    (b"\x7fELF", "it is an ELF file; a core is read by `ldtrace core`"),
    (&ldtrace_model::trace::MAGIC, "it is a trace, which `ldtrace report` reads"),
    (b"\x1f\x8b", "it is compressed; try: zcat LOG | ldtrace explain -"),
    (b"\xfd7zXZ", "it is compressed; try: xzcat LOG | ldtrace explain -"),
    (b"\x28\xb5\x2f\xfd", "it is compressed; try: zstdcat LOG | ldtrace explain -"),
    (b"BZh91AY", "it is compressed; try: bzcat LOG | ldtrace explain -"),
    (b"PK\x03\x04", "it is a zip archive or an office document; save the log as plain text"),
];

pub fn explain(options: &cli::Explain) -> anyhow::Result<()> {
    let is_stdin = options.log == Path::new("-");
    let name = if is_stdin { "standard input".into() } else { options.log.display().to_string() };
    let log = if is_stdin { read_stdin() } else { read_file(&options.log) }.context(name.clone())?;
    let storage = Storage::default();
    let files = (!options.no_local_files).then(|| LocalFiles::new(&storage, &options.symbols.debug_dir));
    let report = logs::explain(&log, files.as_ref()).context(name)?;
    answer(&report, options.form, ldtrace_ui::log::write)
}

fn read_stdin() -> anyhow::Result<Vec<u8>> {
    if io::stdin().is_terminal() {
        say("paste the log, then press Ctrl-D");
    }
    read(io::stdin(), 0)
}

fn read_file(path: &Path) -> anyhow::Result<Vec<u8>> {
    let file = File::open(path)?;
    read(&file, file.metadata()?.len())
}

fn read(mut source: impl Read, known_bytes: u64) -> anyhow::Result<Vec<u8>> {
    const HEAD_BYTES: u64 = 16;
    let mut log = Vec::new();
    source.by_ref().take(HEAD_BYTES).read_to_end(&mut log)?;
    if let Some((_, reason)) = OTHER_FORMATS.iter().find(|(magic, _)| log.starts_with(magic)) {
        bail!("not a log: {reason}");
    }
    ensure!(!log.is_empty(), "it is empty");
    ensure!(known_bytes <= MAX_BYTES as u64, TooLong);
    source.take(MAX_BYTES as u64).read_to_end(&mut log)?;
    Ok(log)
}
