//! `ldtrace man` and `ldtrace completions`, both made from the definition of the command line.

use std::io::{self, Write};

use anyhow::Context;
use clap::CommandFactory;

use super::say;
use crate::cli::{Cli, Completions, Man};

pub fn man(options: &Man) -> anyhow::Result<()> {
    let folder = &options.folder;
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), folder))
        .with_context(|| format!("cannot write the man pages in {}", folder.display()))?;
    say(format_args!("saved the man pages in {}", folder.display()));
    Ok(())
}

pub fn completions(options: &Completions) -> anyhow::Result<()> {
    // The generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(options.shell, &mut Cli::command(), "ldtrace", &mut script);
    io::stdout().write_all(&script).context("cannot write the completions")
}
