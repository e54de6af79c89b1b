//! The names that a process passes to the loader. Through a dangling pointer, they may be any of its strings.

use std::sync::Arc;

use ldtrace_model::Text;
use ldtrace_model::event::{Call, EventKind};

use super::Secrets;

impl Secrets {
    pub fn hide_in(&self, event: &mut EventKind) {
        let hide = |text: &mut Text| {
            if let Some(kept) = self.name_without_secrets(text.as_bytes()) {
                *text = kept.as_slice().into();
            }
        };
        match event {
            EventKind::Enter { call: Call::Dlopen { path: text, .. }, .. }
            // A file that was found has that name, and the diagnosis needs it.
            | EventKind::Search { path: text, errno: 1.. }
            | EventKind::Return { error: Some(text), .. }
            | EventKind::LoaderError { message: text, .. }
            | EventKind::ChangeEnvironment { name: text, .. } => hide(text),
            EventKind::Enter { call: Call::Dlsym { symbol, version, .. }, .. } => {
                std::iter::once(symbol).chain(version).for_each(hide)
            }
            EventKind::LastWords(words) => {
                let words = Arc::make_mut(words);
                let errors = words.loader_errors.iter_mut().chain(&mut words.named_errors);
                errors.chain(&mut words.exception).for_each(hide);
            }
            _ => {}
        }
    }
}
