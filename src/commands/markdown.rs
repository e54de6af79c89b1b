//! `ldtrace report --markdown`.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use ldtrace_model::report::Report;
use ldtrace_ui::anonymous::Identities;
use nix::unistd::{Uid, User};

use super::input::Input;
use crate::symbols::{Storage, Symbolizer};
use crate::{cli, versions};

pub fn write(text: &mut Vec<u8>, report: &Report, options: &cli::Report) -> anyhow::Result<()> {
    let variable = |name| std::env::var(name).ok();
    let mut identities = Identities {
        homes: Vec::from_iter(variable("HOME")),
        users: ["USER", "LOGNAME"].into_iter().filter_map(variable).collect(),
        hosts: Vec::from_iter(
            nix::unistd::gethostname().ok().map(|host| host.to_string_lossy().into_owned()),
        ),
    };
    let mut all_versions = Vec::new();
    let paths = options.traces.iter().map(|path| Some(Path::new(path)));
    for path in paths.chain(options.traces.is_empty().then_some(None)) {
        let (mut input, storage) = (Input::open(path)?, Storage::default());
        while input.read_batch(|_, _| {})? {}
        let (head, tables) = (&input.reader.head, &input.reader.tables);
        let own = [format!("ldtrace {}", head.ldtrace_version), head.architecture.clone()];
        for version in own.into_iter().chain(versions::of(head, tables, &Symbolizer::new(&storage, &[]))) {
            if !all_versions.contains(&version) {
                all_versions.push(version);
            }
        }
        identities.hosts.push(head.host.clone());
        if let Ok(Some(owner)) = User::from_uid(Uid::from_raw(input.path.metadata()?.uid())) {
            identities.homes.push(owner.dir.display().to_string());
            identities.users.push(owner.name);
        }
    }
    Ok(ldtrace_ui::markdown::write(text, report, &all_versions, identities, options.verbose)?)
}
