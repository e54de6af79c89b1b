//! The man pages and completions are read by the real `man` and `bash`.

use clap::CommandFactory;
use ldtrace::cli::Cli;

use crate::support::{LDTRACE, Scratch};

#[test]
fn each_command_has_a_man_page_with_its_options() {
    let scratch = Scratch::new();
    scratch.sh(&format!("{LDTRACE} man pages/man1"));
    for command in Cli::command().get_subcommands() {
        let page = scratch.sh(&format!("LC_ALL=C MANWIDTH=200 man -M pages ldtrace-{}", command.get_name()));
        for option in command.get_arguments().filter(|it| !it.is_hide_set()).filter_map(|it| it.get_long()) {
            assert!(page.contains(&format!("--{option}")), "{option}: {page}");
        }
    }
    assert_eq!(scratch.ldtrace(&["man", "/proc/pages"]).ending(), "exit 2");
}

#[test]
fn bash_completes_an_option() {
    let scratch = Scratch::new();
    let script = format!(
        "source <({LDTRACE} completions bash)
        COMP_WORDS=(ldtrace run --quar) COMP_CWORD=2; _ldtrace ldtrace --quar run; echo \"${{COMPREPLY[@]}}\""
    );
    assert_eq!(scratch.write("try", script).sh("bash try"), "--quarantine\n");
}
