//! A library that could not be loaded. Programs try many that they can do without, so one is an error
//! only where the log links it to the failure.

use ldtrace_model::report::{Confidence, Kind, Severity};
use ldtrace_model::words::file_name;
use ldtrace_ui::shell_word;

use super::{Draft, context, stack};
use crate::logs::facts::{Consequence, FailedLoad, LoadProblem};
use crate::symbols::demangle;

pub fn find(errors: &[FailedLoad], has_other_failure: bool) -> impl Iterator<Item = Draft<'_>> {
    let has_failure =
        has_other_failure || errors.iter().any(|error| error.consequence <= Consequence::Exception);
    errors.iter().map(move |error| {
        let (severity, confidence, caveat) = match error.consequence {
            Consequence::LoaderEndedProcess | Consequence::Exception => {
                (Severity::Error, Confidence::Proven, None)
            }
            Consequence::LooksFatal if !has_failure => (
                Severity::Error,
                Confidence::Likely,
                Some("The log shows no other failure, but not that this one ended the job."),
            ),
            Consequence::Ignored => {
                (Severity::Note, Confidence::Proven, Some("The program went on without it."))
            }
            _ => {
                (Severity::Warning, Confidence::Proven, Some("The log does not show that the job needed it."))
            }
        };
        let mut summary = summary(error);
        summary.extend(context::python_place(&error.python).map(|place| format!(", at {place}")));
        let mut draft = Draft::error(Kind::LoadFailure, confidence, summary, vec![&error.origin]);
        draft.finding.severity = severity;
        draft.clue("failed", &error.text, error.origin.line).stack = stack::shown_python(&error.python);
        draft.finding.notes.extend(caveat.map(Into::into));
        advise(error, &mut draft);
        draft
    })
}

fn summary(error: &FailedLoad) -> String {
    let name = file_name(&error.object);
    match &error.problem {
        LoadProblem::NotFound => format!("{name} was not found"),
        LoadProblem::Symbol { symbol, version, is_needed } => {
            let version = version.as_ref().map(|version| format!(" (version {version})")).unwrap_or_default();
            let symbol = demangle(symbol) + &version;
            match is_needed {
                Some(true) => format!("{name} needs {symbol}, which no library that it can see defines"),
                Some(false) => format!("{symbol} was looked up in {name}, which does not define it"),
                None => format!("{symbol} is undefined: {name} needs it, or was asked for it"),
            }
        }
        LoadProblem::Version { version, needed_by } => {
            let user = needed_by.as_deref().map_or("a library", file_name);
            format!("{user} needs version {version} of {name}, and the copy that was loaded lacks it")
        }
        LoadProblem::StaticTls if name == "dlopen" => {
            "A library could not be loaded: static TLS is used up".into()
        }
        LoadProblem::StaticTls => format!("{name} could not be loaded: static TLS is used up"),
        LoadProblem::Unusable(reason) => format!("{name} could not be loaded: {reason}"),
    }
}

fn advise(error: &FailedLoad, draft: &mut Draft) {
    let path = &error.object;
    let advice = match &error.problem {
        LoadProblem::NotFound if path.contains('/') => {
            format!("Check that {path} exists on the node that ran the job.")
        }
        LoadProblem::NotFound => {
            format!("Install {path}, or add its folder to LD_LIBRARY_PATH on every node.")
        }
        LoadProblem::Symbol { symbol, .. } => {
            if symbol.contains("cxx11") {
                draft.note("The name is of libstdc++'s C++11 ABI. A provider built with _GLIBCXX_USE_CXX11_ABI=0 names it otherwise.");
            } else if symbol.starts_with("_Z") && symbol.contains("Ss") {
                draft.note("The name may be of libstdc++'s old ABI. A provider built with the C++11 ABI names it otherwise.");
            }
            format!(
                "Its provider is missing, or is another version than was built against. Compare: ldd -r -- {}",
                shell_word(path)
            )
        }
        LoadProblem::Version { version, .. } if version.starts_with("GLIBC_") => {
            "It was built on a system with a newer glibc: rebuild it on this one, or run it in a container."
                .into()
        }
        LoadProblem::Version { .. } => {
            format!("The copy is {path}. Put a newer one before it in the search path, or load that first.")
        }
        LoadProblem::StaticTls if path == "dlopen" => {
            "Load the library before the others, or with LD_PRELOAD.".into()
        }
        LoadProblem::StaticTls => format!("Load it before the others: LD_PRELOAD={}", shell_word(path)),
        LoadProblem::Unusable(_) => {
            format!("See what the file is, and where it lies: file -L -- {}", shell_word(path))
        }
    };
    draft.advise(advice);
}
