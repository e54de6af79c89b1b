//! The real binary on real traces, in a real terminal.

use super::script::{assert_lacks, assert_shows, place_of};
use super::tmux::Tmux;
use crate::support::{Scratch, TRACE, cache, finish};

const VIEW: &str = "$LDTRACE view job.ldtrace";
const READY: [&str; 3] = ["use-after-dlclose", "Timeline", "q quit"];

fn codec_lookup() -> Scratch {
    let scratch = Scratch::with(&["samples/codec-lookup"]);
    scratch.sh("gcc -g -shared -fPIC codec.c -o libcodec.so && gcc -g host.c -o host");
    assert_eq!(scratch.trace(&["./host"]).ending(), "SIGSEGV");
    scratch
}

#[test]
fn the_first_screen_tells_the_flux_bug() {
    let scratch = Scratch::with(&["samples/flux-pmi-dlclose"]);
    let case = std::fs::read_to_string(scratch.file("case.toml"))
        .unwrap()
        .replace("{cache}", cache().to_str().unwrap());
    let case: toml::Table = toml::from_str(&case).unwrap();
    scratch.sh(case["build"].as_str().unwrap());
    let mut job = scratch.traced(&[], &["./hello"]);
    finish(job.env("FLUX_JOB_ID", "14").env("FLUX_PMI_LIBRARY_PATH", scratch.file("libpmi.so")));

    let screen = Tmux::run(&scratch, VIEW).wait_for(&READY);
    let lane = screen.lines().nth(place_of(&screen, "✗ dlsym").1.into()).unwrap();
    let unload = lane.chars().position(|mark| "┫╋".contains(mark)).unwrap() as u16;
    assert_shows(lane, &["libpmi.so"]);
    assert!(place_of(&screen, "▏MPI_Init").0 < unload && unload < place_of(lane, "✗ dlsym").0, "{screen}");
}

#[test]
fn keys_the_mouse_and_a_resize_reach_it_and_q_restores_the_terminal() {
    let scratch = codec_lookup();
    let tmux = Tmux::run(&scratch, VIEW);
    tmux.wait_for(&["q quit", "find_entry host.c:13"]);
    assert_eq!(tmux.modes(), "110");
    tmux.press(&["Up"]);
    let screen = tmux.wait_for(&["close_backend host.c:19", "int rc = dlclose("]);
    let (column, row) = place_of(&screen, "4 Libraries");
    tmux.press(&[&format!("\x1b[<0;{};{}M", column + 1, row + 1)]);
    tmux.wait_for(&["├ libc.so.6", "└ libcodec.so dlopen"]);
    tmux.command(&["resize-window", "-x", "200", "-y", "50"]);
    tmux.wait_for(&["2 Findings ─", "└ libcodec.so dlopen"]);
    tmux.command(&["resize-window", "-x", "40", "-y", "10"]);
    tmux.wait_for(&["too small"]);
    tmux.press(&["q"]);
    tmux.assert_restored_after(0);
}

#[test]
fn a_signal_restores_the_terminal() {
    let scratch = codec_lookup();
    for (signal, status) in [("TERM", 143), ("HUP", 129), ("INT", 130)] {
        let tmux = Tmux::run(&scratch, &format!("export LDTRACE; sh -c 'echo $$ >pid; exec {VIEW}'"));
        tmux.wait_for(&READY);
        scratch.sh(&format!("kill -{signal} $(cat pid)"));
        tmux.assert_restored_after(status);
    }
}

#[test]
fn ctrl_z_gives_the_terminal_back_until_fg() {
    let scratch = codec_lookup();
    let tmux = Tmux::run(&scratch, &format!("set -m; {VIEW}; echo stopped here; read -r _; fg"));
    tmux.wait_for(&READY);
    tmux.press(&["C-z"]);
    tmux.wait_for(&["stopped here"]);
    assert_eq!(tmux.modes(), "001");
    tmux.press(&["Enter"]);
    tmux.wait_for(&READY);
    tmux.press(&["C-c"]);
    tmux.assert_restored_after(0);
}

