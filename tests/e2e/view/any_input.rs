//! Whatever the events, the keys and the size of the screen, the view draws and the export is JSON.

use ldtrace_model::Address;
use ldtrace_model::event::{Call, Ending, Event, EventKind};
use ldtrace_model::tables::{LibraryId, Location};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use ratatui::crossterm::event::{MouseButton, MouseEventKind};

use super::jobs::stale_handle;
use super::script::{ROOT_PID, Script};

#[derive(Clone, Debug)]
enum Action {
    Key(char),
    Mouse(MouseEventKind, u16, u16),
    Resize(u16, u16),
}

fn any_action() -> impl Strategy<Value = Action> {
    use MouseEventKind::*;
    let keys: Vec<_> = "jjkkhlgG+++-s0HL[].,ouev/nNfrtbcz?12345:図 \n\n\t\x1b\x1b\x08".chars().collect();
    let buttons = vec![Down(MouseButton::Left), Drag(MouseButton::Left), ScrollUp, ScrollDown, ScrollLeft];
    prop_oneof![
        12 => select(keys).prop_map(Action::Key),
        4 => (select(buttons), 0..120u16, 0..40u16).prop_map(|(kind, column, row)| Action::Mouse(kind, column, row)),
        1 => (0..220u16, 0..60u16).prop_map(|(columns, rows)| Action::Resize(columns, rows)),
    ]
}

/// In no sensible order, as a damaged trace could have them.
fn any_event() -> impl Strategy<Value = Event> {
    let kind = (0..12, 0..6u32).prop_map(|(choice, number)| {
        let (library, handle) = (LibraryId(number), Address(0x1000 * u64::from(number)));
        let enter = |call| EventKind::Enter { call, stack: None };
        match choice {
            0 => EventKind::Load { library, stack: None },
            1 => EventKind::Unload { library },
            2 => enter(Call::Dlopen { path: "図\x1b]0;x\x07\u{301}".into(), flags: 2, namespace: None }),
            3 => enter(Call::Dlclose { handle }),
            4 => enter(Call::Destructor { library, function: Location { library: None, offset: 0 } }),
            5 => EventKind::Return { result: Some(handle.0), error: (number == 0).then(|| "no\nno".into()) },
            6 => EventKind::Abandon,
            7 => EventKind::Fork { child: ROOT_PID + number },
            8 => EventKind::ThreadStart { thread: ROOT_PID + number },
            9 => EventKind::ThreadExit,
            10 => EventKind::Exec(Default::default()),
            _ => EventKind::Exit(Ending::Status(number as u8)),
        }
    });
    let time = prop_oneof![200 => 0..50_000_000u64, 20 => Just(0), 1 => u64::MAX - 9..];
    (time, 0..3u32, 0..2u32, kind).prop_map(|(time_ns, process, thread, kind)| Event {
        time_ns,
        pid: ROOT_PID + process,
        tid: ROOT_PID + process + thread,
        kind,
    })
}

fn any_script() -> impl Strategy<Value = (usize, Vec<Event>)> {
    (1..40usize, prop::collection::vec(any_event(), 0..60))
}

fn script_of((kept, events): (usize, Vec<Event>)) -> Script {
    let mut script = stale_handle("lib\x1b[31m図.so");
    script.events.truncate(kept);
    script.events.extend(events);
    script
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_screen_never_has_a_control_character(script in any_script(), actions in prop::collection::vec(any_action(), 0..60)) {
        script_of(script).with_view(80, 24, |user| {
            for action in actions {
                match action {
                    Action::Key(key) => _ = user.types(&key.to_string()),
                    Action::Mouse(kind, column, row) => _ = user.points(kind, (column, row)),
                    Action::Resize(columns, rows) => user.terminal.backend_mut().resize(columns, rows),
                }
                let cells = &user.terminal.backend().buffer().content;
                assert!(!cells.iter().any(|cell| cell.symbol().contains(char::is_control)));
            }
        });
    }

    #[test]
    fn the_export_has_every_row(script in any_script()) {
        let mut text = Vec::new();
        let rows = script_of(script).with_trace(|trace| ldtrace_ui::export::write(&mut text, trace).map(|()| trace.timeline.len())).unwrap();
        let export: serde_json::Value = serde_json::from_slice(&text).unwrap();
        let is_row = |event: &&serde_json::Value| ldtrace_ui::events::NAMES.iter().any(|name| event["cat"] == *name);
        prop_assert_eq!(export["traceEvents"].as_array().unwrap().iter().filter(is_row).count(), rows as usize);
    }
}
