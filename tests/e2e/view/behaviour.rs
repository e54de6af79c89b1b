//! What keys and the mouse do.

use ldtrace_model::event::{Call, EventKind};
use ratatui::crossterm::event::{Event, KeyCode, MouseButton, MouseEventKind};

use super::jobs::{odd_rank, stale_handle};
use super::script::{ROOT_PID, Script, assert_lacks, assert_shows, place_of};

const CLICK: MouseEventKind = MouseEventKind::Down(MouseButton::Left);

fn axis(screen: &str) -> &str {
    screen.lines().nth(usize::from(place_of(screen, "Timeline").1) + 1).unwrap()
}

fn selected_line(screen: &str) -> &str {
    screen.lines().nth(place_of(screen, "›").1.into()).unwrap()
}

#[test]
fn stepping_through_the_evidence_moves_the_cursor_and_the_detail() {
    stale_handle("libstore.so").with_view(80, 24, |user| {
        let columns = [("", "used_here"), ("k", "closed_here"), (",", "opened_here")].map(|(key, frame)| {
            let screen = user.types(key);
            assert_shows(&screen, &[frame]);
            place_of(axis(&screen), "▼").0
        });
        assert!(columns[0] > columns[1] && columns[1] > columns[2], "{columns:?}");
    });
}

#[test]
fn the_findings_go_round() {
    stale_handle("libstore.so").with_view(80, 24, |user| {
        assert_shows(&user.types("]"), &["▲ symbol-clash (warning, 2 of 2)", "╰1 loaded"]);
        assert_shows(&user.types("]"), &["(1 of 2)", "╰1 opened"]);
        assert_shows(&user.types("["), &["2 of 2"]);
    });
}

#[test]
fn an_event_leads_to_the_load_and_the_unload_of_its_library() {
    stale_handle("libstore.so").with_view(120, 30, |user| {
        assert_shows(selected_line(&user.types("u")), &["unload libstore.so"]);
        let screen = user.types("o");
        assert_shows(selected_line(&screen), &[" load libstore.so"]);
        assert_shows(&screen, &["paths tried", "✗ /missing/libstore.so: No such file"]);
        assert_shows(&user.types("/libhelper\nu"), &["libhelper.so was never unloaded"]);
    });
}

#[test]
fn the_libraries_are_those_of_the_cursors_moment() {
    stale_handle("libstore.so").with_view(80, 24, |user| {
        assert_shows(&user.types("k4"), &["4 in app", "└ libstore.so dlopen"]);
        assert_shows(&user.types("3G4"), &["3 in app"]);
        let screen = user.types("3gj4");
        assert_shows(&screen, &["1 in app"]);
        assert_lacks(&screen, "└ plugin.so");
    });
}

#[test]
fn a_forked_child_has_its_parents_libraries_until_it_execs() {
    let mut script = Script::new("./app");
    let program = script.load("app");
    let (_, closed) = script.dlopen(&["libgone.so"], program);
    script.dlclose(closed, program);
    script.dlopen(&["libkept.so"], program);
    script.emit(EventKind::Fork { child: ROOT_PID + 1 });
    script.pid += 1;
    script.emit(EventKind::ExecFailed {
        path: "absent".into(),
        errno: libc::ENOENT,
        bad_pointer: None,
        stack: None,
    });
    script.emit(EventKind::Search { path: "in-child".into(), errno: 0 });
    script.exec("./tool", None);
    script.load("tool");
    script.wait(1);
    script.emit(EventKind::ThreadExit);
    assert_shows(&script.screen_after(80, 24, "/in-child\n4"), &["2 in tool", "└ libkept.so"]);
    assert_shows(&script.screen_after(80, 24, "3G4"), &["1 in tool"]);
}

#[test]
fn search_follows_each_key_and_can_be_undone() {
    stale_handle("libstore.so").with_view(120, 30, |user| {
        let before = user.types("3");
        assert_shows(selected_line(&user.types("/PLUG")), &["dlopen plugin.so"]);
        assert_shows(&user.types("x"), &["no event has \"plugx\""]);
        assert_eq!(selected_line(&user.types("\x1b")), selected_line(&before));
        assert_shows(selected_line(&user.types("/dlopen\nn")), &["dlopen libstore.so"]);
        assert_shows(selected_line(&user.types("N")), &["dlopen plugin.so"]);
    });
}

