//! Why a library got no static TLS, and who had taken it.

use ldtrace_model::words::file_name;
use ldtrace_ui::shell_word;

use super::cause::Attempt;

const MAX_LISTED: usize = 4;

impl Attempt<'_> {
    pub fn no_static_tls(&mut self, library: &str) -> String {
        let (scene, name) = (self.scene, file_name(library));
        self.note_chain(&self.needers(library), name);
        if !scene.libc().has_spare_static_tls {
            let path = self.library_at(library).map(|id| scene.tables.library(id).path.to_string());
            self.draft.advise(preload(path.as_deref().unwrap_or(library)));
            self.draft.advise(format!("Or build {name} without -ftls-model=initial-exec."));
            return format!(
                "{name} needs static TLS, which {} gives only to what is loaded at start-up",
                scene.libc().name
            );
        }
        let bytes = |id| scene.linkage(id)?.static_tls_bytes();
        // What is loaded at start-up gets room of its own.
        let opened = scene
            .libraries()
            .all()
            .filter(|it| scene.loading_call(it).is_some() && scene.library_name(it.id) != name);
        let mut users: Vec<_> =
            opened.filter(|it| it.unloaded.is_none()).filter_map(|it| Some((bytes(it.id)?, it.id))).collect();
        users.sort_unstable_by(|one, other| other.cmp(one));
        let listed: Vec<_> = users
            .iter()
            .take(MAX_LISTED)
            .map(|&(bytes, id)| format!("{} ({bytes} bytes)", scene.library_name(id)))
            .collect();
        if !listed.is_empty() {
            self.draft.note(format!("The spare static TLS went to {}.", listed.join(", ")));
        }
        self.draft.note_provenance(scene, users.first().map(|&(_, id)| id));
        let largest = users.first().map(|&(_, id)| id).or(self.library_at(library));
        let path = largest.map_or(library.into(), |id| scene.tables.library(id).path.to_string());
        self.draft.advise(preload(&path));
        self.draft.advise("Or make room: GLIBC_TUNABLES=glibc.rtld.optional_static_tls=65536");
        let needs = self
            .library_at(library)
            .and_then(bytes)
            .map(|bytes| format!("{bytes} bytes of "))
            .unwrap_or_default();
        let rest = listed
            .first()
            .map_or("more than the process has to spare".into(), |user| format!("but {user} had used it up"));
        format!("{name} needs {needs}static TLS, {rest}")
    }
}

fn preload(path: &str) -> String {
    format!("Load {} at start-up, with LD_PRELOAD={}", file_name(path), shell_word(path))
}