#[test]
fn the_editor_gets_the_frames_line_and_an_ordinary_terminal() {
    let scratch = codec_lookup();
    scratch.write("my editor", "echo \"editing $*\"; read -r _; exit 3");
    let tmux = Tmux::run(&scratch, &format!("EDITOR='sh \"my editor\"' {VIEW}"));
    tmux.wait_for(&READY);
    tmux.press(&["e"]);
    tmux.wait_for(&["editing +13 /", "/host.c"]);
    assert_eq!(tmux.modes(), "001");
    tmux.press(&["Enter"]);
    tmux.wait_for(&["Timeline", "sh failed (exit status: 3)"]);
}

#[test]
fn no_color_leaves_only_the_marks() {
    let scratch = codec_lookup();
    for (setting, has_colour) in [("", true), ("1", false)] {
        let tmux = Tmux::run(&scratch, &format!("NO_COLOR={setting} {VIEW}"));
        assert_shows(&tmux.wait_for(&READY), &["✗ dlsym"]);
        let styled = tmux.command(&["capture-pane", "-p", "-e"]);
        assert_eq!((styled.contains("38;5;"), styled.contains("7m")), (has_colour, true), "{styled}");
    }
}

#[test]
fn run_opens_the_view_and_still_ends_as_the_job_did() {
    let scratch = codec_lookup();
    let tmux = Tmux::run(&scratch, "$LDTRACE run --view -o job.ldtrace -- ./host </dev/null >job.log");
    tmux.wait_for(&READY);
    tmux.press(&["q"]);
    assert_shows(&tmux.assert_restored_after(139), &["ldtrace: 1 error"]);
}

#[test]
fn a_trace_that_is_cut_short_is_diagnosed_and_says_so() {
    let scratch = codec_lookup();
    scratch.sh("truncate -s -20 job.ldtrace");
    Tmux::run(&scratch, VIEW).wait_for(&["use-after-dlclose", "job.ldtrace is cut short"]);
    scratch.write(TRACE, "not a trace at all");
    assert_shows(&Tmux::run(&scratch, VIEW).assert_restored_after(2), &["not an ldtrace trace"]);
}

#[test]
fn without_a_terminal_it_points_to_report() {
    let scratch = codec_lookup();
    let outcome = scratch.ldtrace(&["view", TRACE]);
    assert_eq!((outcome.ending().as_str(), outcome.stdout.as_str()), ("exit 2", ""));
    assert_shows(&outcome.stderr, &["needs a terminal", "`ldtrace report`"]);

    let outcome = finish(&mut scratch.traced(&["--view"], &["sh", "-c", "exit 7"]));
    assert_eq!(outcome.ending(), "exit 7");
    assert_shows(&outcome.stderr, &["nothing wrong found", "needs a terminal"]);
    assert_lacks(&outcome.stderr, "\x1b");
}

#[test]
fn a_core_is_shown_without_times_and_with_each_threads_stack() {
    let scratch = codec_lookup();
    scratch.dump("./host");
    let tmux = Tmux::run(&scratch, "$LDTRACE view core");
    let screen = tmux.wait_for(&["died of SIGSEGV", "a core has no times", "fault", "q quit"]);
    assert_lacks(&screen, "µs");
    tmux.press(&["/", "stall", "Enter", "5", "z"]);
    assert_lacks(&tmux.wait_for(&["stack ─", "find_entry host.c:13", "▶13"]), "has changed since");
}

#[test]
fn the_diagnosis_is_shown_with_progress_before_the_events_are_read() {
    let scratch = codec_lookup();
    let tmux = Tmux::run(&scratch, &format!("script -qec \"{VIEW}\" output"));
    tmux.wait_for(&READY);
    tmux.press(&["q"]);
    tmux.assert_restored_after(0);
    let output = scratch.sh("cat output");
    let places = ["use-after-dlclose", "reading", "Timeline"].map(|text| output.find(text).unwrap());
    assert!(places.is_sorted(), "{output:?}");
}

#[test]
fn a_terminal_that_does_not_know_its_size_is_taken_for_80x24() {
    let scratch = codec_lookup();
    Tmux::run(&scratch, &format!("stty rows 0 cols 0; {VIEW}")).wait_for(&READY);
}
