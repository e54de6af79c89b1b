//! `ldtrace report --markdown`.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::Context;
use ldtrace_model::report::Report;
use ldtrace_ui::anonymous::Identities;
use nix::unistd::{Uid, User};

use super::input::Input;
use super::print;
use super::ranks::Ranks;
use crate::symbols::{Storage, Symbolizer};
use crate::versions;

pub fn markdown(report: &Report, paths: &[PathBuf], verbose: bool) -> anyhow::Result<()> {
    let variable = |name| std::env::var(name).ok();
    let mut identities = Identities {
        homes: Vec::from_iter(variable("HOME")),
        users: ["USER", "LOGNAME"].into_iter().filter_map(variable).collect(),
        hosts: Vec::from_iter(
            nix::unistd::gethostname().ok().map(|host| host.to_string_lossy().into_owned()),
        ),
    };
    let mut all_versions = Vec::new();
    for path in paths {
        let (mut input, storage) = (Input::open(Some(path))?, Storage::default());
        while input.read_batch(|_, _| {})? {}
        let (head, tables) = (&input.reader.head, &input.reader.tables);
        let own = [format!("ldtrace {}", head.ldtrace_version), head.architecture.clone()];
        for version in own.into_iter().chain(versions::of(head, tables, &Symbolizer::new(&storage, &[]))) {
            if !all_versions.contains(&version) {
                all_versions.push(version);
            }
        }
        identities.hosts.push(head.host.clone());
        if input.path.is_dir() {
            identities.hosts.extend(Ranks::newest(&input.path)?.hosts()?);
        }
        if let Ok(Some(owner)) = User::from_uid(Uid::from_raw(input.path.metadata()?.uid())) {
            identities.homes.push(owner.dir.display().to_string());
            identities.users.push(owner.name);
        }
    }
    let mut text = Vec::new();
    ldtrace_ui::markdown::write(&mut text, report, &all_versions, identities, verbose)?;
    print(std::io::stdout(), &text).context("cannot write the report")
}
