//! Which plugins of a runtime to suspect of a failure, and the setting that switches each off.

use ldtrace_model::event::Call;
use ldtrace_model::tables::LibraryId;
use ldtrace_probes::runtimes::{self, Plugin};
use ldtrace_ui::shell_word;
use rustc_hash::FxHashSet;

use super::draft::Draft;
use super::scene::Scene;
use crate::replay::Moment;

const MAX_PLUGINS: usize = 3;

/// The first few of these files that are plugins. Transports come first, since the job can do without one.
pub fn plugins_to_blame(files: &[String]) -> Vec<(&str, Plugin<'_>)> {
    let mut seen = FxHashSet::default();
    let distinct = files.iter().map(String::as_str).filter(|file| seen.insert(*file));
    let mut plugins: Vec<_> = distinct.filter_map(|file| Some((file, runtimes::plugin(file)?))).collect();
    plugins.sort_by_key(|(_, plugin)| !plugin.is_transport());
    plugins.truncate(MAX_PLUGINS);
    plugins
}

/// The advice for a plugin that the reader knows as `title`. `value_of` gives the job's environment.
pub fn avoidance(plugin: Plugin, title: &str, value_of: impl FnOnce(&str) -> Option<String>) -> String {
    let (variable, name) = (format!("{}{}", plugin.variable, plugin.framework), plugin.name);
    let setting = match value_of(&variable).unwrap_or_default() {
        value if value.is_empty() => format!("{variable}={}", shell_word(&format!("^{name}"))),
        value if value.starts_with('^') => format!("{variable}={}", shell_word(&format!("{value},{name}"))),
        value if value == name => format!("set {variable} to something other than {value}"),
        value => format!("remove {name} from {variable}={}", shell_word(&value)),
    };
    let role = if plugin.is_transport() { "transport plugin" } else { "plugin" };
    format!("To avoid {role} {title}: {setting}")
}

fn opened_file(call: &Call) -> Option<String> {
    match call {
        Call::Dlopen { path, .. } => Some(path.file_name().into_owned()),
        _ => None,
    }
}

impl Scene<'_> {
    /// Names the plugins that were running or being opened, and the settings that avoid them.
    pub fn blame_plugins(&self, at: &Moment, draft: &mut Draft) {
        let running = self.own_frames(at).filter_map(|frame| self.plugin_file(frame.location.library?));
        let opening = at.open_calls().filter_map(|open| opened_file(&open.call));
        let files: Vec<_> = running.chain(opening).collect();
        for (file, plugin) in plugins_to_blame(&files) {
            draft.advise(avoidance(plugin, file, |name| {
                Some(self.process.program.variable(name)?.to_str().into_owned())
            }));
        }
    }

    /// The file that a runtime opened as a plugin: this library, or the one that needed it.
    fn plugin_file(&self, id: LibraryId) -> Option<String> {
        let own_name = self.library_name(id);
        runtimes::plugin(&own_name)?;
        let opened = opened_file(&self.loading_call(self.libraries().get(id)?)?.call);
        opened.filter(|name| runtimes::plugin(name).is_some()).or(Some(own_name))
    }
}
