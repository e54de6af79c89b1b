//! Each release leaves a trace in `tests/traces`, made by `scripts/store-trace`. All later ones must open it whole.

use std::fs;

use super::tmux::Tmux;
use crate::support::{ROOT, Scratch};

/// What `ldtrace events` calls them. A stored trace has more, but these are in every one.
const EVENTS: [&str; 12] = [
    "exec", "fork", "load", "unload", "dlopen", "dlsym", "init", "fini", "register", "signal", "stall",
    "exit",
];

fn stored() -> Vec<String> {
    let paths = fs::read_dir(format!("{ROOT}/tests/traces")).unwrap().map(|entry| entry.unwrap().path());
    let traces: Vec<_> =
        paths.map(|path| path.display().to_string()).filter(|path| path.ends_with(".ldtrace")).collect();
    assert!(!traces.is_empty());
    traces
}

#[test]
fn every_reading_command_opens_them_whole() {
    let scratch = Scratch::new();
    for trace in stored() {
        // A trace that is read only in part gets a line on stderr.
        let read = |command: &str| {
            let words: Vec<_> =
                command.split(' ').map(|word| if word == "TRACE" { &trace } else { word }).collect();
            let outcome = scratch.ldtrace(&words);
            assert!(outcome.status.success() && outcome.stderr.is_empty(), "{command}: {outcome:#?}");
            outcome.stdout
        };
        for report in ["report TRACE", "report --again TRACE", "report --markdown TRACE"] {
            let text = read(report);
            assert!(text.contains("use-after-dlclose") && text.contains("close_backend host.c:19"), "{text}");
        }
        let events = read("events --json --stacks TRACE");
        for name in EVENTS {
            assert!(events.contains(&format!(r#""event":"{name}""#)), "{name}");
        }
        assert!(read("why TRACE libcodec").contains("find_entry"));
        assert!(read("profile -v TRACE").contains("libc.so.6"));
        assert!(read("export TRACE").contains("libcodec.so"));
        assert!(scratch.ldtrace(&["pack", "-o", "copy", &trace]).status.success());
        assert_eq!(read("events --json --stacks copy"), events);
        read("diff TRACE copy");
        let view = Tmux::run(&scratch, &format!("$LDTRACE view {}", ldtrace_ui::shell_word(&trace)));
        view.wait_for(&["Timeline", "use-after-dlclose"]);
    }
}