#[test]
fn a_long_search_or_filter_shows_progress_and_ends() {
    let mut script = Script::new("./app");
    let program = script.load("app");
    for number in 0..5000 {
        script.enter(
            Call::Dlsym {
                handle: script.handle(program),
                symbol: (*format!("f{number}")).into(),
                version: None,
            },
            program,
        );
        script.leave(1);
    }
    script.with_view(80, 24, |user| {
        user.types("/f499");
        user.view.handle(&Event::Key(KeyCode::Char('9').into()));
        user.terminal.draw(|frame| user.view.draw(frame)).unwrap();
        assert_shows(&user.terminal.backend().to_string(), &["searching 10%"]);
        assert_shows(selected_line(&user.types("\n")), &["dlsym f4999"]);
        assert_shows(&user.types("ff49\n"), &["111 of 111"]);
    });
}

#[test]
fn filters_pick_ranks_threads_libraries_and_kinds() {
    let script = odd_rank();
    for (filter, count) in [
        ("kind:dlopen", 65),
        ("kind:dlopen rank:0-3,37", 6),
        ("kind:exec,exit thread:205", 2),
        ("lib:LIBODD", 4),
        ("pid:100 kind:fork", 64),
        ("rank:99", 0),
    ] {
        assert_shows(
            &script.screen_after(120, 30, &format!("f{filter}\n")),
            &[&format!(" of {count} · {filter}")],
        );
    }
    assert_shows(&script.screen_after(120, 30, "rc"), &[" of 3 · rank:37 kind:load"]);
    assert_lacks(&script.screen_after(120, 30, "r"), "mpirun");
    assert_lacks(&script.screen_after(120, 30, "rr"), "rank:37");
    assert_shows(&script.screen_after(120, 30, "fkind:zip\n"), &["zip is not one of exec"]);
    assert_shows(&script.screen_after(120, 30, "frank:x"), &["x is not a number"]);
}

#[test]
fn folded_ranks_open_into_their_members() {
    odd_rank().with_view(120, 50, |user| {
        let screen = user.types("z");
        assert_lacks(&screen, "rank 5 ");
        let screen = user.points(CLICK, place_of(&screen, "ranks 0-36,38-63"));
        assert_shows(&user.points(CLICK, place_of(&screen, "62 more alike")), &["rank 1 ", "rank 5 "]);
    });
}

#[test]
fn the_axis_zooms_and_pans_by_keys_and_by_mouse() {
    odd_rank().with_view(80, 24, |user| {
        let whole = user.screen();
        let zoomed = user.types("++");
        assert_ne!(axis(&zoomed), axis(&whole));
        assert_ne!(axis(&user.types("L")), axis(&zoomed));
        assert_eq!(axis(&user.types("H")), axis(&zoomed));
        assert_eq!(axis(&user.types("0")), axis(&whole));

        let (column, row) = place_of(&whole, "MPI_Init");
        let wheeled = user.points(MouseEventKind::ScrollUp, (column + 20, row));
        assert_ne!(axis(&wheeled), axis(&whole));
        let clicked = user.points(CLICK, (column + 20, row));
        assert_shows(selected_line(&clicked), &["MPI_Init"]);
        assert_ne!(
            axis(&user.points(MouseEventKind::Drag(MouseButton::Left), (column + 15, row))),
            axis(&clicked)
        );
    });
}

#[test]
fn clicks_choose_tabs_and_steps() {
    stale_handle("libstore.so").with_view(80, 24, |user| {
        let screen = user.screen();
        assert_shows(&user.points(CLICK, place_of(&screen, "2 closed dlclose")), &["closed_here"]);
        assert_shows(&user.points(CLICK, place_of(&screen, "4 Libraries")), &["└ plugin.so"]);
    });
}

#[test]
fn a_note_that_is_taller_than_its_pane_can_be_read_to_its_end() {
    let mut script = stale_handle("libstore.so");
    script.findings[0].notes.push(format!("{} at last", "and on ".repeat(60)));
    script.with_view(80, 24, |user| {
        assert_lacks(&user.types("jjj"), "at last");
        assert!((0..10).any(|_| user.types("j").contains("at last")));
        assert_shows(&user.types("j"), &["2 of 2"]);
    });
}
