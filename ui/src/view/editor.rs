//! Runs the user's editor on a line of a file.

use std::ffi::OsString;
use std::process::Command;

use ldtrace_model::words::file_name;

use super::source::Place;

/// The error is for the hint line.
pub fn edit(place: &Place) -> Result<(), String> {
    let setting = ["VISUAL", "EDITOR"]
        .into_iter()
        .filter_map(|name| std::env::var(name).ok())
        .find(|text| !text.trim().is_empty());
    let setting = setting.unwrap_or_else(|| "vi".into());
    let words = shlex::split(&setting).unwrap_or_default();
    let (program, options) =
        words.split_first().ok_or_else(|| format!("$EDITOR is not a command: {setting}"))?;
    match Command::new(program).args(options).args(arguments(file_name(program), place)).status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("{program} failed ({status})")),
        Err(error) => Err(format!("cannot run {program}; set $EDITOR ({error})")),
    }
}

fn arguments(editor: &str, place: &Place) -> Vec<OsString> {
    let mut with_line = place.path.clone().into_os_string();
    with_line.push(format!(":{}", place.line));
    match editor {
        "code" | "codium" | "cursor" => vec!["--goto".into(), with_line],
        "subl" | "zed" => vec![with_line],
        _ => vec![format!("+{}", place.line).into(), place.path.clone().into()],
    }
}
